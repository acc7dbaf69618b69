"""Whether a bundle's guarantees held on new labelled rows. Each rule is the certified one, even after drift."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import betainc

from trainables.metrics.binary import Measure
from trainables.metrics.bounds import Estimate
from trainables.metrics.groups import effective_groups
from trainables.shipping.contents import Contents
from trainables.shipping.manifest import positive_of
from trainables.shipping.prediction.asked import Asked
from trainables.shipping.prediction.decisions import guarantees_of

FALSE_ALARMS = 0.01
"""How often one of several guarantees that all hold may be called broken."""


@dataclass(frozen=True)
class Checked:
    promise: str
    promised: float
    verdict: Literal["held", "unclear", "broken", "untested"]
    """``unclear`` if it fell short by what chance can explain, and ``untested`` if no row bears on it."""
    observed: float | None = None
    interval: tuple[float, float] | None = None
    price: str = ""
    """What the rule gives up to keep it."""


@dataclass(frozen=True)
class Promise:
    """That at most the share ``allowed`` of the rows which it ``counts`` are among those which it ``fails``."""

    name: str
    wording: str
    allowed: float
    counts: np.ndarray
    fails: np.ndarray
    price: str
    is_of_successes: bool = True
    set_on: float = np.inf
    """For a promise that holds on average over its held-out examples: their number, since their luck counts too."""

    def checked(self, rows: np.ndarray, groups: np.ndarray, risk: float) -> Checked:
        """On some of the rows. ``risk`` is how often it may be called broken though it holds."""
        counted = rows & self.counts
        promised = round(1 - self.allowed if self.is_of_successes else self.allowed, 12)
        if not counted.any():
            return Checked(self.wording, promised, "untested")
        failures = Estimate.mean_of_rows(self.fails[counted].astype(float), groups[counted])
        share, low, high = map(float, Measure.counted(failures))
        worth = 1 / (1 / float(failures.examples) + 1 / self.set_on)
        verdict: Literal["held", "unclear", "broken"] = "held"
        if share > self.allowed + 1e-12:
            verdict = "broken" if betainc(worth * share, worth * (1 - share) + 1, self.allowed) < risk else "unclear"
        if self.is_of_successes:
            share, low, high = 1 - share, 1 - high, 1 - low
        price = self.price if rows.all() else ""
        return Checked(self.wording, promised, verdict, share, None if np.isnan(low) else (low, high), price)


def promises(
    contents: Contents, asked: Asked, probabilities: np.ndarray, labels: np.ndarray
) -> Iterator[Promise | str]:
    """For one that the bundle cannot certify, the reason."""
    guarantees = guarantees_of(contents)
    classes = contents.manifest.classes
    everyone = np.ones(len(labels), bool)
    if asked.coverage is not None:
        sets = probabilities >= guarantees.cutoffs(asked.coverage, len(classes), asked.by_class)
        is_missed = ~sets[np.arange(len(labels)), labels]
        wording = f"At least {100 * asked.coverage:g}% of the sets hold the true class"
        price = f"{sets.sum() / max(1, len(sets)):.2f} classes in a set"
        for label in range(len(classes)) if asked.by_class else [None]:
            of = "" if label is None else f" of '{classes[label]}'"
            counts = everyone if label is None else labels == label
            held_out = guarantees.groups if label is None else guarantees.groups[guarantees.labels == label]
            set_on = max(1, effective_groups(held_out))
            name, text = f"coverage{of}", wording.replace("sets", f"sets{of}")
            yield Promise(name, text, 1 - asked.coverage, counts, is_missed, price, set_on=set_on)
    if asked.max_error is not None:
        if (threshold := guarantees.threshold(asked.max_error)) is None:
            yield guarantees.shortfall(asked.max_error)
        else:
            accepted = probabilities.max(1) >= threshold
            wording = f"At most {100 * asked.max_error:g}% of the accepted rows are wrong"
            is_wrong = probabilities.argmax(1) != labels
            price = f"{_share(accepted):.0%} are accepted"
            yield Promise("error", wording, asked.max_error, accepted, is_wrong, price, is_of_successes=False)
    if asked.min_recall is not None:
        positive = positive_of(contents.manifest, asked.positive)
        name = classes[positive]
        if least := guarantees.recall_threshold(positive, asked.min_recall):
            is_called = probabilities[:, positive] >= least
            wording = f"At least {100 * asked.min_recall:g}% of '{name}' is found"
            rightly = _share(labels[is_called] == positive)
            price = f"{_share(is_called):.0%} are called '{name}', and {rightly:.0%} of those are"
            yield Promise("recall", wording, 1 - asked.min_recall, labels == positive, ~is_called, price)
        else:
            yield guarantees.recall_shortfall(positive, asked.min_recall, name)


def _share(flags: np.ndarray) -> float:
    return float(flags.sum() / max(1, len(flags)))
