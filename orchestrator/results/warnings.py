"""Reasons to doubt a sweep's result: too little data, failed trials, unsteady seeds or a weak model."""

import math
from collections.abc import Sequence

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load

from orchestrator.results.ranking import Candidate, Ranking
from orchestrator.store.folder import LABELS, SOURCES, SweepFolder
from orchestrator.store.records import Identity
from trainables.data.info import DataInfo, cut_note_in
from trainables.metrics.groups import effective_groups
from trainables.metrics.names import Scores
from trainables.support.wording import counted

NO_BACKBONE = "A small network is trained from scratch instead, which is usually far less accurate."
"""Part of the note that a sweep gets when its backbone cannot be downloaded."""
_FEWEST_SOURCES = 100
_LEAST_ERROR_REDUCTION = 0.1
_LEAST_NLL_REDUCTION = 0.05
_HARMFUL_NLL_RATIO = 1.1
_HARMFUL_NATS = 3
_WEAK_NLL_RATIO = 1.05
_WEAK_ACCURACY_GAP = 0.02
_MANY_FAILURES = 0.2
_WIDE_RANGE = 0.1
_RANGE_BY_CHANCE = 2
"""Over the root of the number of examples: what equally good models can differ by on them."""


def resolution(sources: int) -> str:
    """The margin is that of a 95% interval for a share near a half. Give ``effective_groups``."""
    examples = counted(sources, "independent validation example")
    points = 100 / math.sqrt(sources)
    return f"The equivalent of {examples} can resolve a difference in accuracy or ECE of about {points:.2g} points"


def too_little_data(sources: int) -> str | None:
    if not 0 < sources < _FEWEST_SOURCES:
        return None
    return (
        f"There is too little data to choose among methods. {resolution(sources)}, more than they usually differ by. "
        "Add data, or raise data.val_size."
    )


def many_failures(failed: int, total: int) -> str | None:
    if failed < _MANY_FAILURES * total:
        return None
    return (
        f"{failed} of {total} trials failed, so the winner is only the best of those that ran. Mend the cause, and run "
        "the same command again."
    )


def doubts(folder: SweepFolder, ranking: Ranking, shipped: Candidate, harm_margin: float | None) -> list[str]:
    labels = _column(folder, LABELS, "test")
    sentences = [
        _near_guessing(ranking, labels, _independent(folder, "test"), cut_note_in(folder.identity().data.notes)),
        _harm(shipped, len(labels), harm_margin),
        too_little_data(_independent(folder, "val")),
    ]
    return [sentence for sentence in sentences if sentence]


def unsteady_seeds(folder: SweepFolder, by_seed: Sequence[Scores]) -> str | None:
    """Names the widest range of accuracy or ECE on any reported split, if it is too wide to be the examples' doing."""
    ranges = [
        (max(values) - min(values), split, name, values)
        for split in by_seed[0]
        if split == "test" or split.startswith("shift/")
        for metric, name in (("accuracy", "accuracy"), ("ece", "ECE"))
        for values in [[scores[split][metric] for scores in by_seed]]
    ]
    for width, split, name, values in sorted(ranges, reverse=True):
        if width > _WIDE_RANGE and width * math.sqrt(len(_column(folder, SOURCES, split))) > _RANGE_BY_CHANCE:
            return (
                f"The winner's {len(values)} seeds differ widely: on {split}, their {name} ranges from "
                f"{min(values):.1%} to {max(values):.1%}. Their mean says little of any one model, and training again "
                "may give a very different one. Judge a model by its own scores, on data like yours."
            )
    return None


def _near_guessing(ranking: Ranking, labels: np.ndarray, independent: int, cut: str | None) -> str | None:
    """With a rare class, a useful model can be no more accurate than guessing. Its NLL then shows its worth."""
    if not (len(labels) and independent):
        return None
    shares = np.unique(labels, return_counts=True)[1] / len(labels)
    guess = float(shares.max())
    entropy = float(-(shares * np.log(shares)).sum())
    accuracy = max(candidate.scores["test"]["accuracy"] for candidate in ranking.candidates)
    nll = min(candidate.scores["test"]["nll"] for candidate in ranking.candidates)
    margin = max(_LEAST_ERROR_REDUCTION * (1 - guess), 2 * math.sqrt(guess * (1 - guess) / independent))
    if len(shares) < 2 or accuracy - guess > margin or nll < (1 - _LEAST_NLL_REDUCTION) * entropy:
        return None
    return (
        f"The best model is little better than guessing: it is right on {accuracy:.1%} of the test examples, and "
        f"always naming the commonest class on {guess:.1%}. Calibration cannot mend that. "
        f"{cut or 'Check the labels, or try more data, more epochs or a stronger network.'}"
    )


def _harm(shipped: Candidate, rows: int, margin: float | None) -> str | None:
    """``margin`` is half the 95% interval of what its calibrator changes in NLL, if that is known."""
    with_it, without = (shipped.under(name).scores["test"]["nll"] for name in (shipped.calibrator, "none"))
    if not is_harmful(with_it, without, rows, margin or 0):
        return None
    return (
        f"On test data the winner is {'worse' if margin is None else 'clearly worse'} with {shipped.calibrator} than "
        f"with no calibrator: NLL {with_it:.3f} against {without:.3f}."
    )


def is_harmful(with_it: float, without: float, rows: int, margin: float) -> bool:
    """From the NLL with a calibrator and without."""
    return with_it > _HARMFUL_NLL_RATIO * without and with_it - without > max(margin, _HARMFUL_NATS / max(rows, 1))


def _independent(folder: SweepFolder, split: str) -> int:
    return effective_groups(_column(folder, SOURCES, split))


def _column(folder: SweepFolder, name: str, split: str) -> np.ndarray:
    """Without PyTorch. Whatever needs the whole file reports it if it is damaged."""
    try:
        return load(folder.store.read(name) or b"")[split]
    except SafetensorError:
        return np.empty(0)


def weakness(identity: Identity, winner: Candidate) -> str | None:
    """What to try, if a reference is clearly better."""
    own = winner.scores["test"]
    for reference in identity.references:
        if own["nll"] > _WEAK_NLL_RATIO * reference.nll or reference.accuracy - own["accuracy"] > _WEAK_ACCURACY_GAP:
            if not winner.is_network:
                return f"The model is the weak part: {reference.name} does better. Try other --learners."
            return f"The network is the weak part: {reference.name} does better. {_advice(identity.data)}"
    return None


def _advice(data: DataInfo) -> str:
    if data.encoded:
        return "Try --finetune, more --epochs, or a larger backbone.name."
    if data.kind == "features":
        return "Try more --epochs or other model.widths, or give that model's probabilities to peacock.calibrate."
    return f"Try --preset pretrained-{data.kind}, or more --epochs."
