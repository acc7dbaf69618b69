"""What a run is to train. A stage that settles a setting returns a new plan."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from orchestrator.store.records import Stage
from search_spaces.documents import overlay
from search_spaces.methods import Catalogue
from search_spaces.settings import Settings
from search_spaces.studies.base import Study
from trainables.augmentations.base import Augmentation
from trainables.calibrators.fitting import unasked_calibrators
from trainables.contest.objective import Objective
from trainables.data.info import DataInfo
from trainables.learners.base import Learner, View
from trainables.learners.network import EMA, NetworkLearner
from trainables.learners.one_step import OneStepLearner
from trainables.learners.setup import Setup
from trainables.parts.part import Part

_FEW_ROWS = 2000


@dataclass(frozen=True)
class Plan:
    study: Study
    settings: Settings
    setup: Setup
    inputs: DataInfo
    """The data as it was read, before any backbone."""
    settled: Mapping[str, Any]
    """The settings that Peacock chose, as a layer over the preset. The folder keeps later runs to them."""
    started: float
    pack_size: int = 1
    """The most trials that train as one computation."""
    deadlines: Mapping[Stage, float] = field(default_factory=dict)
    """Under a time budget, when each stage must stop starting on new methods."""

    def changed(self, changes: Mapping[str, Any], *, for_good: bool) -> Self:
        """Settings that decide results must be changed ``for_good``."""
        settings = Settings.parse(overlay(self.settings.model_dump(), changes))
        return replace(self, settings=settings, settled=overlay(self.settled, changes) if for_good else self.settled)

    @cached_property
    def networks(self) -> dict[str, NetworkLearner]:
        """Those that the study starts from, by the names of their methods."""
        networks = self.study.networks(self.settings, self.setup.model)
        return {name: own.on_halves() for name, own in networks.items()} if self.is_halved else networks

    @cached_property
    def rivals(self) -> dict[str, Learner]:
        """The learners that are not the study's networks."""
        return Catalogue(self.settings, self.setup.model).rivals()

    @property
    def rival_seconds(self) -> dict[str, float]:
        """Roughly, on one core."""
        kinds = {name: OneStepLearner.named(name) for name in self.rivals}
        return {name: kind.seconds(self.view(kind.view)) for name, kind in kinds.items()}

    @property
    def baseline(self) -> NetworkLearner:
        return next(iter(self.networks.values())).in_full()

    @property
    def is_halved(self) -> bool:
        """Whether only the finalists are cross-fitted in full. For all the subsets that is slow with many rows, and
        hardly changes what ships beside rivals."""
        has_many = self.study.compares_subsets and self.study.is_large and self.settings.finalists
        return bool(has_many and self.setup.data.folds and (self.rivals or not self.has_few_rows))

    @property
    def has_few_rows(self) -> bool:
        return self.setup.data.sizes["train"] <= _FEW_ROWS

    def view(self, name: View) -> DataInfo:
        return self.inputs if name == "inputs" else self.setup.data

    def passes(self, stage: Stage) -> int:
        """How often a network's trial goes over the training rows in an epoch."""
        return 1 if self.is_halved and stage != "final" else max(1, self.setup.data.folds)

    @cached_property
    def objective(self) -> Objective:
        return self.settings.objective_on(self.setup.data)

    @property
    def seconds_left(self) -> float:
        return self.started + 60 * (self.settings.minutes or math.inf) - time.monotonic()

    @property
    def rungs(self) -> dict[int, int]:
        """With screening: the epochs after which subsets are cut, and how many go on each time."""
        screen = self.settings.screen
        return screen.rungs(self.settings.training.epochs) if self.study.can_screen and screen.enabled else {}

    @property
    def extras(self) -> tuple[str, ...]:
        """Each is tried on the finalists and the baseline. Averaging adds nothing to a linear head, or to a blend."""
        training, data = self.settings.training, self.setup.data
        if not self.study.seeks_best:
            return ()
        if self.settings.extras is not None:
            return self.settings.extras
        if data.encoded or self.rivals:
            return ()
        augments = data.can_augment and training.augmentation == "none"
        return (*(Augmentation.registered() if augments else ()), *([] if training.ema else [EMA]))

    @property
    def sizes(self) -> dict[Stage, int]:
        """How many trials each stage should end with. A stage may find fewer that are worth training."""
        settings = self.settings
        cut = max(0, len(self.networks) - 1 - settings.screen.leaders) if self.rungs else 0
        methods = len(self.networks) - cut
        others = settings.finalists if self.study.samples else min(settings.finalists, methods - 1)
        forms = 1 + settings.finetune.enabled + bool(self.extras)
        return {
            "screen": cut * settings.seeds,
            "sweep": settings.search.trials if self.study.samples else methods * settings.seeds,
            "rivals": len(self.rivals),
            "extras": (others + 1) * settings.seeds * len(self.extras) if settings.finalists else 0,
            "final": (others + 1) * settings.final_seeds * forms if settings.finalists else 0,
        }

    def calibrators(self, stage: Stage) -> tuple[Part, ...]:
        """The rivals get those of the networks that they will meet."""
        settings, data = self.settings, self.setup.data
        if stage == "rivals":
            stage = "final" if settings.finalists else "sweep"
        suitable = unasked_calibrators(
            "finalists" if stage == "final" else "every trial",
            data.rows("calib"),
            len(data.classes),
            data.sizes,
            has_features=self.setup.anatomy.head is not None,
            has_real_shift=bool(settings.data.get("val_shift")),
        )
        unasked = [name for name in suitable if settings.auto_calibrators and name not in settings.skip_calibrators]
        return tuple(map(self.setup.revised, settings.calibrator_parts(stage, unasked)))
