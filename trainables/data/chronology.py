"""Splits in the order of time: the past trains, and later periods calibrate, choose and test, in that order.

Rows of one time never stand on both sides of the end of training. A group belongs to the period in which it first
appears, and its later rows are left out, since they could be neither trained on nor honestly scored.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

import torch
from torch import Tensor

from trainables.data.base import Corpus, DataSource, Split
from trainables.data.splitting import DEFAULT_TEST_SIZE, Parts, carve, long_tail, sample
from trainables.errors import InputError
from trainables.support.seeding import generator
from trainables.support.wording import counted, listed

_LEAST_SHARE = 0.25
"""Of the rows that a period should get. Where ties leave it fewer, it shares its times with the next."""
_ORDER = ("train", "calib", "val", "test")


@dataclass(frozen=True)
class Periods:
    parts: Parts
    notes: list[str]
    left_out: int
    """How many rows the notes account for."""


def divide_by_time(corpus: Corpus, options: DataSource.Options) -> Periods:
    column = corpus.roles["time"]
    _check_given_order(corpus, column)
    random = generator(options.split_seed, "periods")
    pool = _dated(corpus.train, long_tail(corpus, options))
    sizes = {"calib": options.calib_size, "val": options.val_size}
    sizes |= {} if corpus.test else {"test": options.test_size or DEFAULT_TEST_SIZE}
    wanted = {name: size if isinstance(size, int) else size * len(pool) for name, size in sizes.items()}
    if corpus.val:
        past, later, future = pool, corpus.val, _dated(corpus.val, torch.arange(len(corpus.val)))
        unseen = future
    else:
        later = corpus.train
        past, future = _past_and_future(later, pool, wanted, column)
        unseen = _of_new_groups(later, future, past)
    held_out = _in_turn(later, unseen, wanted, random) if len(unseen) >= 2 * len(wanted) else {}
    if not (held_out and all(map(len, held_out.values()))):
        fix = "Add later rows, or raise data.calib_size and data.val_size"
        if len(unseen) < len(future) or later.groups is not None:
            fix += ". If the model is meant for groups that it has met, add --set 'data.group_column=\"\"'"
        raise InputError(f"By '{column}', too few new examples or groups come after the training period. {fix}.")

    parts = {"train": (corpus.train, _last(corpus.train, past, options.train_size, len(pool)))}
    parts |= {name: (later, held_out[name]) for name in wanted}
    if corpus.test:
        parts["test"] = corpus.test, sample(len(corpus.test), options.test_size, generator(options.split_seed, "test"))
    _check_classes(corpus, parts["train"][1], column)
    undated = sum(int(_times(split).isnan().sum()) for split in (corpus.train, corpus.val) if split)
    returning = len(future) - sum(map(len, held_out.values()))
    return Periods(parts, _notes(corpus, parts, undated, returning), undated + returning)


def latest(times: Tensor, share: float) -> Tensor:
    """Which rows are the last ``share`` of those that have a time. If all have the same time, none is."""
    known = times[~times.isnan()]
    if len(known.unique()) < 2:
        return torch.zeros_like(times, dtype=torch.bool)
    return times >= _start_of_last(known, share * len(known))


def _past_and_future(split: Split, rows: Tensor, wanted: Mapping[str, float], column: str) -> tuple[Tensor, Tensor]:
    times = _times(split)[rows]
    if len(moments := times.unique()) < 2:
        raise InputError(f"The time column '{column}' needs at least two different times. Drop data.time_column.")
    if sum(wanted.values()) >= len(rows):
        asked = ", ".join(f"data.{name}_size={round(size)}" for name, size in wanted.items())
        raise InputError(f"There are {len(rows)} examples to split, too few for {asked}. Lower those sizes.")
    start = _start_of_last(times, sum(wanted.values()))
    # With a few coarse times, such as years, test gets one to itself if training can spare another.
    if "test" in wanted and start == moments[-1] and (times < moments[-2]).sum() >= _LEAST_SHARE * len(rows):
        start = moments[-2]
    return rows[times < start], rows[times >= start]


def _in_turn(split: Split, rows: Tensor, wanted: Mapping[str, float], random: torch.Generator) -> dict[str, Tensor]:
    """Shares the rows in proportion to ``wanted``: by time as far as ties allow, and otherwise at random."""
    *earlier, last = wanted
    if not earlier or not len(rows):
        return dict.fromkeys(wanted, rows)
    shares = {name: size / sum(wanted.values()) for name, size in wanted.items()}
    times = _times(split)[rows]
    is_last = times >= _start_of_last(times, shares[last] * len(rows))
    before = rows[~is_last]
    after = _of_new_groups(split, rows[is_last], before)
    if min(len(after) / shares[last], len(before) / (1 - shares[last])) >= _LEAST_SHARE * len(rows):
        return _in_turn(split, before, {name: wanted[name] for name in earlier}, random) | {last: after}
    unlabelled = replace(split, labels=torch.zeros_like(split.labels)).subset(rows)
    return {name: rows[own] for name, own in carve(unlabelled, {**shares, last: None}, random).items()}


def _start_of_last(times: Tensor, count: float) -> Tensor:
    """The time from which on there are most nearly ``count`` rows. It is the first only if there is no other."""
    moments, counts = times.unique(return_counts=True)
    misses = (counts.flip(0).cumsum(0).flip(0) - count).abs()
    return moments[1 + misses[1:].argmin()] if len(moments) > 1 else moments[0]


def _of_new_groups(split: Split, rows: Tensor, earlier: Tensor) -> Tensor:
    return rows if split.groups is None else rows[~torch.isin(split.groups[rows], split.groups[earlier])]


def _last(split: Split, rows: Tensor, size: int | float | None, total: int) -> Tensor:
    if size is None:
        return rows
    count = size if isinstance(size, int) else max(1, round(size * total))
    return rows[_times(split)[rows].argsort(stable=True)[-count:]].sort().values


def _dated(split: Split, rows: Tensor) -> Tensor:
    return rows[~_times(split)[rows].isnan()]


def _times(split: Split) -> Tensor:
    assert split.times is not None
    return split.times


def _check_given_order(corpus: Corpus, column: str) -> None:
    given = {"train": corpus.train, "val": corpus.val, "test": corpus.test}
    times = {name: _times(split)[~_times(split).isnan()] for name, split in given.items() if split}
    for earlier, later in pairwise(name for name in times if len(times[name])):
        if times[earlier].max() > times[later].min():
            raise InputError(
                f"By '{column}', some {earlier} rows are later than some {later} rows. To split by time alone, add "
                "the split column to data.ignore_columns. To keep your splits, drop data.time_column."
            )


def _check_classes(corpus: Corpus, train: Tensor, column: str) -> None:
    counts = corpus.train.labels[train].bincount(minlength=len(corpus.classes))
    if unseen := [f"'{name}'" for name, count in zip(corpus.classes, counts, strict=True) if not count]:
        raise InputError(
            f"By '{column}', the training period has no example of the class {listed(unseen)}, so no model could "
            "learn it. Merge it with another class, remove it, or lower data.test_size."
        )


def _notes(corpus: Corpus, parts: Parts, undated: int, returning: int) -> list[str]:
    assert corpus.clock is not None
    column = corpus.roles["time"]
    spans = []
    for name in _ORDER:
        split, rows = parts[name]
        if len(times := _times(split)[_dated(split, rows)]):
            ends = dict.fromkeys(corpus.clock.text(float(end)) for end in (times.min(), times.max()))
            spans.append(f"{name} {' to '.join(ends)}")
    notes = [f"The splits follow '{column}', which is no feature: {', '.join(spans)}."]
    if undated:
        notes.append(f"Left out: {counted(undated, 'row')} with nothing in '{column}'.")
    if returning:
        advice = " If the model is meant for groups that it has met, add --set 'data.group_column=\"\"'."
        notes.append(
            f"Left out: {counted(returning, 'row')} with a copy or a group in an earlier period."
            + advice * ("group" in corpus.roles)
        )
    return notes
