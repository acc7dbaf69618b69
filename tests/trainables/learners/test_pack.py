"""A trial in a pack ends as it does alone."""

from dataclasses import replace
from itertools import combinations

import pytest
import torch

from trainables import AdaTS, DataInfo, Network, Split
from trainables.calibrators import fitting
from trainables.criterion.composition import compose
from trainables.criterion.recipe import PEACOCK, TRAINING_COMPONENTS
from trainables.data.base import Data
from trainables.errors import Diverged
from trainables.learners.network import NetworkLearner, Training
from trainables.learners.training.pack import Pack, pack_kind
from trainables.parts.part import Part

CPU = torch.device("cpu")
MLP = ("head", {"widths": [6], "dropout": 0.2})
SUBSETS = [names for size in range(7) for names in combinations(TRAINING_COMPONENTS, size)]


@pytest.fixture(autouse=True)
def _in_double_precision():
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


def problem(classes=3, folds=0, shape=(5,)):
    random = torch.Generator().manual_seed(0)
    labels = torch.arange(61) % classes
    rows = torch.randn(61, *shape, generator=random) + labels.view(-1, *[1] * len(shape))
    places = {"train": (0, 23), "calib": (23, 40), "val": (40, 52), "test": (52, 61)}
    places |= {"calib": (0, 11), "val": (11, 23)} if folds else {}
    splits = {name: Split(rows[a:b], labels[a:b], torch.arange(a, b)) for name, (a, b) in places.items()}
    sizes = {name: len(split) for name, split in splits.items()}
    counts = tuple(labels.bincount().tolist())
    names = tuple(map(str, range(classes)))
    info = DataInfo(fingerprint="", kind="features", classes=names, class_counts=counts, shape=shape, sizes=sizes)
    return Data(info.model_copy(update={"folds": folds}), splits)


def learner(components=(), model=MLP, weighter="attention", options=None, **training):
    return NetworkLearner(
        model=Part.of(Network.named(model[0]), model[1]),
        training=Training(**{"epochs": 3, "batch_size": 9, "optimizer": "adam", "lr": 0.05} | training),
        recipe=compose(components, weighter, {"attention": {"lr": 0.01}, "acls": {"margin": 0.5}} | (options or {})),
    )


def trained(learners, data, seeds=(0,)):
    pack = Pack(learners, seeds, data, CPU)
    for _ in range(learners[0].epochs):
        pack.run_epoch()
    return pack


def outcome(trainer):
    return {
        "weights": [model.state_dict() for model in trainer.models],
        "history": [{**row, "seconds": 0} for row in trainer.history],
        "predictions": [trainer.predict(name).logits for name in ("calib", "test")],
    }


def assert_as_alone(learners, data, seeds=(0,)):
    kinds = {pack_kind(own, data.info) for own in learners}
    assert None not in kinds
    for kind in kinds:
        members = [own for own in learners if pack_kind(own, data.info) == kind]
        pack = trained(members, data, seeds)
        for member in members:
            for seed in seeds:
                alone = member.start(data, seed, CPU)
                while not alone.finished:
                    alone.run_epoch()
                packed = pack.trainer(member, seed)
                assert list(packed.history[0]) == list(alone.history[0])
                torch.testing.assert_close(outcome(packed), outcome(alone), rtol=1e-7, atol=1e-8)


@pytest.mark.slow
def test_every_subset_under_the_learned_weighter():
    assert_as_alone([learner(names) for names in SUBSETS], problem(classes=9))


@pytest.mark.slow
@pytest.mark.parametrize("weighter", ["equal", "linear", "attention"])
def test_seeds_and_folds_of_unequal_sizes(weighter):
    learners = [learner(names, weighter=weighter) for names in (["rankmixup"], TRAINING_COMPONENTS)]
    assert_as_alone(learners, problem(classes=2, folds=3), seeds=(0, 7))


def test_on_halves():
    learners = [learner(names).on_halves() for names in (["rankmixup"], TRAINING_COMPONENTS)]
    assert_as_alone(learners, problem(folds=3), seeds=(0, 1))


