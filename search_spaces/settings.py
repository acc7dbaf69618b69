"""A sweep's settings, checked once before anything runs, and the parts that they name."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from search_spaces.schema import FIRST_FINAL_SEED, Finetune, Schema
from trainables.augmentations.base import Augmentation
from trainables.calibrators.base import Calibrator
from trainables.contest.objective import Objective, usual_margins
from trainables.criterion.recipe import POST_HOC_COMPONENT
from trainables.data.base import DataSource
from trainables.data.info import DataInfo
from trainables.errors import InputError, unknown
from trainables.learners.base import Learner
from trainables.learners.network import EMA, NetworkLearner, Training
from trainables.losses.base import Loss
from trainables.metrics.names import METRICS
from trainables.networks.base import Network
from trainables.parts.part import Part
from trainables.parts.registry import Method
from trainables.support.cache import digest, file_checksum
from trainables.support.hub import tokenizer_checksum
from trainables.views.backbone import Backbone
from trainables.weighters.base import Weighter

_TRADED_ACCURACY_MARGIN = 0.02


class Settings(Schema):
    backbone: Backbone | None = None

    @classmethod
    def checked(cls, values: Mapping[str, Any]) -> "Settings":
        """Parse, then check every name against the registry. Plug-ins must be loaded first."""
        settings = cls.parse(values)
        tunable = _tunable()
        calibrators = settings.calibrators + settings.final_calibrators + settings.skip_calibrators
        choices = [
            ("learner", settings.learners, [NetworkLearner.name, *Learner.registered()]),
            ("component", settings.components, [*Loss.registered(), POST_HOC_COMPONENT]),
            ("weighter", [settings.weighter, *settings.weighters], list(Weighter.registered())),
            ("calibrator", calibrators, list(Calibrator.registered())),
            ("extra", settings.extras or (), [*Augmentation.registered(), EMA]),
            ("objective", settings.objective, list(METRICS)),
            ("section of options", list(settings.options), list(tunable)),
        ]
        for what, names, known in choices:
            for name in names:
                if name not in known:
                    raise unknown(what, name, known)
        for name, options in settings.options.items():
            Part.of(tunable[name], options)
        if settings.run.executor == "process" and settings.run.workers > 1:
            raise InputError("Several workers need Ray. Drop run.executor=process, or --workers.")
        _check_batches("training", settings.training, settings.run.workers)
        if settings.finetune.enabled:
            _check_batches("finetune", settings.finetune, settings.run.workers)
        if settings.finetune.enabled and not settings.finalists:
            raise InputError("--finetune trains the finalists. Raise --finalists.")
        sections = {"data": settings.data_part, "model": settings.model_part}
        return settings.model_copy(update={key: {"name": p.name, **p.options} for key, p in sections.items()})

    def learner_part(self, name: str) -> Part:
        learner = Learner.named(name)
        return Part.of(learner, self.options.get(name, {}) if _tunable()[name] is learner else {})

    @cached_property
    def data_part(self) -> Part:
        section = dict(self.data)
        for key in ("path", "val_shift"):
            if isinstance(section.get(key), str):
                section[key] = _absolute(section[key])
        shift = section.get("shift") or []
        section["shift"] = [_absolute(str(path)) for path in (shift if isinstance(shift, list) else [shift])]
        if "tokenizer" in DataSource.named(str(section.get("name"))).Options.model_fields:
            tokenizer = Network.named(self.model_part.name)(**self.model_part.options).tokenizer()
            section["tokenizer"] = tokenizer or section.get("tokenizer")
            if backbone := self.backbone:
                section |= {
                    "tokenizer": backbone.name,
                    "tokenizer_revision": backbone.revision,
                    "prefix": backbone.prefix,
                }
            if isinstance(name := section["tokenizer"], str) and Path(name).is_dir():  # its files may change
                section |= {"tokenizer": _absolute(name), "tokenizer_revision": tokenizer_checksum(Path(name))}
        if self.finetune.enabled:  # it would have to be done for every fold
            section["cross_fit_below"] = 0
        return _named_part(DataSource, section, "data")

    @cached_property
    def model_part(self) -> Part:
        section = dict(self.model)
        for key in ("weights", "checkpoint"):  # workers start in other folders
            if isinstance(path := section.get(key), str) and Path(path).expanduser().exists():
                section[key] = _absolute(path)
        part = _named_part(Network, section, "model")
        weights = Network.named(part.name)(**part.options).local_weights()
        return part.model_copy(update={"source": digest([part.source, *_checksums(weights)])}) if weights else part

    @property
    def trains_networks(self) -> bool:
        """Besides the baseline."""
        return not self.learners or NetworkLearner.name in self.learners

    @property
    def training_components(self) -> tuple[str, ...]:
        return tuple(name for name in self.components if name != POST_HOC_COMPONENT)

    @property
    def weighter_names(self) -> tuple[str, ...]:
        return self.weighters or tuple(Weighter.registered())

    @property
    def members(self) -> int:
        """Of an ensemble of one network's seeds."""
        return min(self.max_members or self.final_seeds, self.final_seeds)

    def calibrator_parts(self, stage: str, unasked: Iterable[str] = ()) -> tuple[Part, ...]:
        names = ["none", "temperature", *unasked, *self.calibrators]
        names += [name for name in self.components if name not in self.training_components]
        if stage == "final":
            names += self.final_calibrators
        return tuple(Part.of(Calibrator.named(name), self.options.get(name, {})) for name in dict.fromkeys(names))

    def seeds_of(self, stage: str) -> range:
        if stage == "rivals":  # each is a bag of models, or has nothing random
            return range(1)
        return range(FIRST_FINAL_SEED, FIRST_FINAL_SEED + self.final_seeds) if stage == "final" else range(self.seeds)

    def objective_on(self, data: DataInfo) -> Objective:
        split = self.select_on or ("val_shift" if "val_shift" in data.sizes else "val")
        if split not in data.sizes:
            raise InputError("This data has no val_shift split. Use --select-on val, or give --val-shift PATH.")
        metrics = self.objective or ("nll",)
        is_mixed = split == "val_shift" and self.select_on is None
        asks_for_trade = self.select_on == "val_shift" or metrics not in (("nll",), ("brier",))
        of_accuracy, of_nll = usual_margins(data.sizes["val"])
        usual_margin = max(of_accuracy, _TRADED_ACCURACY_MARGIN) if asks_for_trade else of_accuracy
        clean_margin = of_nll if self.clean_margin == "auto" else self.clean_margin
        return Objective(
            metrics=metrics,
            split=split,
            share=self.shift_weight if is_mixed else 1,
            accuracy_margin=usual_margin if self.accuracy_margin is None else self.accuracy_margin,
            clean_margin=None if asks_for_trade else clean_margin,
        )


