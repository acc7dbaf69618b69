"""The verdict speaks of the model that ships, and not only of its method."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import save

from orchestrator.results import warnings as adequacy
from tests.helpers.commands import scored_probabilities, summary
from trainables import evaluate
from trainables.support.tensor_files import from_bytes


def test_the_shipped_models_own_scores_stand_beside_the_mean_and_its_floor_counts_groups(run):
    random = np.random.default_rng(0)
    patients = np.arange(400).repeat(4)
    x = random.normal(size=(400, 3))
    labels = x[:, 0] + random.normal(size=400) > 0
    table = pd.DataFrame(x[patients] + 0.01 * random.normal(size=(1600, 3)), columns=list("abc"))
    table.assign(label=labels[patients], group=patients).to_csv("d.csv", index=False)
    flags = ["--methods=ce", "--data=d.csv", "--out=s", "--seeds=3", "--finalists=0", "--epochs=2"]
    flags += ["--components=cpc"]
    out, _ = run("sweep", "baselines", *flags, "--set=data.cross_fit_below=0", keep="report")

    truth, groups = (from_bytes(Path(f"s/{name}.safetensors").read_bytes())["test"] for name in ("labels", "sources"))
    logits = np.log(scored_probabilities(Path("s")))
    own, mean = evaluate(logits, truth, groups=groups), summary(Path("s"))["winner"]["metrics"]["test"]
    assert summary(Path("s"))["shipped"]["test"] == pytest.approx(own, abs=1e-5) and own["nll"] != mean["nll"]
    assert own["ece_floor"] > 1.7 * evaluate(logits, truth)["ece_floor"]
    seed = json.loads(Path("s/best/bundle.json").read_text())["origin"]["seed"]
    text, said = Path("s/report.html").read_text(), " ".join(out.split())
    assert f"The model in best/ is seed {seed}" in text
    assert f"its own accuracy is {own['accuracy']:.1%}; NLL is {own['nll']:.3f}" in text
    assert f"as the mean of 3 seeds: accuracy is {mean['accuracy']:.1%}" in text
    assert f"It is right on {own['accuracy']:.1%}" in said and f"{mean['accuracy']:.1%} {mean['nll']:.3f}" in said


@pytest.mark.parametrize(
    "accuracies, rows, is_said", [((0.33, 0.87, 0.6), 300, True), ((0.8, 0.87), 300, False), ((0.7, 0.85), 20, False)]
)
def test_seeds_that_differ_widely_on_one_shift_are_warned_of(accuracies, rows, is_said):
    sources = save(dict.fromkeys(["test", "shift/blur"], np.arange(rows)))
    folder = SimpleNamespace(store=SimpleNamespace(read=lambda _: sources))
    steady = {"accuracy": 0.9, "ece": 0.02}
    warning = adequacy.unsteady_seeds(
        folder, [{"test": steady, "shift/blur": steady | {"accuracy": a}} for a in accuracies]
    )
    assert ("on shift/blur, their accuracy ranges from 33.0% to 87.0%" in warning) if is_said else warning is None