def test_other_losses_and_options_side_by_side():
    recipes = [(name, {}) for name in ("flsd", "ls", "brier", "dca", "mdca")]
    recipes += [("maxent", {"form": "joint"}), ("maxent", {"scale": 3}), ("cpc", {"exclusion": 10}), ("cpc", {})]
    recipes += [("adafocal", {"gamma_start": -1, "bins": 4, "include_lowest": False}), ("focal", {"gamma": 3})]
    assert_as_alone([learner([name], options={name: own}) for name, own in recipes], problem(classes=9))


@pytest.mark.parametrize("optimizer", ["sgd", "adam", "adamw"])
def test_each_has_its_own_weight_decay_and_is_clipped_by_its_own_norm(optimizer):
    learners = [learner(optimizer=optimizer, weight_decay=decay, clip_norm=0.3) for decay in (0, 0.01, 0.3)]
    assert_as_alone(learners, problem())


@pytest.mark.parametrize("model", [("head", {}), ("mlp", {"widths": [4, 3]})])
def test_other_networks_with_averaged_weights(model):
    assert_as_alone([learner(PEACOCK, model, ema=ema) for ema in (False, True)], problem(), seeds=(1, 2))


def test_a_convolutional_network_on_augmented_images():
    data = problem(shape=(4, 4, 2))
    splits = {name: replace(split, inputs=(40 * split.inputs + 99).byte()) for name, split in data.splits.items()}
    images = Data(data.info.model_copy(update={"kind": "images", "mean": (0.5,) * 2, "std": (0.2,) * 2}), splits)
    training = {"flip": True, "crop_padding": 1, "optimizer": "sgd", "clip_norm": 1}
    learners = [learner(names, ("small-cnn", {"widths": [3, 2]}), **training) for names in (PEACOCK, ["rankmixup"])]
    assert_as_alone(learners, images, seeds=(0, 1))


def test_one_that_diverges_fails_alone():
    wild = learner(["acls"], options={"acls": {"scale": 1e300, "margin": 0}}, optimizer="sgd")
    calm = learner(["acls", "cpc"], optimizer="sgd")
    together, apart = (trained(learners, problem()) for learners in ([calm, wild], [calm]))
    torch.testing.assert_close(outcome(together.trainer(calm, 0)), outcome(apart.trainer(calm, 0)))
    with pytest.raises(Diverged, match="in epoch 1"):
        together.trainer(wild, 0)


@pytest.mark.parametrize(
    "alone",
    [
        learner(["mmce"]),
        learner(PEACOCK, weighter="gradnorm"),
        learner(["rankmixup"], options={"rankmixup": {"mode": "full"}}),
        learner(keep="best_accuracy"),
        learner(micro_batch=4),
        learner(model=("cifar-resnet", {})),
        learner().finetuned(Training()),
    ],
)
def test_what_cannot_be_batched_has_no_kind(alone):
    assert pack_kind(alone, problem().info) is None


@pytest.mark.parametrize("warm_start", [False, True])
def test_adats_is_fitted_as_it_is_alone(warm_start, monkeypatch):
    monkeypatch.setattr(fitting, "_PACK_BYTES", 3000)  # two packs, the second of one
    options = {"widths": [4], "temperature_widths": [3], "latent": 2, "epochs": 4, "batch_size": 8, "lr": 0.02}
    part = Part.of(AdaTS, options | {"warm_start": warm_start})
    learners = [learner(names) for names in ((), ["cpc"], ["adafocal"])]
    pack = trained(learners, problem())
    evidence = [pack.trainer(own, 0).predict("calib", with_features=True) for own in learners]
    for own, together in zip(evidence, fitting.fit_together(part, evidence, 5, CPU), strict=True):
        alone = fitting.fit_calibrator(part, [own], 5, CPU)
        torch.testing.assert_close(together.state_dict(), alone.state_dict(), rtol=1e-7, atol=1e-8)
