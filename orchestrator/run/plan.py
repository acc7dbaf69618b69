"""A request that has passed every check that needs neither the folder's lock nor Ray."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from orchestrator.executors.base import Context
from orchestrator.executors.placement import describe_place
from orchestrator.results.warnings import resolution, too_little_data
from orchestrator.run.configure import choose
from orchestrator.run.preflight import check_settings, checked_stage, examined, within_reach
from orchestrator.store.folder import SweepFolder
from orchestrator.store.opening import check_free
from orchestrator.store.records import Stage
from orchestrator.terminal import say
from search_spaces.documents import overlay
from search_spaces.methods import Catalogue, Variant
from search_spaces.request import Request
from search_spaces.settings import Settings
from search_spaces.studies import Study, study_named
from trainables.augmentations.base import Augmentation
from trainables.calibrators.fitting import unasked_calibrators
from trainables.contest.objective import Objective
from trainables.data.base import Data
from trainables.data.cache import load_data
from trainables.data.info import DataInfo
from trainables.learners.setup import Setup
from trainables.learners.trial import EMA
from trainables.metrics.groups import effective_groups
from trainables.parts.part import Part
from trainables.support.wording import counted
from trainables.upgrade import load_plugin
from trainables.views.features import FeatureStage


@dataclass(frozen=True)
class Launch:
    request: Request
    study: Study
    settings: Settings
    variants: Sequence[Variant]
    inputs: Data
    data: Data
    """What trials train on: the inputs or, with a ``stage``, a stand-in for their features until it has run."""
    stage: FeatureStage | None
    setup: Setup
    objective: Objective
    folder: SweepFolder
    branch: int
    """The epochs that screened subsets share, or 0 without screening."""
    settled: dict[str, Any]
    """The settings that Peacock chose, as a layer over the preset."""
    started: float
    deadlines: Mapping[Stage, float] = field(default_factory=dict)
    """Under a time budget, when each stage must stop starting on new methods."""

    @property
    def sizes(self) -> dict[Stage, int]:
        """The trials of each stage, at most: a search or a screen may find fewer that are worth training."""
        settings = self.settings
        methods = min(len(self.variants), settings.screen.leaders + 1) if self.branch else len(self.variants)
        rivals = settings.finalists if self.study.samples else min(settings.finalists, methods - 1)
        forms = 1 + settings.finetune.enabled + bool(self.extras)
        return {
            "screen": len(self.variants) * settings.seeds if self.branch else 0,
            "sweep": settings.search.trials if self.study.samples else methods * settings.seeds,
            "extras": (rivals + 1) * settings.seeds * len(self.extras) if settings.finalists else 0,
            "final": (rivals + 1) * settings.final_seeds * forms if settings.finalists else 0,
        }

    @property
    def extras(self) -> tuple[str, ...]:
        return extras_for(self.settings, self.data.info) if self.study.seeks_best else ()

    def calibrators(self, stage: Stage) -> tuple[Part, ...]:
        unasked = _unasked(self.settings, self.setup, stage)
        return tuple(map(self.setup.revised, self.settings.calibrator_parts(stage, unasked)))

    def changed(self, changes: Mapping[str, Any], *, for_good: bool) -> "Launch":
        """With other settings, on the same data. Those that decide results must be changed ``for_good``."""
        settings = Settings.parse(overlay(self.settings.model_dump(), changes))
        return replace(
            self,
            settings=settings,
            variants=self.study.variants(settings, Catalogue(settings)),
            branch=_branch(self.study, settings),
            settled=overlay(self.settled, changes) if for_good else self.settled,
        )

    def context(self, sweep_id: str) -> Context:
        return Context(
            url=self.folder.store.url,
            sweep_id=sweep_id,
            data=self.settings.data_part,
            fingerprint=self.inputs.info.fingerprint,
            stage=self.stage,
            plugins=self.request.plugins,
            builder=self.request.builder,
            checkpoint_seconds=self.settings.run.checkpoint_seconds,
            loaders=self.settings.run.loaders,
            compiled=self.settings.run.compile,
            needs_gpu=self.settings.run.device == "cuda",
        )


def prepare(request: Request, will_train: bool = True) -> Launch:
    """Check a request from end to end, and say what will run where."""
    started = time.monotonic()
    study = study_named(request.study)
    choice = choose(request)
    for plugin in request.plugins:
        load_plugin(plugin)
    if request.builder:
        request.builder.load()
    settings = Settings.checked(choice.values)
    variants = study.variants(settings, Catalogue(settings))
    branch = _branch(study, settings)
    folder = choice.folder
    check_free(folder, request.plugins)

    trials = settings.search.trials if study.samples else len(variants) * settings.seeds
    trainings = counted(trials, "screened training" if branch else "training")
    demo = " (a demo, not evidence)" if settings.data_part.name == "digits" else ""
    work = f"{study.name} on {settings.preset}{demo}: {trainings}" if will_train else f"Checking {settings.preset}"
    say(f"{work} on {describe_place(settings.run)}, in {folder}")
    if branch and len(variants) <= settings.screen.leaders + 1:
        say("Note: every subset can be a leader, so screening saves nothing. Lower screen.leaders, or drop --screen.")

    inputs = load_data(settings.data_part)
    inputs = replace(inputs, info=inputs.info.model_copy(update={"notes": (*choice.notes, *inputs.info.notes)}))
    stage = checked_stage(settings, inputs)
    data = stage.stand_in(inputs) if stage else inputs
    _describe(data)
    setup = examined(settings.model_part, data)
    settings = within_reach(settings, setup)
    variants = study.variants(settings, Catalogue(settings))
    check_settings(variants, settings, setup)
    objective = settings.objective_on(data.info)
    return Launch(
        request,
        study,
        settings,
        variants,
        inputs,
        data,
        stage,
        setup,
        objective,
        folder,
        branch,
        choice.settled,
        started,
    )


def _branch(study: Study, settings: Settings) -> int:
    return settings.screen.branch(settings.training.epochs) if study.can_screen and settings.screen.enabled else 0


def _describe(data: Data) -> None:
    sources = effective_groups(data.sources("val"))
    lines = [f"{data.info} {resolution(sources)}.", *(f"Note: {note}" for note in data.info.notes)]
    if warning := too_little_data(sources):
        lines.append(f"Warning: {warning}")
    say("\n".join(lines))


def extras_for(settings: Settings, data: DataInfo) -> tuple[str, ...]:
    """Each is tried on the finalists and the baseline. A linear head has one optimum, so averaging adds nothing."""
    if settings.extras is not None:
        return settings.extras
    if data.encoded:
        return ()
    augments = data.can_augment and settings.training.augmentation == "none"
    return (*(Augmentation.registered() if augments else ()), *([] if settings.training.ema else [EMA]))


def _unasked(settings: Settings, setup: Setup, stage: Stage) -> list[str]:
    data = setup.data
    names = unasked_calibrators(
        "finalists" if stage == "final" else "every trial",
        data.rows("calib"),
        len(data.classes),
        data.sizes,
        has_features=setup.anatomy.head is not None,
        has_real_shift=bool(settings.data.get("val_shift")),
    )
    return [name for name in names if settings.auto_calibrators and name not in settings.skip_calibrators]
