"""One table in four forms. Text from the user stays text in each of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean, stdev

from orchestrator.results.ranking import Candidate
from trainables.support.escaping import escaped, to_csv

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


@dataclass(frozen=True)
class Figure:
    """One value for each seed that finished, of ``planned``."""

    values: Sequence[float]
    digits: int = 1
    planned: int = 0

    @classmethod
    def of(cls, candidate: Candidate, split: str, metric: str, factor: float = 100, digits: int = 1) -> "Figure":
        return cls([factor * scores[split][metric] for scores in candidate.by_seed], digits)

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
