"""How a score is shown, and a table. Text from the user stays text in each of its forms."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean, stdev

from orchestrator.results.ranking import Candidate
from trainables.metrics.names import FLOOR
from trainables.support.wording import escaped, to_csv

_METRIC_NAMES = {"accuracy": "accuracy", "nll": "NLL", "brier": "Brier", "adaece": "AdaECE", "smece": "smooth ECE"}


def metric_name(metric: str) -> str:
    return _METRIC_NAMES.get(metric, metric.upper())


def scale(metric: str) -> tuple[int, int]:
    """The factor and the decimals with which it is shown: most are percentages."""
    return (1, 3) if metric in ("nll", "brier") else (100, 1)


def shown(value: float, metric: str) -> str:
    """In a sentence."""
    return f"{value:.3f}" if metric == "nll" else f"{value:.1%}"


def metric_label(metric: str) -> str:
    """For an axis or a column."""
    return f"{metric_name(metric)} (%)" if scale(metric)[0] == 100 else metric_name(metric)


@dataclass(frozen=True)
class Figure:
    """One value for each seed that finished, of ``planned``."""

    values: Sequence[float]
    digits: int = 1
    planned: int = 0
    direction: int = 0
    """1 if higher is better, -1 if lower is, and 0 if neither."""
    is_best: bool = False

    @classmethod
    def of(cls, candidate: Candidate, split: str, metric: str) -> "Figure":
        return cls.scaled(metric, *(scores[split][metric] for scores in candidate.by_seed))

    @classmethod
    def scaled(cls, metric: str, *values: float) -> "Figure":
        factor, digits = scale(metric)
        return cls([factor * value for value in values], digits, direction={"accuracy": 1, FLOOR: 0}.get(metric, -1))

    @property
    def mean(self) -> float | None:
        return fmean(self.values) if self.values else None

    @property
    def deviation(self) -> float | None:
        return stdev(self.values) if len(self.values) > 1 else None

    def __str__(self) -> str:
        text = " ± ".join(f"{value:z.{self.digits}f}" for value in (self.mean, self.deviation) if value is not None)
        return f"{text or 'n/a'} ({len(self.values)} of {self.planned})" if len(self.values) < self.planned else text


Cell = str | Figure


def is_best(cell: Cell) -> bool:
    return isinstance(cell, Figure) and cell.is_best


def best_among(cells: Sequence[Cell]) -> list[Cell]:
    """With the best of the figures marked, as they are printed. None is, if all are alike."""
    merits = [
        cell.direction * round(cell.mean, cell.digits) if isinstance(cell, Figure) and cell.mean is not None else None
        for cell in cells
    ]
    known = {merit for merit in merits if merit is not None}
    return [
        replace(cell, is_best=True) if isinstance(cell, Figure) and len(known) > 1 and merit == max(known) else cell
        for cell, merit in zip(cells, merits, strict=True)
    ]


def best_in_columns(rows: Sequence[Sequence[Cell]]) -> list[list[Cell]]:
    return [list(row) for row in zip(*map(best_among, zip(*rows, strict=True)), strict=True)]


@dataclass(frozen=True)
class Table:
    name: str
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    labels: int = 1
    """How many columns, from the left, name their row."""
    notes: Sequence[str] = field(default_factory=list)

    @property
    def whole_caption(self) -> str:
        return self.caption + " The best is in bold." * any(is_best(cell) for row in self.rows for cell in row)

    @property
    def width(self) -> int:
        """In characters, where titles and labels break between words, and after a plus."""
        total = 0
        for at, title in enumerate(self.header):
            cells = [str(row[at]) for row in self.rows]
            words = " ".join([title, *cells] if at < self.labels else [title]).replace("+", "+ ").split()
            total += 2 + max(map(len, ["", *words, *cells * (at >= self.labels)]))
        return total

    def csv(self) -> str:
        """A figure takes three columns: the mean, the deviation and the number of seeds."""
        numeric = [any(isinstance(row[index], Figure) for row in self.rows) for index in range(len(self.header))]

        def spread(cell: Cell, is_numeric: bool) -> list[object]:
            if isinstance(cell, Figure):
                return [cell.mean, cell.deviation, len(cell.values)]
            return [cell, "", ""] if is_numeric else [cell]

        header = [
            name + suffix
            for name, is_numeric in zip(self.header, numeric, strict=True)
            for suffix in (("", " sd", " seeds") if is_numeric else ("",))
        ]
        return to_csv(
            [header, *([v for pair in zip(row, numeric, strict=True) for v in spread(*pair)] for row in self.rows)]
        )

    def markdown(self) -> str:
        def text(cell: Cell) -> str:
            return f"**{cell}**" if is_best(cell) else escaped(cell)

        header, *rows = ("| " + " | ".join(map(text, row)) + " |" for row in [self.header, *self.rows])
        rule = "|" + "---|" * self.labels + "--:|" * (len(self.header) - self.labels)
        return (
            "\n\n".join([escaped(self.whole_caption), "\n".join([header, rule, *rows]), *map(escaped, self.notes)])
            + "\n"
        )
