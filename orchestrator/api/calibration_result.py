"""What ``peacock.calibrate`` returns."""

from dataclasses import dataclass, field
from html import escape
from typing import TYPE_CHECKING

from orchestrator.report.names import calibrator_name
from orchestrator.report.verdict import gap, points
from orchestrator.terminal.ending import Ending, SmallTable
from trainables.metrics.names import FLOOR
from trainables.shipping.bundle import Bundle
from trainables.support.wording import listed

if TYPE_CHECKING:
    from pandas import DataFrame

_PERCENT = {"accuracy": "accuracy", "ece": "ECE", FLOOR: "its floor", "smece": "smooth ECE", "sce": "classwise"}


@dataclass(frozen=True, repr=False)
class CalibrationResult:
    bundle: Bundle
    chosen: str
    scores: dict[str, dict[str, float]]
    """``[calibrator][metric]``, on the test rows. Without a split, each row is scored by a fit that did not see it."""
    notes: tuple[str, ...]
    warning: str | None = None
    """Set if the scores or the chosen calibrator swap classes, or if it is clearly worse than none on the test rows."""
    fitted_rows: int = 0
    test_rows: int = 0
    is_cross_fitted: bool = False
    priors: dict[str, float] = field(default_factory=dict)
    """The class frequencies, if those are what was changed."""
    account: tuple[str, ...] = ()
    """If a bundle was adapted to a site: what was done, and what more labels would allow."""

    @property
    def table(self) -> "DataFrame":
        import pandas as pd

        return pd.DataFrame.from_dict(self.scores, orient="index").rename_axis("calibrator").reset_index()

    def ending(self) -> Ending:
        """What the command prints, without the files."""
        if not self.scores:
            shares = listed([f"{name} {share:.1%}" for name, share in self.priors.items()])
            return Ending([*self.account, f"Class frequencies: {shares}."])
        warning = [f"Warning: {self.warning}"] * bool(self.warning)
        return Ending([*warning, *(self.account or [self._advice()]), self._gain()], tables=[self._table()])

    def _advice(self) -> str:
        if self.chosen == next(iter(self.scores)):
            return "Keep the probabilities as they are: no calibrator is clearly better."
        return f"Calibrate with {calibrator_name(self.chosen)}, the simplest that no other clearly beats."

    def _gain(self) -> str:
        before, after = next(iter(self.scores.values())), self.scores[self.chosen]
        classes = len(self.bundle.classes)
        text = f"The {'risk' if classes == 2 else 'confidence'} is off by {points(gap(after, classes))} on average"
        if after is before:
            return f"{text}, and the log loss (NLL) is {after['nll']:.3f}."
        return (
            f"{text}, against {points(gap(before, classes))} before. The log loss (NLL) goes from "
            f"{before['nll']:.3f} to {after['nll']:.3f}."
        )

    def _table(self) -> SmallTable:
        shown = _PERCENT | ({"auroc": "AUROC"} if "auroc" in self.scores[self.chosen] else {})
        rows = [
            [name, f"{row['val_nll']:.4f}", f"{row['nll']:.4f}", *(f"{row[metric]:.2%}" for metric in shown)]
            for name, row in self.scores.items()
        ]
        header = ["calibrator", "val NLL", "NLL" if self.is_cross_fitted else "test NLL", *shown.values()]
        places = ["each of those by a fit that did not see it"] * self.is_cross_fitted
        places += [f"{self.test_rows:,} others, which also set the guarantees"] * bool(self.test_rows)
        caption = (
            f"Chosen: {self.chosen}, by its val NLL. Fitted on {self.fitted_rows:,} examples, and scored on "
            f"{', and on '.join(places)}."
        )
        return SmallTable(caption, header, rows, leading=[0, list(self.scores).index(self.chosen)])

    def __repr__(self) -> str:
        return str(self.ending())

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"
