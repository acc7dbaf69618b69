"""The tokenizer of a text model that is trained from scratch, for any script."""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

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


class Vocabulary:
    """The commonest lower-case words and marks, or characters where spaces do not set words apart."""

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
