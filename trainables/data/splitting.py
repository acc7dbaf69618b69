"""Stratified, disjoint splits and folds that depend on nothing but the labels, the groups and one seed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from trainables.data.base import Corpus, Data, DataSource, Split
from trainables.errors import InputError
from trainables.support.seeding import generator

Sizes = Mapping[str, int | float | None]
"""A count or a fraction for each part, in order. The last may be ``None``, for all that remains."""
Parts = dict[str, tuple[Split, Tensor]]
"""For each split, the published one that it comes from and its rows there."""

FOLDS = 5
DEFAULT_TEST_SIZE = 0.2
_TEST_SHARE_OF_VAL = 0.5


@dataclass(frozen=True)
class Folds:
    """Rows in ``count`` folds. Each group stays whole, and each fold has its share of every class."""

    count: int
    of_row: Tensor

    @classmethod
    def deal(cls, labels: Tensor, groups: Tensor, count: int, random: torch.Generator) -> "Folds":
        """Groups are dealt out in turn, class by class, so the last fold has ``groups // count`` of them."""
        group_of_row, group_labels = _rarest_classes(labels, groups)
        turns = _shuffled_within(_rarity(labels)[group_labels], random).argsort()
        return cls(count, turns[group_of_row] % count)

    def rows(self, fold: int) -> Tensor:
        return (self.of_row == fold).nonzero()[:, 0]

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        """For each fold, the rows to fit on and the rows that it holds out."""
        return (((self.of_row != fold).nonzero()[:, 0], self.rows(fold)) for fold in range(self.count))


def assign_folds(data: Data) -> dict[str, Folds]:
    """The folds of ``train``, and of the splits that repeat its rows. A group has one fold wherever it stands."""
    groups, order = data.sources("train").sort()
    train = Folds.deal(data.targets("train"), data.sources("train"), data.info.folds, generator("folds"))
    # Another site's rows trained no model, and need no fold.
    return {
        name: Folds(train.count, train.of_row[order[torch.searchsorted(groups, data.sources(name))]])
        for name in ("train", "calib", "val", "calib_shift", "val_shift")
        if name in data.splits and torch.isin(data.sources(name), groups).all()
    }


def divide(corpus: Corpus, options: DataSource.Options) -> Parts:
    """Into ``train``, ``calib``, ``val`` and ``test``. If ``train`` is augmented, the test comes from ``val``."""
    tests_on_val = corpus.val is not None and corpus.test is None and corpus.train.items is not None
    held_out: dict[str, int | float | None] = {"calib": options.calib_size, "val": options.val_size}
    sizes = {} if corpus.val else dict(held_out)
    if corpus.test is None and not tests_on_val:
        sizes["test"] = options.test_size or DEFAULT_TEST_SIZE
    sizes["train"] = options.train_size
    pool = long_tail(corpus, options)
    carved = carve(corpus.train.subset(pool), sizes, generator(options.split_seed, "splits"), corpus.classes)
    parts = {name: (corpus.train, pool[rows]) for name, rows in carved.items()}
    if corpus.val:
        test = {"test": options.test_size or _TEST_SHARE_OF_VAL} if tests_on_val else {}
        if isinstance(options.calib_size, float) and isinstance(options.val_size, float):
            rest = 1 - sum(size if isinstance(size, float) else size / len(corpus.val) for size in test.values())
            held_out = {"calib": rest * options.calib_size / (options.calib_size + options.val_size), "val": None}
        held_out = {**test, **held_out}
        halves = carve(corpus.val, held_out, generator(options.split_seed, "val"))
        parts |= {name: (corpus.val, rows) for name, rows in halves.items()}
    if corpus.test:
        parts["test"] = corpus.test, sample(len(corpus.test), options.test_size, generator(options.split_seed, "test"))
    for name, (_, rows) in parts.items():
        if not len(rows):
            raise InputError(f"No example is left for the {name} split. Add data, or change data.{name}_size.")
    return {name: parts[name] for name in ("train", "calib", "val", "test")}


def can_cross_fit(corpus: Corpus, parts: Parts, options: DataSource.Options) -> bool:
    """Not if the user chose what is held out, nor with too few groups, nor if the future would train for the past."""
    sizes = ("train_size", "calib_size", "val_size")
    is_unsized = all(getattr(options, name) == DataSource.Options.model_fields[name].default for name in sizes)
    if corpus.val or corpus.clock or not is_unsized or corpus.train.labels.ndim > 1:
        return False
    rows = _besides_test(parts)
    groups = rows if corpus.train.groups is None else corpus.train.groups[rows]
    return len(rows) < options.cross_fit_below and len(groups.unique()) >= 2 * FOLDS


def cross_fitted(parts: Parts, seed: int) -> Parts:
    """Everything but ``test`` trains, and its halves are ``calib`` and ``val``. A row has one group in both."""
    whole, pool = parts["train"][0], _besides_test(parts)
    halves = carve(whole.subset(pool), {"calib": 0.5, "val": None}, generator(seed, "halves"))
    rows = {"train": pool, **{name: pool[half] for name, half in halves.items()}}
    return {**{name: (whole.grouped_from(0), own) for name, own in rows.items()}, "test": parts["test"]}


