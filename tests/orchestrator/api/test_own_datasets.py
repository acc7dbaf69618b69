import os
import random
import signal
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from cachetools import cached
from PIL import Image
from torch import nn, optim
from torch.utils.data import Dataset, Subset, TensorDataset
from torchvision import transforms as T
from torchvision.datasets import ImageFolder

import peacock
from orchestrator.api.sweeping import request_for
from orchestrator.forking import fork
from orchestrator.run import prepare
from orchestrator.run.configure import configure
from tests.helpers.commands import assert_same_bytes, results, scored_probabilities
from trainables.data.cache import load_data
from trainables.learners.network import Training
from trainables.learners.training.batches import epoch_steps
from trainables.networks.classifier import Normaliser

PLAIN = T.Compose([T.ToTensor(), T.Normalize([0.4, 0.5, 0.6], [0.2, 0.25, 0.3])])
CROPPED = T.Compose([T.RandomCrop(8, padding=2), PLAIN])
Y = np.arange(60) % 3
X = np.random.default_rng(0).normal(size=(60, 4)).astype(np.float32)


def network(info):
    return nn.Sequential(nn.Flatten(), nn.Dropout(0.1), nn.Linear(int(np.prod(info.shape)), len(info.classes)))


@pytest.fixture(autouse=True)
def _folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pixels = np.random.default_rng(0)
    for split in ("train", "val"):
        for number, label in enumerate(Y):
            (folder := Path(split, ["ant", "bee", "cat"][label])).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels.integers(256, size=(8, 8, 3), dtype=np.uint8)).save(folder / f"{number}.png")


def folders(train=CROPPED, val=PLAIN):
    return {"train": ImageFolder("train", train), "val": ImageFolder("val", val)}


def loaded(data, **keywords):
    keywords = {"data": data, "model": network, "set": (), "config": None, "out": None, "dry_run": False} | keywords
    return load_data(configure(request_for("baselines", keywords, Path("cache").absolute())).settings.data_part)


def epoch(data, number, seed=0, loaders=0, **training):
    steps = epoch_steps(data, Training(batch_size=8, **training), seed, number, torch.device("cpu"), loaders, True)
    return torch.cat([step.inputs for step in steps])


def as_given(data, split):
    return Normaliser(data.info)(data.splits[split].read(torch.arange(len(data.splits[split]))))


def nearest(rows, dataset):
    given = torch.stack([item[0] for item in dataset])
    return (rows.flatten(1)[:, None] - given.flatten(1)).abs().amax(2).amin(1).max()


class Noisy(Dataset):
    classes = ("zebra", "ant", "moth")

    def __init__(self, source):
        self.source, self.own = source, np.random.default_rng()

    def __len__(self):
        return len(Y)

    def __getitem__(self, index):
        return X[index] + 1e-2 * self.source(self), Y[index]


SOURCES = {
    "torch": lambda _: torch.rand(1).item(),
    "numpy": lambda _: np.random.rand(),
    "python": lambda _: random.random(),
    "its own generator": lambda dataset: dataset.own.random(),
    "a new generator": lambda _: np.random.default_rng().random(),
}


@pytest.mark.parametrize("source", SOURCES)
def test_a_draw_depends_on_the_seed_and_the_epoch_alone(source):
    def made():
        return loaded({"train": Noisy(SOURCES[source]), "val": (X + 1, Y)})

    state = torch.get_rng_state(), random.getstate()
    data = made()
    first = epoch(data, 0)
    assert torch.equal(state[0], torch.get_rng_state()) and state[1] == random.getstate()
    SOURCES[source](Noisy(None))
    again = made()
    assert again.info.fingerprint == data.info.fingerprint and data.info.classes == Noisy.classes
    assert torch.equal(epoch(again, 0), first) and torch.cdist(first, torch.tensor(X)).amin(0).max() < 0.03
    for other in (epoch(again, 1), epoch(again, 0, seed=1)):
        assert not torch.isin(other[:, 0], first[:, 0]).any()


def test_each_input_keeps_its_label_when_the_validation_data_is_carved_out():
    with pytest.warns(UserWarning, match="validation data is taken from the training Dataset"):
        data = loaded(Noisy(SOURCES["torch"]))
    step = next(epoch_steps(data, Training(), 0, 0, torch.device("cpu"), 0, True))
    rows = torch.cdist(step.inputs, torch.tensor(X)).argmin(1)
    assert step.labels.tolist() == Y[rows].tolist() and len(rows) == 36
    assert set(rows.tolist()).isdisjoint(data.splits["test"].items.tolist())


