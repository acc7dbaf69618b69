"""Chooses the preset for ``--data PATH`` alone, from what the path holds."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor

from trainables.data.layouts.listing import LayoutOptions
from trainables.data.layouts.paths import read_training_listing, stem
from trainables.data.sources.masks import mask_folders

OWN_DATA_PRESETS = ("pretrained-images", "pretrained-texts", "pretrained-multilingual", "table", "arrays")
_SAMPLE = 500
_ENGLISH = re.compile("the|and|of|to|is|it|that|this|was|for|with|not|you|have|but|are|my|on|be|at")
_LEAST_ENGLISH_SHARE = 0.05
"""About a quarter of the words in English prose are those above."""
_MOST_FOREIGN_LETTERS = 0.01


@dataclass(frozen=True)
class Guess:
    name: str
    """For the sweep's folder."""
    plain: str
    """The preset that needs no download, and that a user's own ``model`` section joins."""
    best: str


def guess_preset(data: Mapping[str, Any]) -> Guess:
    path = Path(str(data["path"])).expanduser().resolve()
    if "train" in mask_folders(path):
        return Guess(stem(path), "segmentation", "segmentation")
    listing = read_training_listing(path, LayoutOptions.among(data))
    if listing.kind == "table":
        return Guess(stem(path), "features", "table")
    if isinstance(listing.items, Tensor) and listing.items.is_floating_point():
        return Guess(stem(path), "features", "arrays" if listing.items.ndim == 2 else "features")
    if listing.kind == "texts" and isinstance(listing.items, Sequence):
        return Guess(
            stem(path), "texts", "pretrained-texts" if _is_english(listing.items) else "pretrained-multilingual"
        )
    return Guess(stem(path), "images", "pretrained-images")


def _is_english(texts: Sequence[str]) -> bool:
    """When in doubt it is not, since the multilingual backbone reads English too."""
    words = re.findall(r"[^\W\d_]+", " ".join(texts[:: max(1, len(texts) // _SAMPLE)]).lower())
    letters = "".join(words)
    foreign = sum(not letter.isascii() for letter in letters)
    common = sum(bool(_ENGLISH.fullmatch(word)) for word in words)
    return foreign <= _MOST_FOREIGN_LETTERS * len(letters) and common >= _LEAST_ENGLISH_SHARE * len(words)
