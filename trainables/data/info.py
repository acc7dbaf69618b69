"""What networks and records need to know about prepared data."""

from typing import Literal

from pydantic import Field

from trainables.options import Strict


class DataInfo(Strict):
    fingerprint: str
    kind: Literal["images", "texts", "features"] = "images"
    classes: tuple[str, ...]
    class_counts: tuple[int, ...]
    shape: tuple[int, ...]
    """Of one stored input: height, width and channels; the number of tokens; or the features' shape."""
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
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

    def __str__(self) -> str:
        shape = " x ".join(map(str, self.shape))
        inputs = {
            "images": f"{shape} images",
            "texts": f"texts of up to {shape} tokens",
            "features": f"{shape} features",
        }
        classes = [f"{name} {count:,}" for name, count in zip(self.classes, self.class_counts, strict=True)]
        splits = [f"{name} {size:,}" for name, size in self.sizes.items()]
        return (
            f"Data: {inputs[self.kind]}{' with masks' * bool(self.pixels)} in {len(classes)} classes "
            f"(in train: {_some(classes)}).\nSplits: {_some(splits)}."
        )


def _some(items: list[str], limit: int = 12) -> str:
    return ", ".join(items[:limit]) + (f" and {len(items) - limit} more" if len(items) > limit else "")
