"""Whether a batch of inputs is like the examples that set a bundle's guarantees, and if not, how it differs.

Each row gives some measures: of the input itself, of the network's features, and of its probabilities. A profile
keeps, for each class, the share of held-out rows that fall below each of a dozen cuts of each measure. A batch has
changed if one of its shares differs from the profile's both surely and by enough to matter. If a new mixture of the
classes accounts for that, only their frequencies have changed. Otherwise the inputs have drifted.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from trainables.metrics.groups import crowding_of

Measures = dict[str, np.ndarray]
"""A row for each example in each of the blocks below."""
TRAITS = "traits"
DISTANCE = "distance"
DIRECTIONS = "directions"
CONFIDENCE = "confidence"
CLASSES = "classes"

LEAST_CHANGE = 0.1
"""In a share. benchmarks/drift.py shows what becomes of the guarantees on either side of it."""
FEWEST_ROWS = 30
_FALSE_ALARMS = 0.01
"""How often an unchanged batch may be called changed, and a change of frequencies alone be called drift."""
_QUANTILES = (0.025, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.975, 1)
_JITTER = 1e-4
"""A cut stands this far from any value, which can differ in its last digits from one batch to the next."""
_MOST_ROWS = 10_000
_CHUNK_VALUES = 1 << 24


@dataclass(frozen=True)
class Change:
    kind: Literal["none", "too few", "frequencies", "drift"] = "none"
    size: float = 0
    """Of the largest difference in a share."""
    where: tuple[tuple[str, int], ...] = ()
    """For drift, the block and column of each measure that shows it, the most changed first."""


@dataclass(frozen=True)
class Block:
    """Event number i is that the measure in ``columns[i]`` is at most ``cuts[i]``."""

    columns: np.ndarray
    cuts: np.ndarray
    shares: np.ndarray
    """Classes x events."""

    @classmethod
    def of(cls, name: str, values: np.ndarray, labels: np.ndarray, classes: int) -> Self:
        # Traits come in any unit, and are computed exactly. The other measures are of the order of 1.
        jitter = np.maximum(1e-6 * np.median(np.abs(values), 0), 1e-12) if name == TRAITS else _JITTER
        quantiles = np.quantile(values, _QUANTILES, 0, method="lower").astype(np.float64)
        ladder = np.concatenate([values.min(0, keepdims=True).astype(np.float64) - jitter, quantiles + jitter])
        is_new = np.diff(ladder, axis=0, prepend=-np.inf) > jitter
        block = cls(np.flatnonzero(is_new) % values.shape[1], ladder[is_new], np.empty(0))
        shares = [block.shares_in(values[labels == label]) for label in range(classes)]
        return replace(block, shares=np.stack(shares).astype(np.float32))

    def shares_in(self, values: np.ndarray) -> np.ndarray:
        step = max(1, _CHUNK_VALUES // max(1, len(self.cuts)))
        counts = np.zeros(len(self.cuts))
        for start in range(0, len(values), step):
            counts += (values[start : start + step, self.columns] <= self.cuts).sum(0)
        return counts / max(1, len(values))


@dataclass(frozen=True)
class Profile:
    blocks: Mapping[str, Block]
    counts: np.ndarray
    """The held-out rows of each class."""
    expected: np.ndarray
    """The class frequencies that the model expects."""
    crowding: float = 1
    """How many rows are worth one independent row, because they come in groups."""
    repeats_by_nature: bool = False

    @classmethod
    def of(cls, measures: Measures, labels: np.ndarray, classes: int, groups: np.ndarray) -> Self:
        blocks = {name: Block.of(name, own, labels, classes) for name, own in measures.items()}
        counts = np.bincount(labels, minlength=classes)
        repeats = crowding_of(_fingerprints(measures)) > 1.02
        return cls(blocks, counts, counts / counts.sum(), crowding_of(groups), repeats)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        names = {key.partition(".")[0] for key in arrays if "." in key}
        blocks = {name: Block(*(arrays[f"{name}.{own}"] for own in ("columns", "cuts", "shares"))) for name in names}
        scalars = arrays["crowding"].item(), arrays["repeats_by_nature"].item()
        return cls(dict(sorted(blocks.items())), arrays["counts"], arrays["expected"], *scalars)

    def arrays(self) -> dict[str, np.ndarray]:
        own = {name: np.array(value, ndmin=1) for name, value in vars(self).items() if name != "blocks"}
        return own | {f"{name}.{key}": value for name, one in self.blocks.items() for key, value in vars(one).items()}

    def at_frequencies(self, expected: Iterable[float]) -> Self:
        """For a model that has been adjusted to them. Its probabilities are no longer those that were measured."""
        blocks = {name: block for name, block in self.blocks.items() if name not in (CONFIDENCE, CLASSES)}
        weights = np.array(list(expected)) * (self.counts > 0)
        return replace(self, blocks=blocks, expected=weights / weights.sum())

    def compare(self, measures: Measures, least: float = LEAST_CHANGE) -> Change:
        """On the blocks that both have."""
        names = [name for name in self.blocks if name in measures]
        count = len(next(iter(measures.values()), ()))
        if not (names and count):
            return Change()
        measures = _sampled(measures)
        worth = self.worth(measures)
        seen = np.concatenate([self.blocks[name].shares_in(measures[name]) for name in names])
        shares = np.concatenate([self.blocks[name].shares for name in names], 1).astype(np.float64)

        def changes(mixture: np.ndarray, risks: np.ndarray) -> np.ndarray:
            """The size of each, or zero where it is small or could be chance."""
            usual = mixture @ shares
            held_out = 1 / (mixture**2 / np.maximum(self.counts, 1)).sum() / self.crowding
            sizes = _sizes(seen, usual)
            chances = np.ones(len(sizes))
            chances[sizes >= least] = _chance(seen[sizes >= least], worth, usual[sizes >= least], held_out)
            return sizes * (chances < risks)

        size = float(_sizes(seen, self.expected @ shares).max())
        # The blocks share the risk equally, so that a table's many columns do not drown out the classes.
        counts = [len(self.blocks[name].cuts) for name in names]
        portions = 1 / np.repeat(counts, counts) / len(names)
        changed = changes(self.expected, _FALSE_ALARMS * portions)
        if not changed.any():
            fewest = min(worth, self.counts.sum() / self.crowding)
            return Change("too few" if fewest < FEWEST_ROWS else "none", size)
        risks = _FALSE_ALARMS / 2 * np.where(changed, 1 / np.count_nonzero(changed), portions)
        left = changes(self._mixture(seen, shares), risks)
        if not left.any():
            return Change("frequencies", size)
        places = [(name, int(column)) for name in names for column in self.blocks[name].columns]
        # A column that has not itself changed is left over only because the mixture was bent to fit the others.
        shown = left * (changed > 0) if (left * changed).any() else left
        where = dict.fromkeys(places[event] for event in np.argsort(-shown, kind="stable") if shown[event])
        return Change("drift", size, tuple(where))

    def differences(self, measures: Measures) -> dict[tuple[str, int], float]:
        """By block and column, the size of the largest change in a share, whether or not it could be chance."""
        found: dict[tuple[str, int], float] = {}
        measures = _sampled(measures)
        for name, block in ((name, block) for name, block in self.blocks.items() if name in measures):
            sizes = _sizes(block.shares_in(measures[name]), self.expected @ block.shares)
            for column, size in zip(block.columns.tolist(), sizes.tolist(), strict=True):
                found[name, column] = max(size, found.get((name, column), 0))
        return found

    def worth(self, measures: Measures) -> float:
        """A batch's, in independent rows. Copies count once, but a batch that is all one input has surely changed."""
        count = len(next(iter(measures.values())))
        distinct = count if self.repeats_by_nature else count / crowding_of(_fingerprints(measures))
        return max(distinct, min(count, FEWEST_ROWS)) / self.crowding

    def _mixture(self, seen: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """The class frequencies that best account for a batch's shares."""
        from scipy.optimize import nnls

        present = self.counts > 0
        middle = (seen + self.expected @ shares) / 2
        scaled = (shares[present] - seen) / np.sqrt(middle * (1 - middle) + 0.01)
        # Whatever they are scaled by, the best weights that sum to 1 are in proportion to these.
        weights = nnls(np.vstack([scaled.T, np.ones(present.sum())]), np.append(np.zeros(len(seen)), 1))[0]
        mixture = np.zeros(len(present))
        mixture[present] = weights / weights.sum()
        return mixture


def of_probabilities(probabilities: np.ndarray) -> Measures:
    """With two classes, one's probability says more than which is likelier."""
    count = probabilities.shape[1]
    classes = probabilities[:, 1:] if count == 2 else probabilities.argmax(1)[:, None] == np.arange(count)
    return {CONFIDENCE: probabilities.max(1, keepdims=True), CLASSES: classes.astype(np.float32)}


def joined(parts: Iterable[Measures]) -> Measures:
    parts = list(parts)
    return {name: np.concatenate([part[name] for part in parts]) for name in (parts[0] if parts else ())}


def _sampled(measures: Measures) -> Measures:
    if (count := len(next(iter(measures.values())))) <= _MOST_ROWS:
        return measures
    chosen = np.random.default_rng(0).choice(count, _MOST_ROWS, replace=False)
    return {name: values[chosen] for name, values in measures.items()}


def _fingerprints(measures: Measures) -> np.ndarray:
    """Equal for identical inputs."""
    from pandas import DataFrame
    from pandas.util import hash_pandas_object

    rough = [values[:, :64].astype(np.float32).round(6) for _, values in sorted(measures.items())]
    return hash_pandas_object(DataFrame(np.concatenate(rough, 1)), index=False).to_numpy()


def _sizes(shares: np.ndarray, others: np.ndarray) -> np.ndarray:
    """A difference counts up to double in what was rare. A few inputs of a new kind do more harm than a slight change
    in all of them."""
    return np.abs(shares - others) / np.maximum(2 * np.sqrt((others * (1 - others)).clip(0)), 0.5)


def _chance(shares: np.ndarray, rows: float, others: np.ndarray, other_rows: float) -> np.ndarray:
    """Of so large a difference between two samples of one population: Fisher's exact test, on both sides."""
    from scipy.stats import hypergeom

    size, other_size = max(1, round(rows)), max(1, round(other_rows))
    hits = np.round(np.where(shares < others, shares, 1 - shares) * size)
    other_hits = np.round(np.where(shares < others, others, 1 - others) * other_size)
    return 2 * hypergeom.cdf(hits, size + other_size, hits + other_hits, size)
