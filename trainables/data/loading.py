"""Reads batches ahead of their use, on loader threads. Decoding and file reads release the GIL."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from torch import Tensor

from trainables.data.base import Split


def read_ahead(split: Split, batches: Iterable[Tensor], loaders: int) -> Iterator[Tensor]:
    """The inputs of each batch of indices, in order, with at most ``loaders`` more in flight."""
    if isinstance(split.inputs, Tensor) or not loaders:
        yield from map(split.read, batches)
        return
    waiting: deque[Future[Tensor]] = deque()
    with ThreadPoolExecutor(loaders) as pool:
        for batch in batches:
            waiting.append(pool.submit(split.read, batch))
            if len(waiting) > loaders:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
