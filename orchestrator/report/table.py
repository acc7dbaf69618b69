"""How a score is shown, and one table in four forms. Text from the user stays text in each of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean, stdev

from orchestrator.results.ranking import Candidate
from trainables.support.wording import escaped, to_csv

_METRIC_NAMES = {"accuracy": "accuracy", "nll": "NLL", "brier": "Brier", "adaece": "AdaECE", "smece": "smooth ECE"}
_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a line break these two would be read as its arguments
    "*": "{*}",
    "±": r"$\pm$",
}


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

    @classmethod
    def of(cls, candidate: Candidate, split: str, metric: str) -> "Figure":
        return cls.scaled(metric, *(scores[split][metric] for scores in candidate.by_seed))

    @classmethod
    def scaled(cls, metric: str, *values: float) -> "Figure":
        factor, digits = scale(metric)
        return cls([factor * value for value in values], digits)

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


@dataclass(frozen=True)
class Table:
    name: str
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    labels: int = 1
    """How many columns, from the left, name their row."""
    notes: Sequence[str] = field(default_factory=list)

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
        header, *rows = ("| " + " | ".join(map(escaped, row)) + " |" for row in [self.header, *self.rows])
        rule = "|" + "---|" * self.labels + "--:|" * (len(self.header) - self.labels)
        return "\n\n".join([escaped(self.caption), "\n".join([header, rule, *rows]), *map(escaped, self.notes)]) + "\n"

    def latex(self) -> str:
        """Needs the packages booktabs and graphicx. A wide or tall table shrinks to fit the page."""
        header, *rows = (" & ".join(map(_latex, row)) + r" \\" for row in [self.header, *self.rows])
        return "\n".join(
            [
                r"\begin{table}[htbp]\centering",
                rf"\caption{{{_latex(self.caption)}}}",
                r"\resizebox*{!}{\ifdim\totalheight>.85\textheight.85\textheight\else\totalheight\fi}{%",
                r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
                rf"\begin{{tabular}}{{{'l' * self.labels}{'r' * (len(self.header) - self.labels)}}}",
                *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
                r"\end{tabular}}}",
                *(rf"\par\footnotesize {_latex(note)}" for note in self.notes),
                "\\end{table}\n",
            ]
        )


def latex_document(tables: Sequence[Table]) -> str:
    body = "".join(f"\\input{{{table.name}}}\\clearpage\n" for table in tables) or "No tables yet.\n"
    packages = "\\usepackage{booktabs,graphicx}\n\\usepackage[margin=2cm]{geometry}\n"
    return f"\\documentclass{{article}}\n{packages}\\begin{{document}}\n{body}\\end{{document}}\n"


def _latex(cell: Cell) -> str:
    return "".join(_LATEX.get(character, character) for character in " ".join(str(cell).split()))
