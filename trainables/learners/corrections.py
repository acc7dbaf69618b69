"""Every correction that changed what a part computes. A part's revision is the latest one that applies to it.

A revision is part of a trial's key, so a correction trains again the stored trials that it applies to and no others.
For a change to the training loop itself, let it apply to every part. This list needs no PyTorch, so that
``peacock status`` can name stale trials at once.
"""

from collections.abc import Callable
from dataclasses import dataclass

from trainables.data.info import DataInfo
from trainables.losses.maxent_rule import maxent_is_symmetric
from trainables.parts.part import Part


@dataclass(frozen=True)
class Use:
    """A part on some data."""

    part: Part
    data: DataInfo
    reads_early_head: bool = False
    """It reads a head that is not the network's last registered ``nn.Linear``. Only a built network can tell."""


@dataclass(frozen=True)
class Correction:
    number: int
    reason: str
    applies: Callable[[Use], bool]


CORRECTIONS = [
    Correction(
        1,
        "the features came from the network's last registered nn.Linear, which does not make its output",
        lambda use: use.reads_early_head,
    ),
    Correction(
        2,
        "MaxEnt favoured some of the few classes by their order, which can cost much accuracy",
        lambda use: use.part.name == "maxent" and maxent_is_symmetric(use.part.options, use.data.class_counts),
    ),
]

READER_CORRECTIONS = [
    "earlier releases skipped some images, merged or lost some labels and rows, scaled some pixels wrongly, and took "
    "a text without spaces for one word",
    "iWildCam's images were cropped, where WILDS resizes them whole",
    "a table's columns each had their own decimal mark, spellings of one label or category were different ones, and "
    "a column of ratings could be taken for texts",
]
"""A reader's corrections change the data's fingerprint, and so every key. This explains that to a stored sweep."""


def missed_corrections(use: Use) -> list[Correction]:
    """Those that apply, and that came after the part's revision."""
    return [fix for fix in CORRECTIONS if fix.number > use.part.revision and fix.applies(use)]
