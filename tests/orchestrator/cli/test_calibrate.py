import json
from pathlib import Path

import numpy as np
import pytest
import torch

from trainables import evaluate, load_bundle

pytestmark = pytest.mark.quick


def arrays(sharpness=3, n=1000):
    random = torch.Generator().manual_seed(0)
    made = {}
    for split in ("val", "test"):
        truth = 2 * torch.randn(n, 4, generator=random)
        made[f"{split}_logits"] = (sharpness * truth).numpy()
        made[f"{split}_labels"] = truth.softmax(1).multinomial(1, generator=random)[:, 0].numpy()
    return made


def calibrate(run, made, *flags, **options):
    np.savez("model.npz", **{name: value for name, value in made.items() if value is not None})
    return run("calibrate", "model.npz", "--set=dirichlet.lambdas=[0.1]", *flags, **options)


@pytest.mark.slow
def test_the_chosen_calibrator_is_saved_and_test_labels_do_not_choose_it(run):
    made = arrays()
    report = json.loads(calibrate(run, made, "--json")[0])
    scores = report["calibrators"]
    assert {"none", "temperature", "vector", "dirichlet", "structured-matrix"} < set(scores)
    assert report["chosen"] == "temperature"
    assert scores["none"]["ece"] == evaluate(made["test_logits"], made["test_labels"])["ece"]
    assert scores["temperature"]["ece"] < 2 * scores["temperature"]["ece_floor"] < scores["none"]["ece"] / 2
    saved = load_bundle("model-calibrator").predict(made["test_logits"])
    assert evaluate(np.log(saved), made["test_labels"])["ece"] == pytest.approx(scores["temperature"]["ece"])

    assert "Chosen: temperature" in calibrate(run, {**made, "test_labels": made["test_labels"][::-1]})[0]
    assert np.array_equal(load_bundle("model-calibrator").predict(made["test_logits"]), saved)


def test_a_calibrated_model_is_left_alone(run):
    assert "Chosen: none" in calibrate(run, arrays(sharpness=1), "--calibrators=temperature,vector")[0]


@pytest.mark.slow
def test_features_bring_adats(run):
    made = arrays()
    made |= {f"{split}_features": made[f"{split}_logits"] / 6 for split in ("val", "test")}
    flags = ["--calibrators=adats", "--set=adats.epochs=3"]
    assert "Chosen: adats" in calibrate(run, made, *flags)[0]
    assert len(run("predict", "model-calibrator", "model.npz")[0].splitlines()) == 1001
    np.save("bare.npy", made["test_logits"])
    assert "needs 1000 x 4 features" in run("predict", "model-calibrator", "bare.npy", status=2)[1]


@pytest.mark.parametrize(
    "change, flags, message",
    [
        ({"test_labels": None}, [], "lacks test_labels"),
        ({"val_labels": np.arange(1000) % 4 + 1}, [], "from 0 to 3"),
        ({"val_labels": np.zeros(7)}, [], "N labels"),
        ({"val_logits": np.full((1000, 4), 0.25)}, [], "holds probabilities"),
        ({"val_logits": np.full((1000, 4), np.nan)}, [], "NaN"),
        ({"test_logits": np.zeros((1000, 5))}, [], "same classes"),
        ({"val_features": np.zeros((1000, 5))}, [], "same classes and features"),
        ({}, ["--calibrators=adats"], "needs val_features"),
        ({}, ["--calibrators=temprature"], "Did you mean 'temperature'"),
        ({}, ["--out=."], "Choose another --out"),
    ],
)
def test_refused(run, change, flags, message):
    assert message in calibrate(run, {**arrays(), **change}, *flags, status=2)[1]
    assert [path.name for path in Path().iterdir()] == ["model.npz"]
