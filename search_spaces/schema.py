"""Every setting of a sweep, with its default and its flag. It needs no PyTorch, so that ``--help`` answers at once."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from search_spaces.presets import DEFAULT_PRESET, preset_names
from trainables.contest.objective import Objective
from trainables.criterion.recipe import COMPONENTS, POST_HOC_COMPONENT
from trainables.errors import InputError
from trainables.learners.network import Training
from trainables.parts.options import Strict

FIRST_FINAL_SEED = 1000
"""The final stage's seeds start here, beyond any that the sweep stage can use."""
_NLL_PER_ACCURACY = 5
"""About how many percent of NLL go with a point of accuracy."""


@dataclass(frozen=True)
class Flag:
    """Gives the setting that it annotates a flag of ``peacock sweep``, and a keyword of ``peacock.sweep``."""

    help: str
    """``{default}`` stands for the setting's default."""
    metavar: str = "N"
    setting: str = ""
    """On a section whose settings are declared elsewhere, the one that is meant. In ``FLAGS``, its dotted name."""
    keyword: str = ""
    """Unless set, the setting's own name, or that of the section which it enables."""
    kind: type = str
    """``list`` for a flag that can be repeated. A setting that is a number or a switch says so itself."""

    @property
    def name(self) -> str:
        return f"--{self.keyword.replace('_', '-')}"


def split_names(value: Any) -> Any:
    names = value.split(",") if isinstance(value, str) else value
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        return names
    return tuple(dict.fromkeys(name.strip().lower() for name in names if name.strip()))


Names = Annotated[tuple[str, ...], BeforeValidator(split_names)]


class Search(Strict):
    trials: Annotated[PositiveInt, Flag("for search: distinct trainings in all (default: {default})")] = 40
    minutes: PositiveFloat | None = None
    optimizer: bool = False
    ranges: dict[str, dict[str, Any]] = Field(default_factory=dict)
    prune: Annotated[bool, Flag("for search: stop weak trials early (ASHA)")] = False
    grace_epochs: PositiveInt = 5
    reduction_factor: int = Field(3, ge=2)
    seed: NonNegativeInt = 0


class Screen(Strict):
    enabled: Annotated[bool, Flag("for components: train only the likely leaders in full")] = False
    trunk: float = Field(0.25, gt=0, lt=1)
    """The share of the epochs that every subset trains before the first cut."""
    leaders: PositiveInt = 7
    slack: float = Field(0.02, ge=0, le=1)

    def lenient(self, objective: Objective) -> Objective:
        """For choosing finalists: one seed misses a narrow margin by chance, and an extra can win a loss back."""
        clean = None if objective.clean_margin is None else objective.clean_margin + _NLL_PER_ACCURACY * self.slack
        return objective.model_copy(
            update={"accuracy_margin": objective.accuracy_margin + self.slack, "clean_margin": clean}
        )

    def rungs(self, epochs: int) -> dict[int, int]:
        """After each of these epochs, how many subsets go on besides the baseline."""
        if epochs < 2:
            raise InputError("--screen needs at least 2 epochs: one before the cut, and one after. Raise --epochs.")
        first = min(max(1, round(self.trunk * epochs)), epochs - 1)
        return {first: 2 * self.leaders + 1, 2 * first: self.leaders} if 2 * first < epochs else {first: self.leaders}


class Tune(Strict):
    """Parts of ``training`` that are settled once, for cross-entropy, and that every method then shares."""

    weight_decays: tuple[NonNegativeFloat, ...] = ()
    batches: PositiveInt | None = None
    """About how many an epoch should have."""


class Finetune(Strict):
    enabled: Annotated[bool, Flag("also train the finalists and the baseline with their backbone")] = False
    epochs: PositiveInt = 3
    batch_size: int = Field(32, ge=2)
    micro_batch: int | None = Field(None, ge=4)
    lr: PositiveFloat = 1e-5

    def after(self, head: Training) -> Training:
        kept = head.model_dump(include={"flip", "crop_padding", "precision"})
        own = self.model_dump(exclude={"enabled"})
        return Training(optimizer="adamw", weight_decay=0.01, clip_norm=1, mirror=False, **own, **kept)


class Run(Strict):
    """Where and how fast trials run. None of it is part of a trial's key."""

    executor: Literal["auto", "ray", "process"] = "auto"
    workers: Annotated[PositiveInt, Flag("data-parallel workers for each trial (default: {default})")] = 1
    device: Literal["auto", "cpu", "cuda"] = "auto"
    cpus: PositiveInt = 1
    loaders: NonNegativeInt = 2
    compile: bool = False
    pack: bool = True
    trials_per_gpu: int | None = Field(None, ge=1, le=100)
    max_concurrent: PositiveInt | None = None
    retries: NonNegativeInt = 2
    checkpoint_seconds: NonNegativeFloat | None = None
    keep_weights_mb: NonNegativeFloat = 500


