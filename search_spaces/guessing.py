"""Chooses the preset for ``--data PATH`` alone, from what the path holds."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from pandas import DataFrame
from torch import Tensor

from trainables.data.layouts.listing import LayoutOptions
from trainables.data.layouts.paths import read_training_listing, stem
from trainables.data.sources.masks import mask_folders
from trainables.data.tabular.encoding import joined_texts

OWN_DATA_PRESETS = ("pretrained-images", "pretrained-texts", "pretrained-multilingual", "table", "arrays")
_SAMPLE = 500
_ENGLISH = re.compile("the|and|of|to|is|it|that|this|was|for|with|not|you|have|but|are|my|on|be|at")
_LEAST_ENGLISH_SHARE = 0.05
"""About a quarter of the words in English prose are those above."""
_MOST_FOREIGN_LETTERS = 0.01
_PROSE_BYTES = 50


@dataclass(frozen=True)
class Guess:
    name: str
    """For the sweep's folder."""
    plain: str
    """The preset that needs no download, and that a user's own ``model`` section joins."""
    best: str
    offline: str = ""
    """Where the best one's backbone cannot be downloaded, unless that is ``plain``."""


def guess_preset(data: Mapping[str, Any]) -> Guess:
    path = Path(str(data["path"])).expanduser().resolve()
    if "train" in mask_folders(path):
        return Guess(stem(path), "segmentation", "segmentation")
    listing = read_training_listing(path, LayoutOptions.among({"text_with_columns": True, **data}))
    if isinstance(listing.items, DataFrame):
        texts = list(filter(None, joined_texts(listing.items[list(listing.text_columns)])))
        if "input" in listing.roles:
            return Guess(stem(path), "texts", _text_preset(texts), "table")
        return Guess(stem(path), "features", _text_preset(texts) if _is_prose(texts) else "table", "table")
    if isinstance(listing.items, Tensor) and listing.items.is_floating_point():
        return Guess(stem(path), "features", "arrays" if listing.items.ndim == 2 else "features")
    if listing.kind == "texts" and isinstance(listing.items, Sequence):
        return Guess(stem(path), "texts", _text_preset(listing.items))
    return Guess(stem(path), "images", "pretrained-images")


def _text_preset(texts: Sequence[str]) -> str:
    return "pretrained-texts" if _is_english(texts) else "pretrained-multilingual"


def _is_prose(texts: Sequence[str]) -> bool:
    """Names and addresses do not repay a backbone, and their words are counted instead."""
    return bool(texts) and (_is_english(texts) or median(len(text.encode()) for text in texts) >= _PROSE_BYTES)


def _is_english(texts: Sequence[str]) -> bool:
    """When in doubt it is not, since the multilingual backbone reads English too."""
    words = re.findall(r"[^\W\d_]+", " ".join(texts[:: max(1, len(texts) // _SAMPLE)]).lower())
    letters = "".join(words)
    foreign = sum(not letter.isascii() for letter in letters)
    common = sum(bool(_ENGLISH.fullmatch(word)) for word in words)
    return foreign <= _MOST_FOREIGN_LETTERS * len(letters) and common >= _LEAST_ENGLISH_SHARE * len(words)
