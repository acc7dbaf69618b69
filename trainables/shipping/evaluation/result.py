"""What ``bundle.evaluate`` returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from html import escape

from pandas import DataFrame

from trainables.shipping.evaluation.promises import Checked


@dataclass(frozen=True, kw_only=True)
class Measured:
    """Of some rows. Without labels, the last three are empty."""

    rows: int
    labelled: int
    change: str | None
    """``none``, ``frequencies``, ``drift`` or ``too few``; ``None`` if they were not compared with held-out ones."""
    columns: Sequence[str] = ()
    """Those that have drifted, the most changed first. For images and texts they are traits, such as contrast."""
    scores: dict[str, float] = field(default_factory=dict)
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)
    """95%, for the main scores."""
    guarantees: dict[str, Checked] = field(default_factory=dict)

    @property
    def broken(self) -> dict[str, Checked]:
        return {name: checked for name, checked in self.guarantees.items() if checked.verdict == "broken"}


@dataclass(frozen=True, kw_only=True, repr=False)
class Evaluation(Measured):
    """How a bundle does on new data."""

    verdict: str
    drifted: bool
    positive: str | None
    """The class that AUROC, average precision and recall are for."""
    by: Mapping[str, Mapping[str, Measured]]
    """By ``site``, ``month`` or a subgroup's column, and then by the name of each part."""
    problems: Sequence[str]
    """What needs attention. ``peacock evaluate`` exits with status 3 if there is any."""
    notes: Sequence[str]
    """Those, and then whatever else is worth knowing."""
    next_step: str

    @property
    def table(self) -> DataFrame:
        """A row for all the data, and one for each site, subgroup and month."""
        parts = {("all", "all"): self} | {(by, name): own for by, each in self.by.items() for name, own in each.items()}
        return DataFrame(
            {"by": by, "part": name, "rows": own.rows, "labelled": own.labelled, "change": own.change}
            | own.scores
            | {f"guaranteed {name}": checked.observed for name, checked in own.guarantees.items()}
            for (by, name), own in parts.items()
        )

    def __repr__(self) -> str:
        return "\n".join([self.verdict, *self.notes, f"Next: {self.next_step}"])

    def _repr_html_(self) -> str:
        return f"<pre style='white-space: pre-wrap'>{escape(repr(self))}</pre>"
