import copy

import numpy as np
import pandas as pd
import pytest
import torch

from tests.helpers import miniatures as mini
from tests.helpers.reading import load
from trainables.criterion.composition import compose
from trainables.data.splitting import assign_folds
from trainables.learners.network import NetworkLearner, Training
from trainables.networks.base import Network
from trainables.parts.part import Part


@pytest.fixture
def data(tmp_path):
    """Each patient has two rows that are the same, and a label that is noise: it can be memorised, but not learned."""
    codes = np.char.add("c", mini.RANDOM.integers(20, size=(100, 12)).astype(str))
    table = pd.DataFrame(codes).add_prefix("x").assign(label=np.arange(100) % 2)
    pd.concat([table, table]).to_csv(tmp_path / "t.csv", index_label="patient")
    return load(path=tmp_path / "t.csv", cross_fit_below=1000)


def trainer(data, components=()):
    model = Part.of(Network.named("head"), {})
    training = Training(epochs=4, batch_size=32, optimizer="adam", lr=0.05)
    learner = NetworkLearner(model=model, training=training, recipe=compose(components, "equal", {}))
    return learner.start(data, 0, torch.device("cpu"))


def test_folds_are_stratified_and_keep_groups_whole(data):
    assert data.info.sizes == {"train": 160, "calib": 80, "val": 80, "test": 40}
    folds = {name: own.of_row for name, own in assign_folds(data).items()}
    pairs = torch.cat([torch.stack([data.sources(name), folds[name]]) for name in folds], 1)
    assert pairs.unique(dim=1).shape[1] == 80 and not torch.isin(data.sources("test"), pairs[0]).any()
    assert (2 * folds["train"] + data.targets("train")).bincount().tolist() == [16] * 10


def test_held_out_rows_are_predicted_by_a_fit_that_did_not_see_them(data):
    fit = trainer(data)
    while not fit.finished:
        fit.run_epoch()
    predictions = {name: fit.predict(name) for name in ("train", "calib", "val")}
    right = {name: (own.logits.argmax(1) == own.labels).float().mean() for name, own in predictions.items()}
    assert right["train"] > 0.95 and max(right["calib"], right["val"]) < 0.7
    assert torch.equal(predictions["val"].labels, data.targets("val"))


def test_it_resumes_exactly(data):
    whole, resumed = (trainer(data, ["adafocal", "maxent"]) for _ in range(2))
    whole.run_epoch()
    resumed.load_state_dict(copy.deepcopy(whole.state_dict()))
    for fit in (whole, resumed):
        fit.run_epoch()
    assert torch.equal(whole.predict("val").logits, resumed.predict("val").logits)


@pytest.mark.parametrize("options", [{"val_size": 0.2}, {"cross_fit_below": 160}])
def test_given_sizes_or_enough_data_mean_single_splits(data, tmp_path, options):
    assert not load(path=tmp_path / "t.csv", **{"cross_fit_below": 1000, **options}).info.folds
