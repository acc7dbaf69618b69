"""Turns texts into rows of token ids, all of one length."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from trainables.data.truncation import cut_note
from trainables.data.vocabulary import Vocabulary, valid
from trainables.errors import InputError
from trainables.parts.options import Strict
from trainables.support.extras import require
from trainables.support.hub import local_copy

_PREFIX = "prefix.txt"
_FEWEST_WORDS = 3
_CHUNK_TEXTS = 1024


class TextOptions(Strict):
    max_tokens: int = Field(256, ge=4, le=32768)
    vocabulary: PositiveInt = 20_000
    tokenizer: str | None = None
    tokenizer_revision: str | None = None
    prefix: str | None = None
    """Like the two above, it is set from the model or the backbone."""


class Tokenizer(Protocol):
    size: int
    padding_id: int
    length: int
    prefix: str | None

    def __call__(self, texts: Sequence[str]) -> Tensor: ...

    def portable(self) -> str:
        """As a file of the ``tokenizers`` library, with padding and truncation."""

    def lengths(self, texts: Sequence[str]) -> list[int]:
        """How many tokens each text has before it is cut to ``length``."""

    def save(self, folder: Path) -> None: ...


class Texts:
    """Reading a row gives its tokens, once ``tokenizer`` has been set from the training split."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.texts = texts
        self.tokenizer: Tokenizer | None = None

    def __getitem__(self, indices: Tensor) -> Tensor:
        assert self.tokenizer is not None
        return self.tokenizer([self.texts[index] for index in indices.tolist()])


class Pretrained:
    """A Hugging Face tokenizer, by name or from a folder."""

    def __init__(self, name: str, length: int, prefix: str | None = None) -> None:
        """Only a backbone's has a ``prefix``, which may be empty."""
        self.prefix = prefix
        try:
            self._tokenizer = require("transformers").AutoTokenizer.from_pretrained(name)
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot load the tokenizer '{name}': {error}") from None
        # Without its files the library makes a tokenizer of only special tokens, to which every word is unknown.
        if len(self._tokenizer.get_vocab().keys() - self._tokenizer.get_added_vocab().keys()) < _FEWEST_WORDS:
            raise InputError(
                f"The tokenizer of '{name}' is missing: there is no vocabulary. Save the tokenizer beside the model, "
                "or run this with a network, so that it can be downloaded."
            )
        if prefix is not None:
            self._tokenizer.padding_side = "right"
            self._tokenizer.pad_token = self._tokenizer.pad_token or self._tokenizer.eos_token
        if self._tokenizer.pad_token_id is None:
            raise InputError(f"The tokenizer '{name}' has no padding token. Use an encoder, such as RoBERTa.")
        self.size = len(self._tokenizer)
        self.padding_id = self._tokenizer.pad_token_id
        self.length = min(length, self._tokenizer.model_max_length)

    def __call__(self, texts: Sequence[str]) -> Tensor:
        ids = self._ids(texts, padding="max_length", truncation=True, max_length=self.length)
        return torch.tensor(ids, dtype=torch.int32)

    def lengths(self, texts: Sequence[str]) -> list[int]:
        return [len(ids) for ids in self._ids(texts, verbose=False)]

    def portable(self) -> str:
        self([""])  # sets the padding and truncation
        return str(self._tokenizer.backend_tokenizer.to_str())

    def save(self, folder: Path) -> None:
        self._tokenizer.save_pretrained(folder)
        if self.prefix is not None:
            (folder / _PREFIX).write_bytes(self.prefix.encode())

    def _ids(self, texts: Sequence[str], **options: Any) -> list[list[int]]:
        return self._tokenizer([(self.prefix or "") + valid(text) for text in texts], **options)["input_ids"]


def tokenizer_for(training: Sequence[str], options: TextOptions) -> Tokenizer:
    if options.tokenizer:
        revision = options.tokenizer_revision
        is_pinned = revision and not Path(options.tokenizer).is_dir()
        name = str(local_copy(options.tokenizer, revision)) if is_pinned else options.tokenizer
        return Pretrained(name, options.max_tokens, options.prefix)
    return Vocabulary.learn(training, options.vocabulary, options.max_tokens)


def cut_notes(tokenizer: Tokenizer, splits: Mapping[str, Sequence[str]], options: TextOptions, folds: int) -> list[str]:
    """With ``folds``, ``calib`` and ``val`` are ``train`` over again."""
    lengths = [
        length
        for name, texts in splits.items()
        if not (folds and name in ("calib", "val"))
        for start in range(0, len(texts), _CHUNK_TEXTS)
        for length in tokenizer.lengths(texts[start : start + _CHUNK_TEXTS])
    ]
    if not (cut := sum(length > tokenizer.length for length in lengths)):
        return []
    if tokenizer.length < options.max_tokens:
        remedy = "This network reads no more, whatever data.max_tokens says: choose one for longer texts, or cut yours"
    else:
        remedy = "Raise data.max_tokens"
    return [cut_note(cut, len(lengths), tokenizer.length, f"{remedy} (the longest has {max(lengths):,}).")]


def load_pretrained(folder: Path, length: int) -> Pretrained:
    if not folder.is_dir():
        raise InputError(f"{folder} is missing. Copy the whole bundle.")
    prefix = (folder / _PREFIX).read_bytes().decode() if (folder / _PREFIX).exists() else None
    return Pretrained(str(folder.absolute()), length, prefix)
