"""Decision trees as tensors, so that predicting needs neither the library that grew them nor a pickle."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

_CHUNK_VALUES = 1 << 18
_BLOCK_VALUES = 2048
_MOST_BLOCKS = 4


class Tree(NamedTuple):
    """A row goes to a split's second child if its column exceeds the threshold. Split 0 is the root, if it has any."""

    columns: np.ndarray
    thresholds: np.ndarray
    children: np.ndarray
    """Splits x 2. Each is a split's number, or ``~n`` for leaf ``n``."""
    leaves: np.ndarray
    """Leaves x outputs."""

    @classmethod
    def constant(cls, outputs: np.ndarray) -> Self:
        return cls(np.empty(0, int), np.empty(0), np.empty((0, 2), int), outputs[None])


class Trees(nn.Module):
    """The mean over a bag of the sum over each member's trees.

    ``roots`` is members x trees x groups, and the groups' outputs stand side by side: boosting has a group for each
    class, and a forest has one whose leaves hold all classes. The first nodes are the leaves, and each is its own
    child, so every row can take ``depth`` steps.
    """

    def __init__(
        self, roots: Tensor, columns: Tensor, thresholds: Tensor, children: Tensor, leaves: Tensor, depth: Tensor
    ) -> None:
        super().__init__()
        self.roots: Tensor = nn.Buffer(roots)
        self.columns: Tensor = nn.Buffer(columns)
        self.thresholds: Tensor = nn.Buffer(thresholds)
        self.children_of: Tensor = nn.Buffer(children)
        self.leaves: Tensor = nn.Buffer(leaves)
        self.depth: Tensor = nn.Buffer(depth)
        self._steps = int(depth)

    @classmethod
    def of(cls, trees: Iterable[Tree], members: int, groups: int = 1) -> Self:
        """The trees come in the order of ``roots``, and one at a time. Equal leaves are stored once."""
        numbers: dict[bytes, int] = {}
        roots, columns, thresholds, children = [], [], [], []
        splits = 0
        for tree in trees:
            own = np.array([numbers.setdefault(leaf.tobytes(), len(numbers)) for leaf in tree.leaves.astype("f4")])
            roots.append(splits if len(tree.columns) else ~own[0])
            columns.append(tree.columns)
            thresholds.append(tree.thresholds)
            children.append(np.where(tree.children < 0, ~own[~tree.children.clip(max=-1)], tree.children + splits))
            splits += len(tree.columns)
        count = len(numbers)

        def nodes(references: np.ndarray) -> Tensor:
            return torch.from_numpy(np.where(references < 0, ~references, references + count)).int()

        starts = nodes(np.array(roots))
        following = nodes(np.concatenate([~np.arange(count).repeat(2).reshape(-1, 2), *children]))
        return cls(
            starts.view(members, -1, groups),
            torch.from_numpy(np.concatenate([np.zeros(count, int), *columns])).int(),
            _rounded_down(torch.from_numpy(np.concatenate([np.zeros(count), *thresholds]))),
            following.flatten(),
            torch.frombuffer(bytearray().join(numbers), dtype=torch.float32).view(count, -1),
            torch.tensor(_depth(starts, following, count)),
        )

    @classmethod
    def load(cls, state: Mapping[str, Tensor]) -> Self:
        """From the state of a model that holds it as ``trees``."""
        names = "roots", "columns", "thresholds", "children_of", "leaves", "depth"
        return cls(*(state[f"trees.{name}"] for name in names))

    def member(self, number: int) -> Self:
        shared = self.columns, self.thresholds, self.children_of, self.leaves, self.depth
        return type(self)(self.roots[number : number + 1], *shared)

    def forward(self, rows: Tensor) -> Tensor:
        """Rows go through in chunks. A graph cannot count its rows, so the trees go in a few blocks too."""
        values_a_row = self.roots.numel() * self.leaves.shape[1]
        every = self.roots.flatten(0, 1)
        count = min(math.ceil(values_a_row / _BLOCK_VALUES), _MOST_BLOCKS, len(every))
        blocks = [every[len(every) * at // count : len(every) * (at + 1) // count] for at in range(count)]
        chunk = math.ceil(_CHUNK_VALUES * len(blocks) / values_a_row)
        chunks = [rows] if torch.compiler.is_exporting() else rows.split(chunk)
        sums = [torch.stack([self._sum(own, roots) for roots in blocks]).sum(0) for own in chunks]
        return (torch.cat(sums) / len(self.roots)).float()

    def _sum(self, rows: Tensor, roots: Tensor) -> Tensor:
        count, width = rows.shape
        cells = rows.flatten()
        starts = (torch.arange(count, dtype=torch.int32, device=rows.device) * width).repeat(roots.numel())
        nodes = roots.reshape(-1, 1).expand(roots.numel(), count).flatten()
        for _ in range(self._steps):
            values = cells.gather(0, starts + self.columns.gather(0, nodes))
            is_above = values > self.thresholds.gather(0, nodes)
            nodes = self.children_of.gather(0, nodes + nodes + is_above.int())
        leaves = self.leaves.index_select(0, nodes).view(*roots.shape, count, self.leaves.shape[1])
        return leaves.double().sum(0).transpose(0, 1).flatten(1)


def _rounded_down(thresholds: Tensor) -> Tensor:
    """To float32, so that a float32 exceeds the result exactly when it exceeds the double."""
    nearest = thresholds.float()
    return torch.where(nearest > thresholds, nearest.nextafter(torch.tensor(-torch.inf)), nearest)


def _depth(nodes: Tensor, children: Tensor, leaves: int) -> int:
    """At least one, so that a graph reads its input."""
    depth = 0
    while len(nodes := nodes[nodes >= leaves]):
        nodes = children[nodes].flatten()
        depth += 1
    return max(depth, 1)