def sample(count: int, size: int | float | None, random: torch.Generator) -> Tensor:
    """Sorted indices of at most ``size`` of ``count`` examples, chosen without looking at their labels."""
    kept = size if isinstance(size, int) else max(1, round((size or 1) * count))
    return torch.randperm(count, generator=random)[:kept].sort().values


def carve(split: Split, sizes: Sizes, random: torch.Generator, classes: Sequence[str] = ()) -> dict[str, Tensor]:
    """Indices for each part. Given ``classes``, a class that cannot appear in every part is refused by name."""
    labels = split.labels if split.labels.ndim == 1 else torch.zeros(len(split), dtype=torch.long)
    wanted = {name: n if isinstance(n, int) else round(n * len(labels)) for name, n in sizes.items() if n is not None}
    if sum(wanted.values()) + (None in sizes.values()) > len(labels):
        asked = ", ".join(f"data.{name}_size={size}" for name, size in wanted.items())
        raise InputError(f"There are {len(labels)} examples to split, too few for {asked}. Lower those sizes.")
    if split.groups is None:
        _refuse_rare(labels, list(sizes), classes if split.labels.ndim == 1 else (), "example")
        return _stratify(labels, list(sizes), wanted, random)

    # Whole groups are dealt out, each standing for its rarest class, so sizes are met only roughly.
    members, group_labels = _rarest_classes(labels, split.groups)
    _refuse_rare(torch.stack([members, labels]).unique(dim=1)[1], list(sizes), classes, "group")
    in_groups = {name: size * len(group_labels) // len(labels) for name, size in wanted.items()}
    parts = _stratify(group_labels, list(sizes), in_groups, random)
    return {name: torch.isin(members, chosen).nonzero()[:, 0] for name, chosen in parts.items()}


def long_tail_counts(classes: int, largest: int, imbalance: float) -> list[int]:
    """Class sizes that fall geometrically from ``largest`` to ``largest / imbalance``."""
    return [int(largest * (1 / imbalance) ** (index / (classes - 1))) for index in range(classes)]


def _besides_test(parts: Parts) -> Tensor:
    return torch.cat([parts[name][1] for name in ("train", "calib", "val")]).sort().values


def long_tail(corpus: Corpus, options: DataSource.Options) -> Tensor:
    """The training examples that the ``imbalance`` option keeps."""
    labels = corpus.train.labels
    if options.imbalance == 1:
        return torch.arange(len(labels))
    if labels.ndim > 1:
        raise InputError("data.imbalance needs one label for each example, so it cannot thin out masks.")
    order = torch.randperm(len(labels), generator=generator(options.split_seed, "long tail"))
    counts = long_tail_counts(len(corpus.classes), int(labels.bincount().max()), options.imbalance)
    return torch.cat([order[labels[order] == label][:count] for label, count in enumerate(counts)]).sort().values


def _refuse_rare(labels: Tensor, parts: Sequence[str], classes: Sequence[str], unit: str) -> None:
    for name, count in zip(classes, labels.bincount().tolist(), strict=False):
        if 0 < count < len(parts):
            raise InputError(
                f"The class '{name}' has {count} {unit}(s), too few to appear in each of {', '.join(parts)}. "
                f"Add {unit}s, merge it with another class, or remove it."
            )


def _rarity(labels: Tensor) -> Tensor:
    """Each class's place, counted from the rarest."""
    return labels.bincount().argsort(stable=True).argsort()


def _rarest_classes(labels: Tensor, groups: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's group, numbered from 0, and the rarest class in each group, for which that group stands."""
    distinct, group_of_row = groups.unique(return_inverse=True)
    rarity = _rarity(labels)
    places = torch.full((len(distinct),), len(rarity)).scatter_reduce(0, group_of_row, rarity[labels], "amin")
    return group_of_row, rarity.argsort()[places]


def _shuffled_within(strata: Tensor, random: torch.Generator) -> Tensor:
    """Indices, one stratum after another, in a random order within each."""
    shuffled = torch.randperm(len(strata), generator=random)
    return shuffled[strata[shuffled].argsort(stable=True)]


def _stratify(
    labels: Tensor, names: Sequence[str], wanted: Mapping[str, int], random: torch.Generator
) -> dict[str, Tensor]:
    """Each class gives each part its share, and at least one member while it has enough."""
    counts = labels.bincount()
    by_class = _shuffled_within(labels, random).split(counts.tolist())
    parts = {}
    used = torch.zeros_like(counts)
    for position, name in enumerate(names, 1):
        quota = (counts - used - (len(names) - position)).clamp(min=0)
        if name in wanted:
            quota = _apportion(counts - used, wanted[name]).clamp(min=1).minimum(quota)
        rows = [members[start : start + n] for members, start, n in zip(by_class, used, quota, strict=True)]
        parts[name] = torch.cat(rows).sort().values
        used = used + quota
    return parts


def _apportion(counts: Tensor, total: int) -> Tensor:
    """Share ``total`` in proportion to ``counts``, by largest remainder."""
    shares = counts * total // counts.sum()
    remainders = counts * total % counts.sum()
    shares[remainders.argsort(descending=True, stable=True)[: total - int(shares.sum())]] += 1
    return shares
