"""A bundle's members and its calibrator, as one module."""

import math
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path

import torch
from torch import Tensor, nn

from trainables.calibrators.adjustment import Adjustment
from trainables.calibrators.base import Calibrator
from trainables.learners.one_step import load_model
from trainables.networks.classifier import Classifier, Normaliser
from trainables.shipping.manifest import ARCHITECTURE, BACKBONE, INPUTS, Manifest, Member
from trainables.views.features import EndToEnd

State = dict[str, Tensor]


class Members(nn.Module):
    """From stored rows to the members' combined logits, with the classes second."""

    def __init__(self, manifest: Manifest, state: State, folder: Path) -> None:
        """``state`` is as ``joined_state`` gives it, and ``folder`` holds the description of any architecture."""
        super().__init__()
        self._members = manifest.members
        self._combination = manifest.combination
        self.normalise = Normaliser(manifest.inputs, channels_last=False) if manifest.inputs else nn.Identity()
        are_features = manifest.inputs is not None and manifest.inputs.of_backbone.kind == "features"
        self._feature_views = list(manifest.views) or [INPUTS] * are_features
        self.views = nn.ModuleDict()
        for name, stage in manifest.views.items():
            assert manifest.inputs is not None
            self.views[name] = EndToEnd(stage, manifest.inputs, nn.Identity(), folder / BACKBONE)
            self.views[name].load_state_dict(section(state, f"views.{name}"))
        self.classifiers = nn.ModuleList(
            _classifier(manifest, member, section(state, f"members.{number}"), folder)
            for number, member in enumerate(manifest.members)
        )

    def forward(self, rows: Tensor, with_features: bool = False) -> tuple[Tensor, Tensor | None]:
        return self.combined(self.viewed(rows), with_features)

    def viewed(self, rows: Tensor) -> dict[str, Tensor]:
        """The rows in each view, by its name."""
        return {INPUTS: rows} | {name: view(self.normalise(rows)) for name, view in self.views.items()}

    def combined(self, views: Mapping[str, Tensor], with_features: bool = False) -> tuple[Tensor, Tensor | None]:
        """The features are those at a lone member's head. Failing that, they are what the members read, or if that
        is pixels or tokens, those at the first member's head."""
        if len(self._members) == 1 and self._combination == "mean":
            logits, features = self.classifiers[0](views[self._members[0].view], with_features)
        else:
            each = zip(self._members, self.classifiers, strict=True)
            from_heads = with_features and not self._feature_views
            outputs = [classifier(views[member.view], from_heads) for member, classifier in each]
            logits = self._combine([own.float() for own, _ in outputs])
            features = next((own for _, own in outputs if own is not None), None)
        if with_features and features is None and self._feature_views:
            features = torch.cat([views[name].flatten(1) for name in self._feature_views], 1)
        return logits, features

    def watched_layer(self) -> nn.Module | None:
        """Its inputs show how familiar an example is: the first backbone's features, or else those at the first head,
        or else the rows themselves."""
        for member, classifier in zip(self._members, self.classifiers, strict=True):
            if member.view == next(iter(self.views), None):
                return classifier
        for classifier in self.classifiers:
            assert isinstance(classifier, Classifier)
            if classifier.head is not None:
                return classifier.network.get_submodule(classifier.head)
        return self.classifiers[0] if self._feature_views else None

    def state(self) -> State:
        views = {name: view.state_dict() for name, view in self.views.items()}
        return joined_state(views, [own.get_submodule("network").state_dict() for own in self.classifiers])

    def _combine(self, logits: Sequence[Tensor]) -> Tensor:
        weights = [member.weight for member in self._members]
        each = zip((own.log_softmax(1) for own in logits), weights, strict=True)
        if self._combination == "sum":
            return torch.stack([weight * own for own, weight in each]).sum(0)
        return torch.stack([own + math.log(weight / sum(weights)) for own, weight in each]).logsumexp(0)


class CalibratedModel(nn.Module):
    """From stored rows to probabilities, with the classes last. It passes ``torch.export``.

    The rows are N x H x W x C uint8 images, token ids, features, or another model's logits.
    """

    def __init__(self, members: Members, calibrator: Calibrator, adjustment: Adjustment) -> None:
        super().__init__()
        self.members = members
        self.calibrator = calibrator
        self.adjustment = adjustment

    def forward(self, rows: Tensor, features: Tensor | None = None) -> Tensor:
        """``features`` go with another model's logits, if the calibrator reads them."""
        logits, own = self.members(rows, self.calibrator.needs_features)
        logits = logits.movedim(1, -1)
        return self.calibrate(logits.flatten(0, -2), features if own is None else own).reshape(logits.shape)

    def calibrate(self, logits: Tensor, features: Tensor | None) -> Tensor:
        """A class whose logit is ``-inf`` stays impossible."""
        device = next(chain(self.calibrator.parameters(), self.calibrator.buffers()), logits).device
        logits = logits.to(device).float()
        features = None if features is None else features.to(device).float()
        impossible = logits.isneginf()
        lowest = logits.masked_fill(impossible, torch.inf).amin(1, keepdim=True)
        calibrated = self.adjustment(self.calibrator(torch.where(impossible, lowest, logits), features))
        return calibrated.double().masked_fill(impossible, -torch.inf).softmax(1)


def joined_state(views: Mapping[str, State], members: Sequence[State]) -> State:
    """The tensors of ``model.safetensors``."""
    parts = {f"views.{name}": state for name, state in views.items()}
    parts |= {f"members.{number}": state for number, state in enumerate(members)}
    return {f"{prefix}.{name}": tensor for prefix, state in parts.items() for name, tensor in state.items()}


def section(state: State, prefix: str) -> State:
    """Copied, since a model may keep the tensors that it is given, and these may be mapped from a file."""
    start = f"{prefix}."
    return {name.removeprefix(start): tensor.clone() for name, tensor in state.items() if name.startswith(start)}


def _classifier(manifest: Manifest, member: Member, state: State, folder: Path) -> Classifier:
    if manifest.inputs is None:
        return Classifier(nn.Identity(), manifest.scores.module(), None)
    data = manifest.inputs if member.view == INPUTS else manifest.views[member.view].features
    model = load_model(member.model, state, data, folder / ARCHITECTURE)
    if member.channels_last:
        model.to(memory_format=torch.channels_last)
    return Classifier(Normaliser(data, member.channels_last), model, _named(member.head, model), member.mirrored)


def _named(head: str | int | None, model: nn.Module) -> str | None:
    if not isinstance(head, int):
        return head
    linear = [name for name, layer in model.named_modules() if isinstance(layer, nn.Linear)]
    return linear[head] if linear else None
