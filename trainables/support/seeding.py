"""Independent random streams, each a function of a seed and a purpose."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch

from trainables.support.cache import digest

GENERATORS = (torch.Generator, np.random.Generator, np.random.RandomState, random.Random)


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


def reseed(generator: Any, seed: int) -> None:
    """One of the ``GENERATORS``, or the module ``random`` or ``numpy.random``."""
    if isinstance(generator, torch.Generator):
        generator.manual_seed(seed)
    elif isinstance(generator, np.random.Generator):
        generator.bit_generator.state = type(generator.bit_generator)(seed).state
    else:  # NumPy's older kind takes only 32 bits
        generator.seed(seed % 2**32)


@contextmanager
def kept_state(generator: Any) -> Iterator[None]:
    """It is put back after the block."""
    if isinstance(generator, np.random.Generator):
        state, restore = generator.bit_generator.state, partial(setattr, generator.bit_generator, "state")
    elif hasattr(generator, "getstate"):
        state, restore = generator.getstate(), generator.setstate
    else:
        state, restore = generator.get_state(), generator.set_state
    try:
        yield
    finally:
        restore(state)