class Schema(Strict):
    """``Settings`` adds the checks and the meanings that need the registered methods."""

    preset: Annotated[str, Flag(f"{', '.join(preset_names())} (default: $PEACOCK_PRESET or {DEFAULT_PRESET})", "NAME")]
    data: Annotated[
        dict[str, Any],
        Flag(
            "image folders, a CSV, Excel or Parquet table, or an .npz file; alone, it picks the preset",
            "PATH",
            setting="path",
            keyword="data",
        ),
        Flag("shifted test data; repeatable", "PATH", setting="shift", kind=list),
        Flag("labelled data of another site, to calibrate and choose with", "PATH", setting="val_shift"),
    ]
    model: dict[str, Any]
    backbone: Any = None
    training: Annotated[Training, Flag("epochs for each trial", setting="epochs", kind=int)] = Training()
    tune: Tune = Tune()
    finetune: Finetune = Finetune()
    minutes: Annotated[
        PositiveFloat | None, Flag("plan what fits this time; for search, propose nothing new after it")
    ] = None
    positive: Annotated[
        str | None,
        BeforeValidator(lambda name: name if name is None else str(name)),
        Flag("of two classes, the one to detect (default: one such as yes or 1, or else a rare one)", "CLASS"),
    ] = None
    learners: Annotated[
        Names,
        Flag(
            "of network (the study's networks), linear, kernel, words, boosting, forest, embedded, columns and any "
            "plug-ins (default: on your own data, all that suit it); cross-entropy always enters",
            "A,B",
        ),
    ] = ()
    components: Annotated[Names, Flag("the components to combine (default: all seven)", "A,B,C")] = Field(
        COMPONENTS, min_length=1
    )
    methods: Annotated[Names, Flag("for baselines, such as ce,peacock,fl+mdca (default: all)", "A,B,C")] = ()
    weighter: str = "attention"
    weighters: Names = ()
    calibrators: Annotated[Names, Flag("also fit these on every trial, such as dirichlet,vector", "A,B")] = ()
    auto_calibrators: bool = True
    skip_calibrators: Names = ()
    options: dict[str, dict[str, Any]] = Field(default_factory=dict)
    seeds: Annotated[int, Flag("seeds for each method (default: {default})")] = Field(1, ge=1, le=FIRST_FINAL_SEED)
    finalists: Annotated[
        NonNegativeInt, Flag("methods to train again on fresh seeds (default: {default}; 0 skips that)")
    ] = 3
    final_seeds: PositiveInt = 3
    final_calibrators: Names = (POST_HOC_COMPONENT,)
    extras: Names | None = None
    max_members: Annotated[PositiveInt | None, Flag("the most models in an ensemble (1 forbids ensembles)")] = None
    objective: Annotated[Names, Flag("what to rank by (default: nll); ece,accuracy gives a front", "NAME")] = ()
    select_on: Annotated[
        Literal["val", "val_shift"] | None, Flag("val or val_shift alone (default: both)", "SPLIT")
    ] = None
    shift_weight: float = Field(0.5, ge=0, le=1)
    accuracy_margin: float | None = Field(None, ge=0, le=1)
    clean_margin: NonNegativeFloat | Literal["auto"] | None = "auto"
    search: Search = Search()
    screen: Screen = Screen()
    run: Run = Run()


def _flags(section: type[Strict], within: tuple[str, ...] = ()) -> Iterator[Flag]:
    for name, field in section.model_fields.items():
        for flag in (mark for mark in field.metadata if isinstance(mark, Flag)):
            yield replace(
                flag,
                help=flag.help.format(default=field.default),
                setting=".".join(filter(None, [*within, name, flag.setting])),
                keyword=flag.keyword or flag.setting or (within[-1] if name == "enabled" else name),
                kind=_number_or_switch(field.annotation) or flag.kind,
            )
        if isinstance(field.default, Strict):
            yield from _flags(type(field.default), (*within, name))


def _number_or_switch(annotation: Any) -> type | None:
    if annotation in (int, float, bool):
        return annotation
    return next(filter(None, map(_number_or_switch, get_args(annotation))), None)


FLAGS = {flag.keyword: flag for flag in _flags(Schema)}
