import inspect
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from cachetools import cached
from PIL import Image
from torch import nn
from torch.utils.data import TensorDataset

import peacock
from orchestrator.run import prepare
from search_spaces.schema import FLAGS
from tests.helpers import miniatures as mini
from tests.helpers import networks, warm
from tests.helpers.commands import results, scored_probabilities, stamps, summary
from tests.helpers.reading import load, rows
from tests.orchestrator.results.winners import record_winner, with_calibrator

Y = np.arange(90) % 3
X = np.random.default_rng(0).normal(size=(90, 4)) + 2 * np.eye(4)[Y]
NAMES = np.array(["ant", "bee", "cat"])[Y]


def test_every_flag_has_a_keyword():
    assert set(FLAGS) <= set(inspect.signature(peacock.sweep).parameters)


def test_the_result_agrees_with_the_files(sweep_here):
    result = sweep_here("components", data=(X, NAMES), components=["dual", "adats"], shift={"far": (X + 1, NAMES)})
    folder = Path("sweeps/data")
    pd.testing.assert_frame_equal(result.table, pd.read_csv(folder / "results.csv", keep_default_na=False))
    assert "shift/far" in set(result.table["split"]) and result.folder == str(folder.absolute())
    for name in ("winner", "baseline"):
        candidate = getattr(peacock.load_sweep(folder), name)
        told = [summary(folder)[name][key] for key in ("components", "calibrator", "metrics")]
        assert [candidate.components, candidate.calibrator, candidate.scores] == told
    assert result.bundle.classes == ["ant", "bee", "cat"]
    assert np.array_equal(result.bundle.predict(X), peacock.load_bundle(folder / "best").predict(X))
    assert "Winner:" in repr(result) and "Winner:" in result._repr_html_()


def test_the_same_numbers_resume_one_sweep_from_any_container(sweep_here):
    sweep_here(data=(X, Y))
    trained = stamps(Path("sweeps/data"))
    tensors = torch.tensor(X), torch.tensor(Y)
    for data in [tensors, TensorDataset(*tensors), (X.tolist(), pd.Series(Y, index=Y))]:
        sweep_here(data=data)
    assert stamps(Path("sweeps/data")) == trained


def test_texts_and_pictures_come_from_memory(sweep_here):
    texts = [mini.sentence() for _ in Y]
    sweep_here(data=pd.DataFrame({"Text": texts, "label": NAMES}))
    assert sweep_here(data=(texts, NAMES)).bundle.predict(texts[:2]).shape == (2, 3)
    pictures = [Image.fromarray(mini.pixels(8 + label, 8, 3)) for label in Y]
    assert sweep_here(data=(pictures, Y), out="pictures").bundle.predict(pictures[:2]).shape == (2, 3)


@pytest.mark.parametrize(
    "network, inputs",
    [
        (networks.HeadFirst, lambda: mini.pixels(90, 6, 6, 3)),
        (networks.Recurrent, lambda: mini.RANDOM.normal(size=(90, 5, 4))),
        (networks.Attending, lambda: mini.RANDOM.normal(size=(90, 5, 4))),
    ],
    ids=["head first", "recurrent", "attending"],
)
def test_an_own_network_ships_with_adats_as_one_exportable_module(sweep_here, monkeypatch, network, inputs):
    once = cached({}, key=lambda *_: None)(prepare.examined)  # it traces the network three times
    monkeypatch.setattr(prepare, "examined", once)
    keywords = {"data": (inputs(), Y), "model": network, "methods": "peacock-gradnorm"}
    sweep_here(**keywords)
    record_winner(folder := Path("sweeps/data"), with_calibrator("adats"))
    bundle = sweep_here(**keywords).bundle
    data = peacock.load_sweep(folder)._outcome.folder.config()["data"]
    test = rows(load(**{key: value for key, value in data.items() if key != "name"}), "test")
    expected = scored_probabilities(folder)
    assert np.abs(bundle.predict(test) - expected).max() < 1e-5
    assert np.abs(bundle.predict(test[:1]) - expected[:1]).max() < 1e-5
    exported = torch.export.export(bundle.module, (test[:4],), dynamic_shapes=({0: torch.export.Dim.AUTO},))
    assert np.abs(exported.module()(test).detach().numpy() - expected).max() < 1e-5


def test_an_own_networks_bundle_loads_without_its_code_ray_or_mlflow(sweep_here):
    def build(info):
        return nn.Sequential(nn.Linear(4, 5), nn.GELU(), nn.Dropout(), nn.Linear(5, 3))

    np.savez("expected.npz", x=X, p=sweep_here(data=(X, Y), model=build).bundle.predict(X))
    code = """
import sys, numpy, peacock
expected = numpy.load("expected.npz")
assert numpy.allclose(peacock.load_bundle("sweeps/data/best").predict(expected["x"]), expected["p"])
assert not {"ray", "mlflow", "optuna"} & set(sys.modules)
"""
    warm.printed(code)


def test_a_network_is_known_by_what_it_computes(sweep_here):
    def with_activation(kind):
        return lambda info: nn.Sequential(nn.Linear(4, 5), kind(), nn.Linear(5, 3))

    first = sweep_here(data=(X, Y), model=with_activation(nn.ReLU))
    sweep_here(data=(X, Y), model=with_activation(nn.ReLU))
    assert len(stamps(Path("sweeps/data"))) == 1
    sweep_here(data=(X, Y), model=with_activation(nn.Tanh))
    assert len({row["trial"] for row in results(Path("sweeps/data"))}) == 2
    with pytest.raises(peacock.InputError, match="later sweep has replaced"):
        first.bundle.predict(X)


@pytest.mark.quick
@pytest.mark.parametrize(
    "keywords, message",
    [
        ({"data": (X, Y[:-1])}, "90 examples and y has 89"),
        ({"data": X}, r"an \(X, y\) pair"),
        ({"data": (X, np.eye(3)[Y])}, "one class for each example"),
        ({"data": (X, [None, *NAMES[1:]])}, "1 of the labels are missing"),
        ({"model": nn.Linear(4, 3)}, "Pass a function"),
        ({"model": lambda: nn.Linear(4, 3)}, "called with one DataInfo"),
        ({"model": lambda info: nn.Linear(5, 3)}, "cannot read inputs of shape"),
        ({"model": lambda info: nn.Linear(4, 2)}, r"returns logits of shape \(2,\)"),
        ({"model": "mpl"}, "Did you mean 'mlp'"),
        ({"trials": 5}, "belongs to the search study"),
    ],
)
def test_refused(sweep_here, keywords, message):
    with pytest.raises(peacock.InputError, match=message):
        sweep_here(**{"data": (X, Y), **keywords})
    assert not Path("sweeps").exists()
