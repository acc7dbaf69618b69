"""Tables as a paper prints them. One that is too wide or too long is continued, and is not set in smaller type."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from orchestrator.report.table import Cell, Table, is_best

_ESCAPES = {character: f"\\{character}" for character in "&%$#_{}"} | {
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
_LINE = 112
"""How many characters of small type fit across a page."""
_PAGE = 50
"""And how many lines fit down it."""
_LABEL = 26
_TITLE = 10
_RULES = 3

T = TypeVar("T")
_Lines = list[str]


def latex(table: Table) -> str:
    """Needs the packages booktabs and graphicx."""
    rows = [[_wrapped(cell, _LABEL) for cell in row] for row in table.rows]
    widths = [max((len(line) for row in rows for line in row[at]), default=0) for at in range(len(table.header))]
    header = [_wrapped(title, max(_TITLE, width)) for title, width in zip(table.header, widths, strict=True)]
    widths = [2 + max(width, *map(len, title)) for title, width in zip(header, widths, strict=True)]
    labels, figures = range(table.labels), range(table.labels, len(header))
    above = _RULES + max(map(len, header))

    def height(row: int) -> int:
        return max(map(len, rows[row]))

    blocks = [
        (own, [*labels, *columns])
        for columns in _packed(figures, widths.__getitem__, _LINE - sum(widths[: table.labels]))
        for own in _packed(range(len(rows)), height, _PAGE - above)
    ]

    def tabular(own: list[int], columns: list[int]) -> str:
        sides = ["l" if at < table.labels else "r" for at in columns]
        top = [_cell(header[at], side, "b") for at, side in zip(columns, sides, strict=True)]
        body = [[_cell(rows[row][at], "l", "t", is_best(table.rows[row][at])) for at in columns] for row in own]
        first, *others = (" & ".join(cells) + r" \\" for cells in (top, *body))
        return "\n".join(
            [
                r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
                rf"\begin{{tabular}}{{{''.join(sides)}}}",
                *(r"\toprule", first, r"\midrule", *others, r"\bottomrule"),
                r"\end{tabular}}\par\medskip",
            ]
        )

    lines = []
    for number, page in enumerate(_packed(blocks, lambda block: above + sum(map(height, block[0])), _PAGE)):
        lines.append(r"\begin{table}[htbp]\centering\small\setlength{\tabcolsep}{4pt}")
        if number:
            lines.append(r"\addtocounter{table}{-1}\caption[]{Continued.}\smallskip")
        else:
            lines.append(rf"\caption{{{_escaped(table.whole_caption)}}}\label{{tab:{table.name}}}\smallskip")
        lines += [tabular(*block) for block in page]
        lines += [rf"\par\footnotesize {_escaped(note)}" for note in table.notes if not number]
        lines.append("\\end{table}\n")
    return "\n".join(lines)


def latex_document(tables: Sequence[Table]) -> str:
    body = "".join(f"\\input{{{table.name}}}\\clearpage\n" for table in tables) or "No tables yet.\n"
    packages = "\\usepackage{booktabs,graphicx}\n\\usepackage[margin=2cm]{geometry}\n"
    return f"\\documentclass{{article}}\n{packages}\\begin{{document}}\n{body}\\end{{document}}\n"


def _packed(items: Iterable[T], size: Callable[[T], int], room: int) -> list[list[T]]:
    """In order, in as few groups as have room for them. There is always one group."""
    groups: list[list[T]] = [[]]
    for item in items:
        if groups[-1] and sum(map(size, [*groups[-1], item])) > room:
            groups.append([])
        groups[-1].append(item)
    return groups


def _wrapped(cell: Cell, width: int) -> _Lines:
    words = re.split(r"(?<=[ +/_])", " ".join(str(cell).split()))
    return ["".join(line).strip() for line in _packed(words, len, width)]


def _cell(lines: _Lines, side: str, anchor: str, is_bold: bool = False) -> str:
    text = r"\\".join(map(_escaped, lines))
    if len(lines) > 1:
        text = rf"\begin{{tabular}}[{anchor}]{{@{{}}{side}@{{}}}}{text}\end{{tabular}}"
    return rf"\textbf{{{text}}}" if is_bold else text


def _escaped(text: str) -> str:
    text = "".join(_ESCAPES.get(character, character) for character in " ".join(text.split()))
    return re.sub(r"(?<![\w-])-(?=\d)", "$-$", text)
