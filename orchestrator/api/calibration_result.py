"""What ``peacock.calibrate`` returns."""

from dataclasses import dataclass, field
from html import escape
from typing import TYPE_CHECKING

from orchestrator.terminal import format_table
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

    def __repr__(self) -> str:
        if not self.scores:
            shares = listed([f"{name} {share:.1%}" for name, share in self.priors.items()])
            return "\n".join([*self.account, f"Class frequencies: {shares}."])
        shown = _PERCENT | ({"auroc": "AUROC"} if "auroc" in self.scores[self.chosen] else {})
        rows = [
            [name, f"{row['val_nll']:.4f}", f"{row['nll']:.4f}", *(f"{row[metric]:.2%}" for metric in shown)]
            for name, row in self.scores.items()
        ]
        header = ["calibrator", "val NLL", "NLL" if self.is_cross_fitted else "test NLL", *shown.values()]
        places = ["each of those by a fit that did not see it"] * self.is_cross_fitted
        places += [f"{self.test_rows:,} others, which also set the guarantees"] * bool(self.test_rows)
        scored_on = ", and on ".join(places)
        lines = [f"Warning: {self.warning}\n"] if self.warning else []
        lines.append(f"Fitted on {self.fitted_rows:,} examples, and scored on {scored_on}.")
        lines.append(format_table(header, rows, left=1))
        reason = "" if self.account else ", the simplest that the best held-out val NLL does not clearly beat"
        lines.append(f"\nChosen: {self.chosen}{reason}.")
        return "\n".join([*lines, *self.account])

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"
