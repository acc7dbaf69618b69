"""Independent random streams, each a function of a seed and a purpose."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from trainables.support.cache import digest


def derive(*labels: int | str) -> int:
    return int(digest(labels), 16) >> 1


def generator(*labels: int | str) -> torch.Generator:
    return torch.Generator().manual_seed(derive(*labels))


@contextmanager
def seeded(*labels: int | str) -> Iterator[None]:
    """Seed the global CPU generator for a block (layers initialise from it), then restore it."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(derive(*labels))
        yield
