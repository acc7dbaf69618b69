"""Ordinary networks, from `peacock.sweep` to a bundle in another process."""

from pathlib import Path

import numpy as np
import pytest

import peacock
from tests.helpers import ordinary, warm
from tests.helpers.commands import results, scored_probabilities
from tests.helpers.reading import load, rows
from tests.orchestrator.results.winners import an_ensemble, record_winner

OUT = Path("sweeps/data")
Y = np.arange(90) % 3
X = np.random.default_rng(0).normal(size=(90, 5, 4)) + np.eye(4)[Y, None]
PLUGIN = """
from tests.helpers import ordinary
from trainables import Network, register

@register
class Own(Network):
    name = "own"

    def build(self, data):
        return Both()

class Both(ordinary.RandomProjection, ordinary.Squeezed, ordinary.Len):
    pass
"""


class LenAndSqueeze(ordinary.Len, ordinary.Squeezed):
    pass


def held_out():
    data = peacock.load_sweep(OUT)._outcome.folder.config()["data"]
    return rows(load(**{key: value for key, value in data.items() if key != "name"}), "test").numpy()


def test_len_of_the_batch_ships_as_a_graph_and_as_onnx(sweep_here, run):
    import onnxruntime

    sweep_here(data=(X, Y), model=LenAndSqueeze)
    expected = scored_probabilities(OUT)
    assert np.abs(peacock.load_bundle(OUT / "best").predict(held_out(), batch_size=1) - expected).max() < 1e-5
    run("export", OUT / "best", "--onnx=m.onnx")
    session = onnxruntime.InferenceSession("m.onnx")
    for count in (1, len(expected)):
        assert np.abs(session.run(None, {"features": held_out()[:count]})[0] - expected[:count]).max() < 1e-5


def test_a_network_without_a_graph_or_a_head_ships_as_code_that_needs_trust(sweep_here, run):
    sweep_here(data=(X, Y), model=ordinary.LoopingHead)
    assert {row["calibrator"] for row in results(OUT)} == {"none", "temperature"}
    with pytest.raises(peacock.InputError, match=r"network\.py.*trust_plugins=True"):
        peacock.load_bundle(OUT / "best")
    _, refusal = run("export", OUT / "best", "--onnx=m.onnx", "--trust-plugins", status=2)
    assert "ordinary.py, line" in refusal and "if row.mean() > 0.2" in refusal
    np.savez("expected.npz", x=held_out(), p=scored_probabilities(OUT))
    code = """
import sys, numpy, peacock
expected = numpy.load("expected.npz")
bundle = peacock.load_bundle("sweeps/data/best", trust_plugins=True)
assert all(numpy.allclose(bundle.predict(expected["x"], size), expected["p"], atol=1e-5) for size in (1, 64))
assert "tests" not in sys.modules
"""
    warm.printed(code)


def test_an_ensemble_of_a_plugins_networks_gives_what_was_scored(sweep_here):
    Path("own.py").write_text(PLUGIN)
    settings = {"plugins": "own.py", "data.raw_arrays": True, "final_seeds": 2, "extras": [], "final_calibrators": []}
    keywords = {"data": (X, Y), "model": "own", "finalists": 1, "components": "cpc", "set": settings}
    sweep_here("components", **keywords)
    record_winner(OUT, an_ensemble)
    bundle = sweep_here("components", **keywords).bundle
    for size in (1, 64):
        assert np.abs(bundle.predict(held_out(), size) - scored_probabilities(OUT)).max() < 1e-5
