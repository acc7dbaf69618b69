"""The tables of ``peacock evaluate``, for the terminal and for its page."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from orchestrator.report.table import Table, metric_name
from trainables.metrics.names import DETECTION, FLOOR
from trainables.shipping.evaluation.promises import Checked
from trainables.shipping.evaluation.result import Evaluation, Measured
from trainables.support.wording import listed

_SHARES = ("accuracy", "ece", FLOOR, "recall", "precision")
_TITLES = {
    "average_precision": "average precision",
    FLOOR: "ECE floor",
    "recall": "recall",
    "precision": "precision",
}
_CHANGES = {"none": "as before", "frequencies": "new frequencies", "drift": "drifted", "too few": "too few"}
_VERDICTS = {"held": "yes", "unclear": "missed, within chance", "broken": "no", "untested": "no row to test"}


def next_step_of(evaluation: Evaluation) -> tuple[str, str]:
    """Its words, and the command that they end with, if any."""
    words, colon, arguments = evaluation.next_step.partition(": peacock ")
    return words + colon[:1], arguments and f"peacock {arguments}"


def overall_tables(evaluation: Evaluation, held_out: Mapping[str, float]) -> Iterator[Table]:
    if evaluation.scores:
        metrics = ("accuracy", "nll", "ece", FLOOR, *DETECTION)
        rows = [
            [title(metric), _with_interval(evaluation, metric), shown(held_out.get(metric), metric)]
            for metric in metrics
            if metric in evaluation.scores
        ]
        caption = "Scores, with 95% intervals. The floor is the ECE that chance alone would give."
        if evaluation.positive is not None:
            caption += f" Recall and precision are those of '{evaluation.positive}' as the likeliest class."
        yield Table("scores", caption, ["Score", "On this data", "When it was made"], rows)
    if evaluation.guarantees:
        rows = [
            [own.promise, _VERDICTS[own.verdict], _observed(own), own.price] for own in evaluation.guarantees.values()
        ]
        yield Table("guarantees", "The guarantees.", ["Promise", "Held", "Here", "Its price"], rows, 2)


def shown_parts(evaluation: Evaluation) -> list[str]:
    """Of a subgroup without labels, there is nothing to tell but its size."""
    return [by for by, parts in evaluation.by.items() if any(own.scores or own.change for own in parts.values())]


def part_table(evaluation: Evaluation, by: str, with_intervals: bool = False) -> Table:
    parts = evaluation.by[by]
    metrics = part_metrics(evaluation)
    is_compared = any(own.change for own in parts.values())
    header = [by, *["inputs"] * is_compared, "rows", *map(title, metrics), *evaluation.guarantees]
    rows = [
        [
            name,
            *[_change(own, names_columns=not metrics)] * is_compared,
            f"{own.rows:,}",
            *(_with_interval(own, m) if with_intervals else shown(own.scores.get(m), m) for m in metrics),
            *(_marked(own.guarantees.get(name)) for name in evaluation.guarantees),
        ]
        for name, own in parts.items()
    ]
    legend = " A star marks what is clearly worse than the guarantee." * any(own.broken for own in parts.values())
    return Table(f"by-{by}", f"By {by}.{legend}", header, rows, 1 + is_compared)


def part_metrics(evaluation: Evaluation) -> Sequence[str]:
    return [metric for metric in ("accuracy", "auroc", "nll", "ece", FLOOR) if metric in evaluation.scores]


def title(metric: str) -> str:
    return _TITLES.get(metric) or metric_name(metric)


def factor(metric: str) -> int:
    return 100 if metric in _SHARES else 1


def shown(value: float | None, metric: str) -> str:
    return "" if value is None else f"{value:.1%}" if metric in _SHARES else f"{value:.3f}"


def _change(measured: Measured, names_columns: bool) -> str:
    text = _CHANGES.get(str(measured.change), "")
    return f"{text} in {listed(measured.columns, 4)}" if names_columns and measured.columns else text


def _with_interval(measured: Measured, metric: str) -> str:
    value = shown(measured.scores.get(metric), metric)
    return value + _bounds(measured.intervals.get(metric), metric in _SHARES)


def _bounds(interval: tuple[float, float] | None, is_share: bool) -> str:
    """Rounded outwards, so that the printed interval holds the computed one."""
    if interval is None:
        return ""
    low, high = np.floor(1000 * interval[0]) / 1000, np.ceil(1000 * interval[1]) / 1000
    return f" [{100 * low:z.1f}, {100 * high:.1f}]" if is_share else f" [{low:z.3f}, {high:.3f}]"


def _observed(checked: Checked) -> str:
    return "" if checked.observed is None else f"{checked.observed:.1%}{_bounds(checked.interval, True)}"


def _marked(checked: Checked | None) -> str:
    if checked is None or checked.observed is None:
        return ""
    return f"{'* ' * (checked.verdict == 'broken')}{checked.observed:.1%}"