@pytest.mark.slow
def test_normalised_images_reach_the_network_as_they_are_and_get_shifts():
    data = loaded(folders(), shift={"far": ImageFolder("train", PLAIN)})
    assert data.info.kind == "images" and {"val_shift", "shift/far"} < set(data.splits)
    assert [data.info.sizes[name] for name in ("train", "calib", "val", "test")] == [60, 15, 15, 30]
    for split in ("calib", "val", "test"):
        assert nearest(as_given(data, split), folders()["val"]) < 1e-5
    assert nearest(as_given(data, "shift/far"), ImageFolder("train", PLAIN)) < 1e-5
    assert torch.equal(epoch(data, 0), epoch(data, 0, loaders=2)) and epoch(data, 0).shape == (60, 3, 8, 8)
    assert epoch(data, 0, augmentation="augmix").dtype == torch.uint8
    other = loaded(folders(T.Compose([T.RandomCrop(8, padding=1), PLAIN])), shift={"far": ImageFolder("train", PLAIN)})
    assert other.info.fingerprint != data.info.fingerprint


@pytest.mark.parametrize("plain", [T.ToTensor(), lambda image: T.ToTensor()(image) * 2 - 1], ids=["0 to 1", "by hand"])
def test_other_scales_are_kept_too(plain):
    data = loaded(Subset(ImageFolder("val", plain), range(1, 60)))
    assert data.info.classes == ("ant", "bee", "cat") and "val_shift" in data.splits
    assert nearest(as_given(data, "test"), ImageFolder("val", plain)) < 1e-5


def test_a_signal_is_no_image():
    signals = TensorDataset(torch.randn(60, 1, 8, 8), torch.tensor(Y))
    assert nearest(as_given(loaded(signals), "test"), signals) == 0


@pytest.mark.slow
def test_training_images_may_be_smaller_or_pillows():
    assert epoch(loaded(folders(T.Compose([T.RandomCrop(6), PLAIN]))), 0).shape == (60, 3, 6, 6)
    data = loaded(folders(T.RandomCrop(8, padding=2), None))
    assert epoch(data, 0).shape == (60, 8, 8, 3) and epoch(data, 0).sum() != epoch(data, 1).sum()


def test_frames_and_texts_come_by_split_too():
    frame = pd.DataFrame(X, columns=list("abcd")).assign(label=Y)
    texts = [f"word{label} and number {number}" for number, label in enumerate(Y)]
    for train, test in [(frame[:45], frame[45:]), ((texts[:45], Y[:45]), (texts[45:], Y[45:]))]:
        assert loaded({"Train": train, "test": test}, shift=[test]).targets("test").tolist() == Y[45:].tolist()


@pytest.mark.slow
def test_a_random_transform_and_shared_files_on_held_out_data_are_named():
    with pytest.warns(UserWarning, match=r"val Dataset has a random transform \(RandomCrop\)"):
        first, second = (loaded(folders(val=CROPPED)).info.fingerprint for _ in range(2))
    assert first == second
    with pytest.warns(UserWarning, match="60 files of the val Dataset are in the training Dataset too"):
        loaded({"train": ImageFolder("train", CROPPED), "val": ImageFolder("train", PLAIN)})


@pytest.mark.parametrize(
    "data, message",
    [
        (lambda: {"val": (X, Y)}, 'no "train" split'),
        (lambda: {"train": (X, Y), "tset": (X, Y)}, "Did you mean 'test'"),
        (lambda: folders(val=None), "differ in their type, shape or columns"),
        (lambda: {"train": Noisy(lambda _: time.time_ns() % 997), "val": (X, Y)}, "under the same seed"),
    ],
)
def test_refused(data, message):
    with pytest.raises(peacock.InputError, match=message):
        loaded(data())


class Fatal(ImageFolder):
    """A loader's worker notes each item, and kills its sweep in the third epoch if it is told to."""

    def __getitem__(self, index):
        if torch.utils.data.get_worker_info():
            with Path("reads").open("a") as reads:
                reads.write(".")
            if Path("kill").exists() and Path("reads").stat().st_size == 2 * 60 + 30:
                os.kill(os.getppid(), signal.SIGKILL)
        return super().__getitem__(index)


def test_killed_and_resumed_it_gives_the_same_results(sweep_here, monkeypatch):
    monkeypatch.setattr(prepare, "examined", cached({}, key=lambda *_: None)(prepare.examined))  # it traces

    def sweep(out):
        return sweep_here(
            data=folders() | {"train": Fatal("train", CROPPED)},
            model=network,
            optimizer=lambda parameters: optim.RMSprop(parameters, momentum=0.9),
            scheduler=lambda optimizer, steps: optim.lr_scheduler.OneCycleLR(optimizer, 1e-3, steps),
            epochs=4,
            out=out,
            set={"run.checkpoint_seconds": 0, "run.loaders": 1, "training.batch_size": 16},
        )

    bundle = sweep("calm").bundle
    Path("reads").rename("kill")
    assert fork(lambda: sweep("killed")).wait() == -signal.SIGKILL
    Path("kill").unlink()
    Path("reads").unlink()
    sweep("killed")
    assert Path("reads").stat().st_size == 2 * 60
    assert_same_bytes(Path("calm"), Path("killed"))

    assert any(row["split"].startswith("shift/") for row in results(Path("calm")))
    plain = folders()["val"]
    probabilities = bundle.predict(plain)
    assert np.array_equal(probabilities, bundle.predict([path for path, _ in plain.samples]))
    assert np.abs(scored_probabilities(Path("calm"))[:, None] - probabilities).max(2).min(1).max() < 1e-5
