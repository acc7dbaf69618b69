"""What is stored about a sweep and about each trial."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from pydantic import ConfigDict, Field

from trainables.contest.objective import Objective
from trainables.data.info import DataInfo
from trainables.learners.trial import Blend, Ensemble, Trial
from trainables.metrics.names import Scores
from trainables.parts.options import Strict
from trainables.parts.part import Part

Stage = Literal["screen", "sweep", "rivals", "extras", "final"]
Cause = Literal["diverged", "error", "memory", "crash", "disk"]


class ReferenceScores(Strict):
    """A few lines of scikit-learn, and their scores on ``test``."""

    name: str
    accuracy: float
    nll: float
    ece: float


class Identity(Strict):
    """``sweep.json``, which marks a folder as a sweep."""

    format_version: int
    id: str
    name: str
    data: DataInfo
    reader_revision: int
    """Of the code that made ``data`` from the user's files."""
    settled: dict[str, Any]
    """The settings that Peacock chose for this data, which later launches keep to."""
    references: tuple[ReferenceScores, ...]


class Failure(Strict):
    cause: Cause
    message: str
    traceback: str = ""


class Calibration(Strict):
    """A calibrator's scores on one trial, or the reason that it has none."""

    model_config = ConfigDict(allow_inf_nan=True, ser_json_inf_nan="strings")

    part: Part
    scores: Scores
    error: str | None = None
    doubt: str | None = Field(None, exclude_if=lambda doubt: doubt is None)
    """Why it must not be chosen, however well it scores."""


class Record(Strict):
    """``trials/<key>/record.json``. ``study`` and ``method`` are those that first asked for the trial.

    ``key`` is the one that it was stored under. To find a trial's record, use ``by_content``.
    """

    key: str
    study: str
    stage: Stage
    method: str
    spec: Trial | Blend | Ensemble
    status: Literal["started", "finished", "pruned", "failed"] = "started"
    failures: tuple[Failure, ...] = ()
    calibrations: dict[str, Calibration] = Field(default_factory=dict)
    pack: tuple[str, ...] = Field((), exclude_if=lambda keys: not keys)
    """The keys of the trials that it trains with, its own among them."""
    size: int = 0
    """The bytes of its model's weights, or of its members'."""
    ran_on: str = ""
    warnings: tuple[str, ...] = ()

    def lacking(self, calibrators: Iterable[Part]) -> list[Part]:
        """Those that have not been fitted with these options."""
        fitted = self.calibrations
        return [p for p in calibrators if p.name not in fitted or p.identity != fitted[p.name].part.identity]

    @property
    def parts(self) -> tuple[Part, ...]:
        return *self.spec.parts, *(calibration.part for calibration in self.calibrations.values())

    @property
    def may_ship(self) -> bool:
        """Whether it was trained for the last contest, and so keeps its weights and all its logits."""
        return self.stage in ("rivals", "final")

    @property
    def has_diverged(self) -> bool:
        """Of all failures, only this one is sure to repeat."""
        return self.status == "failed" and self.failures[-1].cause == "diverged"

    def scores(self, calibrator: str) -> Scores:
        """Empty unless the trial finished and the calibrator worked."""
        return self.latest_scores(calibrator) if self.status == "finished" else {}

    def latest_scores(self, calibrator: str) -> Scores:
        """A screened trial has some before it has finished: those of the validation splits, where it stopped."""
        calibration = self.calibrations.get(calibrator)
        return calibration.scores if calibration else {}


def by_content(records: Mapping[str, Record]) -> dict[str, Record]:
    """Under the keys of their specs. Of two records of one trial, it keeps the one that got further."""
    in_order = sorted(records.values(), key=lambda record: (record.status == "finished", record.status != "pruned"))
    return {record.spec.key(): record for record in in_order}


class StagePlan(Strict):
    calibrators: tuple[str, ...]
    trials: dict[str, tuple[str, ...]]
    """Each method's trial keys, one for each seed. An ensemble has one."""
    size: int
    """The number of trials aimed at. A search names them only as it goes."""

    def joined(self, other: "StagePlan | None") -> "StagePlan":
        """With the other's methods too."""
        return self.model_copy(update={"trials": self.trials | other.trials}) if other else self

    def trial_keys(self) -> list[str]:
        return [key for keys in self.trials.values() for key in keys]


class Serving(Strict):
    """What the winner's bundle costs."""

    megabytes: float
    milliseconds: float
    """For one input, once it has been read."""


class SiteGain(Strict):
    """The winner's scores at a site, before and after it is adapted with one draw of a few labels."""

    chosen: str
    before: dict[str, float]
    after: dict[str, float]


class PlanRecord(Strict):
    """``plan.json``: what the latest command set out to do."""

    study: str
    objective: Objective
    stages: dict[Stage, StagePlan]
    complete: bool = False
    winner: tuple[str, str] | None = None
    """Once complete: its method and calibrator."""
    tied: tuple[tuple[str, str], ...] = ()
    """Once complete: the method and calibrator of each candidate that is tied with the best."""
    margins: dict[str, dict[str, float]] = Field(default_factory=dict)
    """Once complete: by split and metric, half the width of the 95% interval of the winner minus the baseline."""
    harm_margin: float | None = None
    """The same for the shipped model's NLL on ``test``, with its calibrator minus without."""
    serving: Serving | None = None
    detection: dict[str, dict[str, dict[str, float]]] = Field(default_factory=dict)
    """Once complete: by rare class, split and metric, how well the shipped model finds it."""
    site_gains: dict[str, tuple[SiteGain, ...]] = Field(default_factory=dict)
    """By shifted split."""

    @property
    def is_screened(self) -> bool:
        """Whether any subset is cut."""
        return "screen" in self.stages and bool(self.stages["screen"].trials)

    def has_contest_of(self, other: "PlanRecord") -> bool:
        """Whether the same candidates meet under the same objective. Those that screening cut have no part in that."""
        own, others = ({**plan.stages, "screen": None} for plan in (self, other))
        return (self.objective, own) == (other.objective, others)
