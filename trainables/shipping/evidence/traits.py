"""An input's own traits, such as a column's values or an image's contrast, by which drift is found and named."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from trainables.data.info import DataInfo
from trainables.data.tabular.encoding import Column, TableEncoding
from trainables.support.wording import listed

_OF_IMAGES = ("brightness", "contrast", "sharpness", "colour")
_OF_TEXTS = "texts' length"
_MOST_NAMED = 8
_MOST_FEATURES = 4096


@dataclass(frozen=True)
class Traits:
    """What can be measured of an input without the network, under names that tell a user what has changed."""

    info: DataInfo
    encoding: TableEncoding | None

    def __call__(self, rows: Tensor) -> np.ndarray:
        """From stored rows."""
        rows = rows.cpu()
        if self.info.kind == "images":
            return _of_images(rows.numpy())
        if self.info.kind == "texts":
            return (rows != self.info.padding_id).sum(1, keepdim=True).float().numpy()
        if self.info.tokens:
            lengths = Traits(self.info.of_backbone, None)(self.info.for_backbone(rows))
            return np.concatenate([self._of_features(rows[:, : self.info.column_features]), lengths], 1)
        return self._of_features(rows)

    def _of_features(self, rows: Tensor) -> np.ndarray:
        if not any(column.kind == "date" for column, _ in self._gaps):
            return rows.flatten(1)[:, : None if self.encoding else _MOST_FEATURES].numpy()
        # Time moves on in any use, so all that counts of a date is whether it is there.
        blocks = zip(self._gaps, rows.split([gap.shape[1] for _, gap in self._gaps], 1), strict=True)
        kept = [(own == gap).all(1, True).float() if one.kind == "date" else own for (one, gap), own in blocks]
        return torch.cat(kept, 1).numpy()

    def title(self, position: int) -> str:
        if self.info.kind == "images":
            return _OF_IMAGES[position]
        if self.info.kind == "texts":
            return "length"
        if self.info.tokens and position == len(self._columns):
            return _OF_TEXTS
        return self._columns[position] if self._columns else f"feature {position}"

    def named(self, positions: Iterable[int]) -> str:
        """As they read in a sentence."""
        titles = list(dict.fromkeys(map(self.title, positions)))
        if self.info.kind != "features":
            return listed([f"their {title}" for title in titles])
        if not self._columns:
            return listed(titles, _MOST_NAMED)
        columns = [f"'{title}'" for title in titles if title != _OF_TEXTS]
        phrases = [f"the column{'s' * (len(columns) > 1)} {listed(columns, _MOST_NAMED)}"] * bool(columns)
        return ", and ".join([*phrases, *[f"their {_OF_TEXTS}"] * (_OF_TEXTS in titles)])

    @cached_property
    def _gaps(self) -> list[tuple[Column, Tensor]]:
        """Each column of a table, with the features of an empty cell."""
        empty = torch.tensor([torch.nan], dtype=torch.float64)
        return [(column, column.features(empty)) for column in (self.encoding.columns if self.encoding else ())]

    @cached_property
    def _columns(self) -> list[str]:
        widths = [(column.name, 1 if column.kind == "date" else gap.shape[1]) for column, gap in self._gaps]
        return [name for name, width in widths for _ in range(width)] or list(self.info.columns)


def _of_images(images: np.ndarray) -> np.ndarray:
    """A robust backbone's features hardly show these, though they are what a new camera changes first."""
    pixels = images.astype(np.float32) / 255
    grey = pixels.mean(3)
    contrast = grey.std((1, 2))
    steps = sum(np.abs(np.diff(grey, axis=axis)).sum((1, 2)) for axis in (1, 2)) / grey[0].size
    colour = np.abs(pixels - grey[..., None]).mean((1, 2, 3))
    return np.stack([grey.mean((1, 2)), contrast, steps / (contrast + 0.01), colour], 1).round(4)
