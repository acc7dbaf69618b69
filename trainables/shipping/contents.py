"""A bundle in memory: what the reader returns, each step changes, and the writer takes."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor

from trainables.calibrators.base import Calibrator
from trainables.errors import InputError
from trainables.networks.output_layer import intercept
from trainables.parts.plugins import Plugin
from trainables.shipping.evidence.drift import TRAITS, Measures, Profile
from trainables.shipping.evidence.familiarity import Familiarity
from trainables.shipping.evidence.guarantees import Guarantees
from trainables.shipping.evidence.seen import Seen
from trainables.shipping.evidence.traits import Traits
from trainables.shipping.inputs import Preprocessing
from trainables.shipping.manifest import Manifest
from trainables.shipping.model import CalibratedModel, Members

BATCH_SIZE = 64
"""Of the rows that a bundle reads at once, unless the user says."""


class Watched(list[Tensor]):
    """What has entered the watched layer."""

    def features(self, rows: int) -> Tensor:
        """A row for each input, even if the network takes its inputs one at a time."""
        return torch.cat([own.reshape(-1, own.shape[-1]) for own in self]).reshape(rows, -1)


@dataclass(frozen=True)
class Contents:
    """It predicts without the last four, which ``certifying.py`` adds."""

    manifest: Manifest
    members: Members
    calibrator: Calibrator
    preprocess: Preprocessing | None = None
    """``None`` if the inputs are another model's scores."""
    descriptions: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    """The files under ``tokenizer/`` and ``architecture/``."""
    plugins: Sequence[Plugin] = ()
    """The writer keeps those that define a member or the calibrator."""
    device: torch.device | str = "cpu"
    guarantees: Guarantees | None = None
    familiarity: Familiarity | None = None
    profile: Profile | None = None
    seen: Seen | None = None

    @cached_property
    def module(self) -> CalibratedModel:
        return CalibratedModel(self.members, self.calibrator, self.manifest.adjustment).eval()

    @cached_property
    def traits(self) -> Traits | None:
        inputs = self.manifest.inputs
        return Traits(inputs, self.preprocess.encoding) if inputs and self.preprocess and not inputs.pixels else None

    def stating(self, **fields: Any) -> Self:
        """With those fields of its manifest changed."""
        return replace(self, manifest=self.manifest.model_copy(update=fields))

    def batches(self, inputs: Any, batch_size: int = BATCH_SIZE) -> Iterator[Tensor]:
        """The stored rows for a user's inputs."""
        assert self.preprocess is not None
        return (rows.to(self.device) for rows in self.preprocess.batches(inputs, batch_size))

    @contextmanager
    def watching(self) -> Iterator[Watched]:
        """For running the members: in full precision, and collecting the features that familiarity is measured on."""
        watched = Watched()
        with ExitStack() as stack:
            if torch.device(self.device).type == "cuda":
                stack.enter_context(torch.backends.cudnn.flags(enabled=True, allow_tf32=False))
            if (layer := self.module.members.watched_layer()) is not None:
                stack.enter_context(intercept(layer, lambda rows: watched.append(rows.cpu())))
            yield watched

    def measures(self, rows: Tensor, watched: Watched) -> Measures:
        """Of a batch that the members have just read."""
        traits = {TRAITS: self.traits(rows)} if self.traits else {}
        return traits | (self.familiarity.measures(watched.features(len(rows))) if self.familiarity else {})


def check_finite(outputs: Tensor) -> Tensor:
    if not outputs.isfinite().all():
        raise InputError("The network overflows on these inputs. Check that they are on its training scale.")
    return outputs
