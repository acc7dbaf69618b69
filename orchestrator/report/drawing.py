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
from trainables.metrics.bins import BINS, Bins, equal_width_edges
from trainables.metrics.evaluation import Outcomes
from trainables.metrics.names import History

BLUE = "#0072b2"
ORANGE = "#d55e00"
GREEN = "#009e73"
GREY = "#9aa3ab"
MIN_BIN = 10
"""A bin with fewer predictions has no point in a reliability diagram."""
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
    "axes.prop_cycle": cycler(color=[BLUE, ORANGE, GREEN, "#cc79a7", "#e69f00", "#56b4e9", "#000000"]),
}


@dataclass(frozen=True)
class Picture:
    description: str
    uri: str
    is_wide: bool


@dataclass
class Section:
    title: str
    paragraphs: list[str] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    files: dict[str, bytes] = field(default_factory=dict)
    """Further files for ``tables/``, by name."""

    @contextmanager
    def panel(
        self, title: str, xlabel: str = "", ylabel: str = "", height: float = 3.4, name: str = ""
    ) -> Iterator[Axes]:
        with self.figure(title, (4.2, height), name) as figure:
            yield figure.add_subplot(xlabel=xlabel, ylabel=ylabel)

    @contextmanager
    def figure(self, title: str, size: tuple[float, float], name: str = "") -> Iterator[Figure]:
        """With a ``name``, it is also saved as a PDF for papers."""
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):
            figure = FigureCanvasSVG(Figure(size, layout=(layout := ConstrainedLayoutEngine()))).figure
            figure.suptitle(title, fontsize=10, wrap=True)
            yield figure
            layout.execute(figure)
            figure.set_layout_engine(None)  # or each savefig would lay it out again, and draw it twice
            figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
            if name:
                figure.savefig(pdf := io.BytesIO(), format="pdf", metadata={"CreationDate": None})
                self.files[f"{name}.pdf"] = pdf.getvalue()
        uri = f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
        self.pictures.append(Picture(title, uri, is_wide=size[0] > 6))


@contextmanager
def reliability_panel(section: Section, title: str, name: str = "") -> Iterator[Axes]:
    """Draw each of its curves with ``draw_reliability``."""
    with section.panel(title, "confidence", "accuracy", name=name) as axes:
        draw_diagonal(axes)
        yield axes
        axes.set(xlim=(0, 1), ylim=(0, 1.02))
        axes.legend(loc="upper left")


def draw_reliability(axes: Axes, outcomes: Outcomes, label: str, colour: str | None = None) -> Bins:
    """Accuracy against confidence. Returns the bins, with those that are too small to show."""
    bins = Bins.of(outcomes.confidence, outcomes.correct, equal_width_edges(BINS))
    shown = bins.count >= MIN_BIN
    axes.plot(bins.confidence[shown], bins.accuracy[shown], "o-", color=colour, markersize=3, label=label)
    return bins


def draw_diagonal(axes: Axes) -> None:
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, linestyle="--")


def draw_course(axes: Axes, history: History, column: str, style: str = ".-", **look: Any) -> None:
    """One column of a training's history, by epoch."""
    axes.plot([row["epoch"] for row in history], [row[column] for row in history], style, **look)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def short(text: str, limit: int = 24) -> str:
    """Control characters would make the SVG invalid."""
    text = "".join(character if character.isprintable() else " " for character in text)
    return text if len(text) <= limit else text[: limit - 3] + "..."
