import csv
import io
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from tests.helpers import ROOT, warm
from tests.helpers import miniatures as mini
from tests.helpers.commands import scored_probabilities, summary
from tests.trainables.shipping.sweeps import ship
from trainables import InputError, load_bundle

IN_A_NEW_PROCESS = """
import json, sys, numpy, trainables
for kind, inputs in json.loads(sys.argv[1]).items():
    bundle = trainables.load_bundle(f"moved-{kind}")
    numpy.save(f"{kind}.npy", [bundle.predict(inputs, batch_size=size) for size in (1, 5, 1000)])
assert not {"ray", "mlflow", "optuna", "orchestrator"} & set(sys.modules)
"""

pytestmark = pytest.mark.usefixtures("without_ray")


def images():
    mini.class_folders(Path("data/train"), ["=cat", "dog"])
    paths = [Path(f"data/test/{name}/{index}.jpg") for name in ("=cat", "dog") for index in range(6)]
    for index, path in enumerate(paths):
        mini.picture(path, (10 + index, 30))
    return ["--data=data"], [str(path) for path in paths]


def texts():
    rows = [(mini.sentence()[: 9 + index], index % 2, "test" if index < 12 else "train") for index in range(50)]
    Path("data").mkdir(exist_ok=True)
    with Path("data/texts.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("text", "label", "split"), *rows])
    return ["--data=data/texts.csv"], [row[0] for row in rows[:12]]


def pretrained_texts():
    flags, inputs = texts()
    mini.roberta(Path("data/roberta"))
    return [*flags, "--set=model={name: huggingface, checkpoint: data/roberta}", "--set=data.max_tokens=12"], inputs


def test_a_new_process_repeats_the_scored_probabilities_at_any_batch_size():
    inputs, expected = {}, {}
    for make in (images, texts, pretrained_texts):
        flags, inputs[make.__name__] = make()
        flags += ["--set=training.precision=bfloat16", "--set=options.adats.warm_start=false"]
        expected[make.__name__] = scored_probabilities(ship(*flags, calibrator="adats"))
        shutil.move("s/best", f"moved-{make.__name__}")
        shutil.rmtree("s")
    shutil.rmtree("data/roberta")
    warm.printed(IN_A_NEW_PROCESS, json.dumps(inputs))
    for kind, scored in expected.items():
        assert np.abs(np.load(f"{kind}.npy") - scored).max() < 1e-5 < np.ptp(scored[:, 0]), kind


def test_predict_and_mlflow_give_the_same_probabilities(run, monkeypatch):
    import mlflow

    flags, inputs = images()
    expected = scored_probabilities(ship(*flags, keep="tracking model"))
    rows = list(csv.DictReader(io.StringIO(run("predict", "s/best", "data/test")[0])))
    assert [row["input"] for row in rows] == inputs
    assert [row["class"] for row in rows] == [["'=cat", "dog"][index] for index in expected.argmax(1)]
    assert [float(row["p(dog)"]) for row in rows] == pytest.approx(expected[:, 1], abs=1e-5)

    bundle = load_bundle("s/best")
    photo = Image.open(inputs[3])
    assert np.abs(bundle.predict([photo, np.asarray(photo), photo]) - expected[3]).max() < 1e-5
    for arguments, message in [
        (["s", inputs[0]], "Did you mean s/best"),
        (["s/best", "typo.jpg"], "does not exist"),
        (["s/best", "s/results.csv"], "'path' column"),
        (["s/best", "s/config.yaml"], "cannot be read"),
        (["s/best", inputs[0], "--device=gpu"], "Try cpu"),
    ]:
        assert message in run("predict", *arguments, status=2)[1]

    tracked = summary(Path("s"))["mlflow"]
    local = mlflow.artifacts.download_artifacts(
        tracked["model_uri"], tracking_uri=tracked["tracking_uri"], dst_path="m"
    )
    monkeypatch.setattr(sys, "path", [*sys.path])  # loading adds the model's code
    assert np.abs(mlflow.pyfunc.load_model(local).predict(pd.DataFrame({"path": inputs})) - expected).max() < 1e-5


def test_texts_come_as_arguments_lines_or_a_column(run):
    flags, inputs = texts()
    expected = scored_probabilities(ship(*flags, calibrator="none"))
    Path("lines.txt").write_text(f"{inputs[1]}\r\n\r\n{inputs[2]}\r\n", "utf-16")
    Path("new.csv").write_text(f"id;Text;label\n1;{inputs[3]};\n")
    run("predict", "s/best", inputs[0], "lines.txt", "new.csv", "--out=out.npz")
    assert np.abs(np.load("out.npz")["probabilities"] - expected[:4]).max() < 1e-5
    assert "does not exist" in run("predict", "s/best", "line.txt", status=2)[1]
    assert "would be lost" in run("predict", "s/best", "new.csv", "--out=new.csv", status=2)[1]


def test_a_bundle_is_recalibrated_from_new_data(run):
    random = np.random.default_rng(0)
    x = random.normal(size=(2000, 4))
    y = np.where(x[:, 0] > 0, "yes", "no")
    np.savez("old.npz", x=x[:500], y=y[:500])
    np.savez("new.npz", x=x[500:] + 1.5 * random.normal(size=(1500, 4)), y=y[500:])
    before = {path: path.read_bytes() for path in (ship("--data=old.npz") / "best").iterdir()}

    scores = json.loads(run("calibrate", "s/best", "--data=new.npz", "--json")[0])
    assert scores["calibrators"][scores["chosen"]]["ece"] < scores["calibrators"]["current"]["ece"] / 2
    old, new = (load_bundle(path).predict(x).max(1).mean() for path in ("s/best", "best-recalibrated"))
    assert new < old - 0.1 and before == {path: path.read_bytes() for path in before}
    assert "Choose another --out" in run("calibrate", "s/best", "--data=new.npz", "--out=s/best", status=2)[1]


def test_plugin_code_runs_only_when_trusted():
    config = ROOT / "examples/spirals.yaml"
    ship(f"--config={config}", "--epochs=1")
    with pytest.raises(InputError, match="trust"):
        load_bundle("s/best")
    assert load_bundle("s/best", trust_plugins=True).predict(torch.zeros(1, 2)).sum() == pytest.approx(1)

    manifest = Path("s/best/bundle.json")
    manifest.write_text(manifest.read_text().replace('"format_version": 2', '"format_version": 3'))
    with pytest.raises(InputError, match="Upgrade"):
        load_bundle("s/best")


def test_a_recalibrated_bundle_holds_no_plugin_that_it_does_not_need(run):
    random = np.random.default_rng(0)
    x = random.normal(size=(1600, 2))
    np.savez("old.npz", x=x[:600], y=x[:600, 0] > 0)
    np.savez("new.npz", x=x[600:], y=x[600:, 0] > 1)
    ship("--data=old.npz", f"--set=plugins={ROOT / 'examples/spirals.py'}", "--calibrators=shrink", calibrator="shrink")
    told = run("calibrate", "s/best", "--data=new.npz", "--trust-plugins", "--calibrators=platt", "--json")[0]
    assert json.loads(told)["chosen"] == "platt" and Path("s/best/plugins").exists()
    assert load_bundle("best-recalibrated").predict(x)[:, 1].mean() == pytest.approx(0.16, abs=0.04)
