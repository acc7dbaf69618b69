"""Turns texts into rows of token ids, all of one length."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from trainables.errors import InputError
from trainables.extras import require
from trainables.options import Strict

_WORD = re.compile(r"\w+|[^\w\s]")


class TextOptions(Strict):
    max_tokens: int = Field(256, ge=4, le=32768)
    vocabulary: PositiveInt = 20_000
    tokenizer: str | None = None


class Tokenizer(Protocol):
    size: int
    padding_id: int

    def __call__(self, texts: Sequence[str]) -> Tensor: ...


class Texts:
    """Reading a row gives its tokens, once ``tokenizer`` has been set from the training split."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.texts = texts
        self.tokenizer: Tokenizer | None = None

    def __getitem__(self, indices: Tensor) -> Tensor:
        assert self.tokenizer is not None
        return self.tokenizer([self.texts[index] for index in indices.tolist()])


class Words:
    """The commonest lower-case words and marks of the training texts. 0 pads, and 1 is any other word."""

    padding_id = 0

    def __init__(self, texts: Iterable[str], options: TextOptions) -> None:
        self._length = options.max_tokens
        counts = Counter(word for text in texts for word in self._words(text))
        common = sorted(counts, key=lambda word: (-counts[word], word))[: options.vocabulary]
        self._ids = {word: index for index, word in enumerate(common, 2)}
        self.size = len(common) + 2

    def __call__(self, texts: Sequence[str]) -> Tensor:
        rows = [[self._ids.get(word, 1) for word in self._words(text)] for text in texts]
        return torch.tensor([row + [0] * (self._length - len(row)) for row in rows], dtype=torch.int32)

    def _words(self, text: str) -> list[str]:
        return _WORD.findall(text.lower())[: self._length]


@dataclass
class Pretrained:
    """A Hugging Face tokenizer, by name or from a folder."""

    options: TextOptions

    def __post_init__(self) -> None:
        name = self.options.tokenizer
        try:
            self._tokenizer = require("transformers", "text").AutoTokenizer.from_pretrained(name)
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot load the tokenizer '{name}': {error}") from None
        if self._tokenizer.pad_token_id is None:
            raise InputError(f"The tokenizer '{name}' has no padding token. Use an encoder, such as RoBERTa.")
        self.size, self.padding_id = len(self._tokenizer), self._tokenizer.pad_token_id
        self._length = min(self.options.max_tokens, self._tokenizer.model_max_length)

    def __call__(self, texts: Sequence[str]) -> Tensor:
        encoded = self._tokenizer(list(texts), padding="max_length", truncation=True, max_length=self._length)
        return torch.tensor(encoded["input_ids"], dtype=torch.int32)
