"""Images that the user has normalised. Knowing how, Peacock stores their pixels and gives back the same floats."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from trainables.errors import InputError

_OVERSHOOT = 0.25
_LEAST_IN_RANGE = 0.95
_OFF_LEVEL = 0.02
_FEWEST_LEVELS = 32


class Normalisation(NamedTuple):
    """A float is ``(pixel / 255 - mean) / std``. There is one of each for each channel, or one for all."""

    mean: tuple[float, ...]
    std: tuple[float, ...]

    @classmethod
    def of(cls, mean: Any, std: Any) -> Self:
        return cls(*(tuple(np.ravel(np.asarray(own, np.float64)).round(7).tolist()) for own in (mean, std)))

    @classmethod
    def among(cls, settings: Mapping[str, Any]) -> Self | None:
        """From the settings of ``data``."""
        try:
            found = cls.of(*([] if settings.get(name) is None else settings[name] for name in cls._fields))
        except (TypeError, ValueError):
            raise InputError("data.mean and data.std must be lists of numbers, one for each channel.") from None
        if bool(found.mean) != bool(found.std) or min(found.std, default=1) <= 0:
            raise InputError("data.mean and data.std go together, and data.std must be above 0. Give both.")
        return found if found.mean else None

    def for_channels(self, count: int) -> "Normalisation":
        if not {len(self.mean), len(self.std)} <= {1, count}:
            raise InputError(f"The images have {count} channel(s). Give data.mean and data.std one number for each.")
        return Normalisation(*(own * (count // len(own)) for own in self))

    def undone(self, images: np.ndarray) -> np.ndarray:
        """From 0 to 1. The channels are the last axis."""
        mean, std = (np.array(own, np.float32) for own in self.for_channels(images.shape[-1]))
        return images * std + mean


def are_pixels(values: np.ndarray) -> bool:
    """Whether they run from 0 to 1, but for the few that noise or resampling has pushed beyond."""
    return bool((abs(values - 0.5) <= 0.5 + _OVERSHOOT).mean() >= _LEAST_IN_RANGE)


def normalisation_of(values: np.ndarray, held: Iterable[Any], keeps_unit_range: bool) -> Normalisation | None:
    """Of N x C x H x W floats: that of a ``Normalize`` among the objects ``held``, or what their 256 levels show.

    ``None`` if they are no images. So too if they run from 0 to 1, unless the network ``keeps_unit_range``.
    """
    if values.dtype.kind != "f" or values.ndim != 4 or values.shape[1] not in (1, 3) or not np.isfinite(values).all():
        return None
    images = values.transpose(0, 2, 3, 1)
    if images.min() >= 0:
        return Normalisation((0,), (1,)) if keeps_unit_range and images.max() <= 1 + _OFF_LEVEL else None
    fitting = (own for own in _stated(held) if {len(own.mean), len(own.std)} <= {1, images.shape[3]})
    return next((own for own in fitting if are_pixels(own.undone(images))), None) or _from_levels(images)


def _stated(held: Iterable[Any]) -> Iterator[Normalisation]:
    """As torchvision, Albumentations and timm name it. Some programs give the numbers on the scale of 0 to 255."""
    for own in held:
        if type(own).__name__ == "Normalize" and all(getattr(own, name, None) is not None for name in ("mean", "std")):
            scale = 255 if np.max(np.asarray(own.mean)) > 1 else 1
            yield Normalisation.of(np.asarray(own.mean) / scale, np.asarray(own.std) / scale)


def _from_levels(images: np.ndarray) -> Normalisation | None:
    """Where each channel holds both black and white, and between them only the levels of 8 bits."""
    black, white = images.min((0, 1, 2)).astype(np.float64), images.max((0, 1, 2))
    if (black == white).any():
        return None
    levels = (images - black) * (255 / (white - black))
    if abs(levels - levels.round()).max() > _OFF_LEVEL or len(np.unique(levels.round())) < _FEWEST_LEVELS:
        return None
    return Normalisation.of(-black / (white - black), 1 / (white - black))
