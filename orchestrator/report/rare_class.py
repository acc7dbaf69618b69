"""The verdict's sentences where a class is rare, and accuracy says little."""

import math
from collections.abc import Iterator, Mapping

from orchestrator.results.outcome import Outcome


def rare_class_sentences(outcome: Outcome) -> Iterator[str]:
    detection = outcome.plan.detection
    for name, by_split in detection.items():
        own = by_split["test"]
        yield (
            f"'{name}' is rare: {own['positives']:,.0f} of the {own['rows']:,.0f} test examples. The shipped model "
            f"finds it with an AUROC of {_ranged(own, 'auroc')}, and an average precision of "
            f"{_ranged(own, 'average_precision')}, where guessing gives {own['positives'] / own['rows']:.3f}. As the "
            f"likeliest class, it has a recall of {own['recall']:.0%}"
            + (f" and a precision of {own['precision']:.0%}." if "precision" in own else ".")
        )
        sites = [
            f"{split.removeprefix('shift/')} {own['auroc']:.3f}, {own['average_precision']:.3f} and {own['recall']:.0%}"
            for split, own in by_split.items()
            if split != "test"
        ]
        if sites:
            yield f"Under shift, its AUROC, average precision and recall are: {'; '.join(sites)}."


def finding(name: str, scores: Mapping[str, float]) -> str:
    """The gist of how well it is found."""
    alarms = f", and is right {scores['precision']:.0%} of the times that it names it" if "precision" in scores else ""
    return (
        f"It finds {scores['recall']:.0%} of the {scores['positives']:,.0f} test examples of the rare class "
        f"'{name}'{alarms}. Its AUROC is {scores['auroc']:.3f}."
    )


def _ranged(scores: Mapping[str, float], metric: str) -> str:
    if f"{metric}_low" not in scores:
        return f"{scores[metric]:.3f}"
    low, high = math.floor(100 * scores[f"{metric}_low"]) / 100, math.ceil(100 * scores[f"{metric}_high"]) / 100
    return f"{scores[metric]:.3f} ({low:.2f} to {high:.2f})"