M = TypeVar("M", bound=Method)


def _check_batches(name: str, section: Training | Finetune, workers: int) -> None:
    if section.batch_size < 2 * workers:
        raise InputError(
            f"{name}.batch_size is the global batch, and {workers} workers need at least {2 * workers}. "
            "Raise it, or lower --workers."
        )
    if section.micro_batch and section.micro_batch < 4 * workers:
        raise InputError(
            f"{name}.micro_batch is global too, and {workers} workers need at least {4 * workers}. "
            "Raise it, or lower --workers."
        )


def _named_part(kind: type[M], section: Mapping[str, Any], where: str) -> Part:
    options = {key: value for key, value in section.items() if key != "name"}
    return Part.of(kind.named(str(section.get("name"))), options, where)


def _absolute(path: str) -> str:
    return str(Path(path).expanduser().resolve())


def _checksums(weights: Path) -> Iterator[str]:
    if not weights.exists():
        raise InputError(f"The weights {weights} do not exist. Check model.weights.")
    return map(file_checksum, [weights] if weights.is_file() else sorted(filter(Path.is_file, weights.iterdir())))


def _tunable() -> dict[str, type[Method]]:
    """Whose each section of ``options`` is. A learner that shares its name with another method has none."""
    return {**Learner.registered(), **Loss.registered(), **Weighter.registered(), **Calibrator.registered()}
