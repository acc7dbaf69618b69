"""Examines the network before any training: what it returns, what it needs in order to ship, and what it rules out."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import torch

from orchestrator.output.streams import say
from search_spaces.settings import Settings
from trainables.data.base import Data
from trainables.data.info import DataInfo
from trainables.errors import InputError
from trainables.models.anatomy import examine
from trainables.models.base import Network
from trainables.models.function import FromFunction
from trainables.models.probing import Probe
from trainables.models.tracing import line_of
from trainables.parts.part import Habits, Part
from trainables.parts.registry import Method
from trainables.support.hashing import digest
from trainables.support.wording import listed
from trainables.training.setup import Setup


def examined(part: Part, data: Data) -> Setup:
    info = data.info
    family = Network.named(part.name)(**part.options)
    if info.kind not in family.reads:
        raise InputError(f"The model '{part.name}' cannot read {info.kind}. Drop --preset, or set model.name.")
    model = family.build(info)
    train = data.splits["train"]
    with _reading(part, info):
        anatomy = examine(model, info, train.read(torch.arange(2)))
    if anatomy.output_shape != (expected := (len(info.classes), *train.labels.shape[1:])):
        raise InputError(
            f"The model '{part.name}' returns logits of shape {anatomy.output_shape}, not {expected}. Choose another."
        )
    setup = Setup(info, _with_fingerprint(part, family.fingerprint(info)), anatomy)
    if not family.is_users:
        return setup
    with torch.compiler.set_stance("force_eager"):  # or one that its author compiled is compiled for every probe
        return _probed(setup, family, data)


def within_reach(settings: Settings, setup: Setup) -> Settings:
    """Without the methods that need a head, if the network has none and only a default asked for them."""
    if setup.anatomy.head is not None:
        return settings
    unasked = {key: getattr(settings, key) for key in ("components", "final_calibrators")}
    unasked = {key: names for key, names in unasked.items() if key not in settings.model_fields_set}
    lost = {name for names in unasked.values() for name in names if Method.named(name).reads_head(setup.data.kind)}
    if lost:
        say(
            f"Note: no nn.Linear makes this network's output for a whole batch, which rules out {listed(sorted(lost))}."
        )
    kept = {key: tuple(name for name in names if name not in lost) for key, names in unasked.items()}
    return settings.model_copy(update=kept)


def _probed(setup: Setup, family: Network, data: Data) -> Setup:
    info, anatomy = setup.data, setup.anatomy
    with _reading(setup.model, info):
        probe = Probe.of(partial(family.build, info), data)
        if anatomy.head is not None and not probe.has_row_features(anatomy.head):
            anatomy = replace(anatomy, head=None, features=0, has_early_head=False)
    _describe(probe.habits)
    part = setup.model.model_copy(update={"habits": probe.habits})
    if not isinstance(family, FromFunction):
        return Setup(info, part, anatomy)
    files, obstacle = family.packed(info, probe, anatomy.head)
    if obstacle:
        say(f"Note: the bundle will hold this network's code, and load only with trust_plugins=True. {obstacle}")
    if part.source is None:
        part = _with_fingerprint(part, family.code_fingerprint(info, probe, files))
    return Setup(info, part, anatomy, files)


def _with_fingerprint(part: Part, fingerprint: str | None) -> Part:
    return part.model_copy(update={"source": digest([part.source, fingerprint])}) if fingerprint else part


@contextmanager
def _reading(part: Part, info: DataInfo) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (RuntimeError, ValueError, TypeError, AssertionError, LookupError, AttributeError, NameError) as error:
        raise InputError(
            f"The model '{part.name}' cannot read inputs of shape {info.shape}{line_of(error)}: {error}"
        ) from None


def _describe(habits: Habits) -> None:
    if habits.noisy:
        say("Note: the network draws random numbers in eval mode. Its predictions use their means, without dropout.")
    if habits.mixes_rows:
        say(
            "Note: the network lets the rows of a batch affect each other, so each row is scored and predicted "
            "alone, which is slower. If you did not mean that, look for a missing batch_first=True or dim=."
        )
