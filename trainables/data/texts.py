"""Turns texts into rows of token ids, all of one length."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from trainables.data.info import cut_note, repeats_train
from trainables.errors import InputError
from trainables.parts.options import Strict
from trainables.support.hub import local_copy
from trainables.support.lazy import require

_PREFIX = "prefix.txt"
_FEWEST_WORDS = 3
_CHUNK_TEXTS = 1024
VOCABULARY = "vocabulary.json"
_SPECIAL = ("[PAD]", "[UNK]")
_SCRIPTS = ("Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan", "Yi", "Javanese", "Balinese")
_UNSPACED = "".join(rf"\p{{{script}}}" for script in _SCRIPTS)
_LETTER = r"[\p{L}\p{N}_]"
_CHARACTERS = r"[^\s\x1c-\x1f]"
_WORDS = rf"{_LETTER}+|{_CHARACTERS}"
_WORDS_OR_CHARACTERS = rf"[{_LETTER}&&[^{_UNSPACED}]]+|{_CHARACTERS}"
_SAMPLE = 2000
_UNSPACED_SHARE = 0.01
_LONG_WORD = 12


class TextOptions(Strict):
    max_tokens: int = Field(256, ge=4, le=32768)
    vocabulary: PositiveInt = 20_000
    tokenizer: str | None = None
    tokenizer_revision: str | None = None
    prefix: str | None = None
    """Like the two above, it is set from the model or the backbone."""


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
        """How many tokens each text has before it is cut to ``length``."""
        return [len(ids) for ids in self._ids(texts, verbose=False)]

    def ids(self) -> dict[str, int]:
        """Of all its tokens."""
        return dict(self._tokenizer.get_vocab())

    def portable(self) -> str:
        """As a file of the ``tokenizers`` library, with padding and truncation."""
        self([""])  # sets the padding and truncation
        return str(self._tokenizer.backend_tokenizer.to_str())

    def save(self, folder: Path) -> None:
        self._tokenizer.save_pretrained(folder)
        if self.prefix is not None:
            (folder / _PREFIX).write_bytes(self.prefix.encode())

    def _ids(self, texts: Sequence[str], **options: Any) -> list[list[int]]:
        return self._tokenizer([(self.prefix or "") + valid(text) for text in texts], **options)["input_ids"]


class Vocabulary:
    """For a model that is trained from scratch: the commonest lower-case words and marks, or else characters."""

    padding_id = 0
    prefix: str | None = None

    def __init__(self, description: str, length: int) -> None:
        from tokenizers import Tokenizer

        self._tokenizer = Tokenizer.from_str(description)
        self._tokenizer.enable_truncation(length)
        self._tokenizer.enable_padding(length=length, pad_id=self.padding_id)
        self.size = self._tokenizer.get_vocab_size()
        self.length = length

    @classmethod
    def learn(cls, texts: Sequence[str], size: int, length: int) -> "Vocabulary":
        from tokenizers import Tokenizer, models

        lower = _lower_case()
        pattern = _pattern(texts[:: max(1, len(texts) // _SAMPLE)])
        counts = Counter(
            token for text in texts for token in _split(pattern, lower.normalize_str(valid(text)))[:length]
        )
        tokens = [*_SPECIAL, *sorted(counts, key=lambda token: (-counts[token], token))[:size]]
        tokenizer = Tokenizer(models.WordLevel({token: number for number, token in enumerate(tokens)}, _SPECIAL[1]))
        tokenizer.normalizer = lower
        tokenizer.pre_tokenizer = _splitter(pattern)
        return cls(tokenizer.to_str(), length)

    def __call__(self, texts: Sequence[str]) -> Tensor:
        return torch.tensor([row.ids for row in self._tokenizer.encode_batch([*map(valid, texts)])], dtype=torch.int32)

    def lengths(self, texts: Sequence[str]) -> list[int]:
        normalise, split = self._tokenizer.normalizer.normalize_str, self._tokenizer.pre_tokenizer.pre_tokenize_str
        return [len(split(normalise(valid(text)))) for text in texts]

    def portable(self) -> str:
        return str(self._tokenizer.to_str())

    def save(self, folder: Path) -> None:
        folder.mkdir()
        self._tokenizer.save(str(folder / VOCABULARY))


Tokenizer = Pretrained | Vocabulary


def tokenizer_for(training: Sequence[str], options: TextOptions) -> Tokenizer:
    if options.tokenizer:
        revision = options.tokenizer_revision
        is_pinned = revision and not Path(options.tokenizer).is_dir()
        name = str(local_copy(options.tokenizer, revision)) if is_pinned else options.tokenizer
        return Pretrained(name, options.max_tokens, options.prefix)
    return Vocabulary.learn(training, options.vocabulary, options.max_tokens)


def cut_notes(tokenizer: Tokenizer, splits: Mapping[str, Sequence[str]], options: TextOptions, folds: int) -> list[str]:
    lengths = [
        length
        for name, texts in splits.items()
        if not repeats_train(name, folds)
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


def _lower_case() -> Any:
    from tokenizers import Regex, normalizers

    final_sigma = normalizers.Replace(Regex(r"(?<=\p{L})\x{3A3}(?!\p{L})"), "\u03c2")  # at the end of a word
    return normalizers.Sequence([final_sigma, normalizers.Lowercase()])


def _pattern(texts: Sequence[str]) -> str:
    """Characters for the scripts that use no spaces, and for all if what stands between spaces hardly ever recurs."""
    texts = [valid(text[:_SAMPLE]).lower() for text in texts]
    has_unspaced = sum(len(_split(f"[{_UNSPACED}]", text)) for text in texts) > _UNSPACED_SHARE * sum(map(len, texts))
    pattern = _WORDS_OR_CHARACTERS if has_unspaced else _WORDS
    words = Counter(token for text in texts for token in _split(pattern, text) if token[0].isalnum())
    letters = sum(len(word) * count for word, count in words.items())
    in_lone_words = sum(len(word) for word, count in words.items() if count == 1)
    are_not_words = letters >= _LONG_WORD * words.total() or words.total() <= 2 * len(texts)
    return _CHARACTERS if are_not_words and 2 * in_lone_words > letters else pattern


def _split(pattern: str, text: str) -> list[str]:
    return [token for token, _ in _splitter(pattern).pre_tokenize_str(text)]


@cache
def _splitter(pattern: str) -> Any:
    from tokenizers import Regex, pre_tokenizers

    return pre_tokenizers.Split(Regex(pattern), "removed", invert=True)


def valid(text: str) -> str:
    """Half of a surrogate pair, as cut-off emoji leave, is no character."""
    return text.encode(errors="replace").decode()
