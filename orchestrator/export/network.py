"""What a bundle holds of a trial's network."""

import tempfile
from pathlib import Path

import torch
from torch import Tensor

from orchestrator.export.bundles import files_in
from trainables.learners.setup import Setup
from trainables.learners.trial import Ensemble, Trial
from trainables.networks.base import Network, build_network
from trainables.parts.part import Part
from trainables.shipping.manifest import ARCHITECTURE
from trainables.support.seeding import seeded


def architecture_of(setup: Setup) -> dict[str, bytes]:
    with tempfile.TemporaryDirectory() as scratch, torch.random.fork_rng(devices=[]):
        Network.named(setup.model.name)(**setup.model.options).save_architecture(setup.data, Path(scratch))
        files = files_in(Path(scratch), ARCHITECTURE)
    return files | {f"{ARCHITECTURE}/{name}": content for name, content in setup.architecture.items()}


def whole_network(setup: Setup, spec: Trial | Ensemble, weights: dict[str, Tensor]) -> tuple[Part, dict[str, Tensor]]:
    """The model as the trial scored it. An attribute that the trial did not save is drawn again from its seed."""
    remembered = setup.model.habits.remembered
    model = spec.learner.model.model_copy(
        update={"habits": spec.learner.model.habits.model_copy(update={"remembered": remembered})}
    )
    for number, member in enumerate(spec.trials if remembered else ()):
        with seeded(member.seed, "model"):
            first = build_network(model, setup.data).state_dict()
        place = [str(number)] * isinstance(spec, Ensemble)
        if setup.data.encoded:
            place.insert(len(place) if spec.learner.view == "inputs" else 0, "head")
        weights = {".".join([*place, path]): first[path] for path in remembered if path in first} | weights
    return model, weights
