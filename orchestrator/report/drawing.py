"""A section of a page and its plots: small SVG panels, side by side on a laptop and stacked on a phone."""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.rcsetup import cycler
from matplotlib.ticker import MaxNLocator

from orchestrator.report.table import Table
from trainables.metrics.names import History

BLUE = "#0072b2"
ORANGE = "#d55e00"
GREEN = "#009e73"
GREY = "#9aa3ab"
COLOURS = (BLUE, ORANGE, GREEN, "#cc79a7", "#e69f00", "#56b4e9", "#000000")
"""Okabe and Ito's, which stay apart under colour-blindness."""
LINES = ("-", "--", "-.", ":", "-", "--", "-.")
_LETTERS_AN_INCH = 15
_STYLE: Any = {
    "svg.fonttype": "none",  # the browser draws the text, in any script
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.hashsalt": "peacock",
    "text.parse_math": False,
    "figure.dpi": 72,  # SVG's and PDF's, so that text is measured once
    "savefig.dpi": 100,
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "axes.prop_cycle": cycler(color=COLOURS),
}


@dataclass(frozen=True)
class Picture:
    description: str
    uri: str
    is_wide: bool


@dataclass(frozen=True)
class Command:
    """A line to copy, already quoted for a shell."""

    line: str


@dataclass
class Section:
    title: str
    paragraphs: list[str | Command] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    files: dict[str, bytes] = field(default_factory=dict)
    """Further files for ``tables/``, by name."""
    folded: list["Section"] = field(default_factory=list)
    """Its details, which show only their titles until they are opened."""

    def fold(self, title: str, *paragraphs: str) -> "Section":
        self.folded.append(Section(title, [*paragraphs]))
        return self.folded[-1]

    def unfolded(self) -> list["Section"]:
        """It and all its details."""
        return [self, *(inner for part in self.folded for inner in part.unfolded())]

    @contextmanager
    def panel(
        self, title: str, xlabel: str = "", ylabel: str = "", height: float = 3.4, name: str = ""
    ) -> Iterator[Axes]:
        with self.figure(title, (4.2, height), name) as figure:
            axes = figure.add_subplot(xlabel=xlabel, ylabel=ylabel)
            axes.locator_params(nbins=4)  # ticks take most of the time
            yield axes

    @contextmanager
    def figure(self, title: str, size: tuple[float, float], name: str = "") -> Iterator[Figure]:
        """Whatever has a label is in a legend below it. With a ``name``, it is also saved as a PDF for papers."""
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):
            figure = FigureCanvasSVG(Figure(size, layout=(layout := ConstrainedLayoutEngine()))).figure
            figure.suptitle(title, fontsize=10, wrap=True)
            yield figure
            _add_legend(figure)
            layout.execute(figure)
            figure.set_layout_engine(None)  # or each savefig would lay it out again, and draw it twice
            figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
            if name:
                figure.savefig(pdf := io.BytesIO(), format="pdf", metadata={"CreationDate": None})
                self.files[f"{name}.pdf"] = pdf.getvalue()
        uri = f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
        self.pictures.append(Picture(title, uri, is_wide=size[0] > 6))


def _add_legend(figure: Figure) -> None:
    entries = (zip(*axes.get_legend_handles_labels(), strict=True) for axes in figure.axes)
    if handles := {label: handle for own in entries for handle, label in own}:
        columns = int(_LETTERS_AN_INCH * figure.get_figwidth() / (6 + max(map(len, handles))))
        figure.legend(handles.values(), handles, loc="outside lower center", ncols=max(1, columns), columnspacing=1.2)


def draw_diagonal(axes: Axes, top: float = 1) -> None:
    axes.plot([0, top], [0, top], color=GREY, linewidth=0.8, linestyle="--")


def draw_course(axes: Axes, history: History, column: str, style: str = ".-", **look: Any) -> None:
    """One column of a training's history, by epoch."""
    axes.plot([row["epoch"] for row in history], [row[column] for row in history], style, **look)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))


def short(text: str, limit: int = 24) -> str:
    """Control characters would make the SVG invalid."""
    text = "".join(character if character.isprintable() else " " for character in text)
    return text if len(text) <= limit else text[: limit - 3] + "..."
