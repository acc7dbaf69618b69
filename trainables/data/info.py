"""What networks and records need to know about prepared data."""

from trainables.options import Strict


class DataInfo(Strict):
    fingerprint: str
    classes: tuple[str, ...]
    class_counts: tuple[int, ...]
    shape: tuple[int, ...]
    mean: tuple[float, ...]
    std: tuple[float, ...]
    sizes: dict[str, int]
