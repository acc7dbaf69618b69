"""What networks and records need to know about prepared data. It needs no PyTorch, so that reports can quote it."""

from collections.abc import Iterable, Sequence
from datetime import date, timedelta
from math import floor
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from trainables.parts.options import Strict
from trainables.support.wording import counted, listed

if TYPE_CHECKING:
    from torch import Tensor

    from trainables.data.normalisation import Normalisation

Official = Literal["macro F1", "worst-group accuracy", "10th-percentile accuracy"]
"""Metrics by which a data set's publishers rank models."""
_CUT = "texts are cut"
_COMMONEST_SHARE = 0.8


class Binned(Strict):
    """A table's column of numbers, as the features from ``start`` to ``stop`` hold it. Its bins come first."""

    start: int
    stop: int
    widths: tuple[float, ...]


class Clock(Strict):
    """How a table's time column was read."""

    has_dates: bool
    """Otherwise it holds plain numbers, which only give an order."""
    date_order: Literal["mdy", "dmy"] | None = None

    def text(self, time: float) -> str:
        return str(date(1970, 1, 1) + timedelta(floor(time))) if self.has_dates else f"{time:.15g}"


class DataInfo(Strict):
    """What a function that builds a network is told. ``kind``, ``shape`` and ``classes`` are usually enough."""

    fingerprint: str
    kind: Literal["images", "texts", "features"] = "images"
    classes: tuple[str, ...]
    class_counts: tuple[int, ...]
    shape: tuple[int, ...]
    """Of one stored input: height, width and channels; the number of tokens; or the features' shape."""
    columns: tuple[str, ...] = Field((), exclude_if=lambda names: not names)
    """The names of the features, if they came from a table."""
    from_table: bool = Field(False, exclude_if=lambda value: not value)
    """Whether those columns are encoded, so that the network reads other features than the table has."""
    binned: tuple[Binned, ...] = Field((), exclude_if=lambda columns: not columns, repr=False)
    """Where the encoding has spread a number over several features, for learners that want it back."""
    tokens: int = Field(0, exclude_if=lambda count: not count)
    """If the table has texts: how many token ids follow the columns' features in each row. Trials then read a view."""
    dense: int = Field(0, exclude_if=lambda count: not count)
    """How many of the last features are a backbone's, of the table's texts."""
    folds: int = Field(0, exclude_if=lambda count: not count)
    """If any, ``calib`` and ``val`` are the halves of ``train``, each row predicted by a fit that did not see it."""
    encoded: str = Field("", exclude_if=lambda origin: not origin)
    """If these are a backbone's features: of what, in words."""
    stretched: bool = Field(False, exclude_if=lambda value: not value)
    """Whether an image is resized whole, rather than cropped, where its proportions differ from ``shape``."""
    official: Official | None = Field(None, exclude_if=lambda name: name is None)
    subgroups: tuple[str, ...] = Field((), exclude_if=lambda names: not names)
    subgroup_columns: dict[str, tuple[float, ...]] = Field(default_factory=dict, exclude_if=lambda own: not own)
    """The table's columns that those come from, each with the edges of its bands if it holds numbers."""
    roles: dict[str, str] = Field(default_factory=dict, exclude_if=lambda own: not own)
    """The title of the table's column for each role, such as the label or the time."""
    clock: Clock | None = Field(None, exclude_if=lambda clock: clock is None)
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    normalised: bool = Field(False, exclude_if=lambda value: not value)
    """Whether those two are the user's own, so that images which come as floats have been normalised by them."""
    vocabulary: int = 0
    padding_id: int = 0
    sizes: dict[str, int]
    pixels: dict[str, int] = Field(default_factory=dict)
    """For segmentation, how many labelled pixels each split scores."""
    pixel_stride: int = 1
    notes: tuple[str, ...] = ()

    def rows(self, split: str) -> int:
        """How many rows of logits the split has."""
        return self.pixels.get(split, self.sizes[split])

    @property
    def of_backbone(self) -> "DataInfo":
        """What a backbone reads: of a table its texts, and otherwise the whole input."""
        texts = {"kind": "texts", "shape": (self.tokens,), "tokens": 0, "from_table": False}
        return self.model_copy(update=texts) if self.tokens else self

    def for_backbone(self, rows: "Tensor") -> "Tensor":
        """That part of these stored rows."""
        return rows[:, -self.tokens :].int() if self.tokens else rows

    @property
    def column_features(self) -> int:
        """How many features of a table's columns stand before the tokens of its texts."""
        return self.shape[0] - self.tokens if self.tokens else 0

    @property
    def normalisation(self) -> "Normalisation | None":
        from trainables.data.normalisation import Normalisation  # it imports NumPy

        return Normalisation(self.mean, self.std) if self.normalised else None

    @property
    def can_augment(self) -> bool:
        return self.kind == "images" and not self.pixels

    @property
    def summary(self) -> str:
        """What one input is."""
        shape = " x ".join(map(str, self.shape))
        if self.tokens:
            return f"{counted(len(self.columns), 'column')} with texts of up to {self.tokens} tokens"
        if self.encoded or self.from_table:
            return f"{self.encoded or f'{len(self.columns)} columns, encoded'} as {shape} features,"
        inputs = {
            "images": f"{shape} images",
            "texts": f"texts of up to {shape} tokens",
            "features": f"{shape} features",
        }
        return f"{inputs[self.kind]} with masks" if self.pixels else inputs[self.kind]

    def __str__(self) -> str:
        classes = [f"{name} {count:,}" for name, count in zip(self.classes, self.class_counts, strict=True)]
        splits = [f"{name} {size:,}" for name, size in self.sizes.items()]
        folds = f" (calib and val are train's halves, cross-fitted in {self.folds} folds)" if self.folds else ""
        return (
            f"Data: {self.summary} in {len(classes)} classes (in train: {listed(classes)}).\n"
            f"Splits: {listed(splits)}{folds}."
        )


def repeats_train(split: str, folds: int) -> bool:
    """Whether the split holds rows of ``train`` over again, as it does if it is cross-fitted."""
    return bool(folds) and split in ("calib", "val")


def cut_note(cut: int, total: int, limit: int, remedy: str) -> str:
    """The note on texts that a network does not read to their end."""
    return (
        f"{cut:,} of {total:,} {_CUT}: the network reads only the first {limit:,} tokens, and misses whatever "
        f"comes later. {remedy}"
    )


def cut_note_in(notes: Iterable[str]) -> str | None:
    return next((note for note in notes if _CUT in note), None)


def rare_classes(counts: Sequence[float]) -> list[int]:
    """Rarest first. Where one class is most of the data, accuracy says little, and all the others are rare."""
    if not counts or max(counts) < _COMMONEST_SHARE * sum(counts):
        return []
    return sorted(range(len(counts)), key=lambda label: counts[label])[:-1]
