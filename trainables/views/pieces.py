"""Encodes a batch on the CPU in pieces, each on a core of its own.

PyTorch's own threads share every operator, and wait for each other at its end. If another program has one of the cores,
each of a network's hundreds of operators then waits for the scheduler. Threads that take whole pieces wait only once.
"""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor

_PIECE_TOKENS = 1024
"""Fewer do not repay reading the weights, and more do not stay in the processor's cache."""


def in_pieces(encode: Callable[[Tensor], Tensor], rows: Tensor, tokens: Tensor) -> Tensor:
    """``encode(rows)`` without gradients, on as many cores as PyTorch may use. ``tokens`` is what each row costs."""
    cores = torch.get_num_threads()
    pieces = _cut(tokens, cores)
    workers = min(cores, len(pieces))
    # Fewer pieces than cores do share their operators, but leave half of the cores to any other program.
    threads = max(1, cores // (2 * workers))
    autocast = torch.get_autocast_dtype("cpu"), torch.is_autocast_enabled("cpu")

    def encode_piece(piece: Tensor) -> Tensor:
        with torch.no_grad(), torch.autocast("cpu", *autocast):  # each thread has its own modes
            return encode(rows[piece])

    if cores == 1:
        features = list(map(encode_piece, pieces))
    else:
        try:
            with ThreadPoolExecutor(workers, initializer=_use_cores, initargs=(threads,)) as pool:
                features = list(pool.map(encode_piece, pieces))
        finally:
            torch.set_num_threads(cores)  # the workers' setting would be that of every later thread
    return torch.cat(features)[torch.cat(pieces).argsort()]


def _cut(tokens: Tensor, cores: int) -> list[Tensor]:
    """The rows of each piece, with the longest first, and about as many pieces for each core.

    A piece costs as if all its rows were as long as its first, so it ends before any that is under half as long.
    """
    total = int(tokens.sum())
    count = cores * math.ceil(total / (cores * _PIECE_TOKENS))
    rest = tokens.argsort(descending=True, stable=True)
    pieces = []
    while len(rest):
        longest = int(tokens[rest[0]])
        piece = rest[: math.ceil(total / (count * longest))]
        pieces.append(piece[2 * tokens[piece] >= longest])
        rest = rest[len(pieces[-1]) :]
    return pieces


def _use_cores(count: int) -> None:
    torch.get_num_threads()  # a thread's first such call adopts the process's setting, which would undo its own
    torch.set_num_threads(count)
