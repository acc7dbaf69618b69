"""Runs the user's optimiser, scheduler, losses and calibrators briefly, so that their faults show before training."""

import warnings

import torch

from orchestrator.run.plan import Plan
from orchestrator.terminal import say
from trainables.calibrators.base import Calibrator, Predictions
from trainables.calibrators.fitting import feature_width, fit_calibrator
from trainables.data.base import Data
from trainables.errors import InputError
from trainables.learners.training.batches import batch_count
from trainables.learners.training.optimising import OwnSchedule, rehearse
from trainables.losses.base import Batch, Loss
from trainables.networks.base import build_network
from trainables.networks.classifier import examine
from trainables.networks.custom.graph import blaming
from trainables.parts.part import Part
from trainables.parts.plugins import carried, is_carried
from trainables.support.seeding import seeded

_ROWS = 200


def rehearse_own_code(plan: Plan, data: Data) -> None:
    """``data`` is what the networks train on."""
    settings, info = plan.settings, plan.setup.data
    if settings.data.get("afresh"):
        carried("data")
    with seeded("rehearsal"), warnings.catch_warnings(action="ignore"):
        if settings.training.is_users:
            _optimising(plan, data)
        labels = torch.arange(max(_ROWS, 2 * len(info.classes))) % len(info.classes)
        logits = torch.randn(len(labels), len(info.classes)) + torch.nn.functional.one_hot(labels)
        losses = {part.name: part for own in plan.networks.values() for part in own.recipe.losses}
        for part in (part for part in losses.values() if is_carried(Loss.named(part.name))):
            _loss(part, logits, labels)
        noise = Predictions(logits, labels, torch.randn(len(labels), plan.setup.anatomy.features))
        for part in (part for part in settings.calibrator_parts("final") if part.source):
            _calibrator(part, noise)


def _optimising(plan: Plan, data: Data) -> None:
    training = plan.settings.training
    model = build_network(plan.setup.model, data.info)
    examine(model, data.info, data.splits["train"].read(torch.arange(2)))  # makes any lazy layers
    batches = batch_count(data.info.sizes["train"], training)
    if isinstance(schedule := rehearse(model, training, batches), OwnSchedule):
        each = f"batch ({batches:,} of {training.batch_size} an epoch)" if schedule.step_each == "batch" else "epoch"
        say(f"Your scheduler steps after each {each}, for {training.epochs} epochs.")


def _loss(part: Part, logits: torch.Tensor, labels: torch.Tensor) -> None:
    with blaming(f"loss {part.name}", "It gets N x K logits and N labels, and returns one number or N."):
        loss = Loss.named(part.name)(labels.bincount().double() / len(labels), **part.options)
        loss(Batch(logits.clone().requires_grad_(), labels)).mean().backward()


def _calibrator(part: Part, noise: Predictions) -> None:
    kind, (_, classes), width = Calibrator.named(part.name), noise.logits.shape, feature_width(part, noise)
    inputs = (noise.logits, noise.features) if width else (noise.logits,)
    with blaming(f"calibrator {part.name}", "It is fitted on N x K logits and N labels, and returns N x K logits."):
        fitted = fit_calibrator(part, [noise] * len(kind.fitted_on), 0, torch.device("cpu"))
        (stored := kind(classes, width, **part.options).eval()).load_state_dict(fitted.state_dict())
        with torch.no_grad():
            expected, found = fitted(*inputs), stored(*inputs)
    if expected.shape != noise.logits.shape or (expected.min() >= 0 and (expected.sum(1) - 1).abs().max() < 1e-4):
        raise InputError(
            f"The calibrator {part.name} must return N x K logits. Of probabilities, return the logarithm."
        )
    if not torch.allclose(found, expected, atol=1e-4, equal_nan=True):
        raise InputError(
            f"The calibrator {part.name} learns something that its state_dict lacks, so a bundle would lose it. Keep "
            "it in an nn.Parameter or an nn.Buffer that __init__ makes."
        )
