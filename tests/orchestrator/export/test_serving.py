"""One sweep for each kind of input, served as ONNX and over MLflow's HTTP interface."""

import base64
import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from peacock import InputError, load_bundle
from tests.helpers import ROOT
from tests.helpers import miniatures as mini
from tests.helpers.commands import QUICK, summary
from tests.orchestrator.results.winners import record_winner

WITHOUT_PYTORCH = """
import json, sys
sys.modules["torch"] = sys.modules["trainables"] = None
import numpy, onnxruntime
onnxruntime.disable_telemetry_events()
session = onnxruntime.InferenceSession("m.onnx")
about = {key: json.loads(value) for key, value in session.get_modelmeta().custom_metadata_map.items()}
rows = json.load(open("rows.json"))
name = session.get_inputs()[0].name
if name == "tokens":
    from tokenizers import Tokenizer
    texts = [(about["prefix"] or "") + text for text in rows]
    rows = [row.ids for row in Tokenizer.from_file("m.tokenizer.json").encode_batch(texts)]
if name == "columns":
    def number(cell, known):
        cell = "" if cell is None else str(cell).lower()
        return (known.index(cell) if cell in known else len(known)) if known else float(cell or "nan")
    rows = [[number(row[c["name"]], c["categories"]) for c in about["columns"]] for row in rows]
dtype = {"tokens": "int32", "images": "uint8", "columns": "float64"}.get(name, "float32")
print(json.dumps({"p": session.run(None, {name: numpy.array(rows, dtype)})[0].tolist(), **about}))
"""

OVER_HTTP = """
import json, sys
sys.modules.update(dict.fromkeys(json.loads(sys.argv[2])))
import mlflow.pyfunc
from mlflow.pyfunc import scoring_server
model = mlflow.pyfunc.load_model(sys.argv[1])
assert model.metadata.signature.inputs and len(model.predict(model.input_example)) == 1
request = open("request.json").read()
print(scoring_server.invocations(request, "application/json", model, model.metadata.get_input_schema()).response)
"""


def images():
    pixels = mini.tinted("d.npz", 400)[:7]
    files = [Image.fromarray(image).save(file := io.BytesIO(), "PNG") or file.getvalue() for image in pixels]
    flags = ["--data=d.npz", "--preset=images", "--set=model.widths=[4]", "--finalists=1", "--set=final_seeds=2"]
    return flags, pixels, pixels.tolist(), [base64.b64encode(file).decode() for file in files]


def texts():
    mini.roberta(Path("model"))
    rows = [" ".join(mini.RANDOM.choice(mini.WORDS[n % 2 * 3 :][:5], 1 + n % 20)) for n in range(200)]
    pd.DataFrame({"text": rows, "label": np.arange(200) % 2}).to_csv("d.csv")
    flags = [
        "--data=d.csv",
        "--set=backbone={name: model, prefix: 'warm ', max_tokens: 8}",
        "--set=tune={weight_decays: []}",
    ]
    return flags, rows[:30], rows[:30], rows[:30]


def table():
    mini.patients(300).drop(columns="admitted").to_csv("d.csv", index=False)
    rows = json.loads(pd.read_csv("d.csv")[:40].to_json(orient="records"))
    return ["--data=d.csv", "--set=data.label_column=ill"], rows, rows, rows


def printed(script, *arguments):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, env=env)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


@pytest.mark.parametrize("kind", [images, texts, table])
def test_onnx_and_mlflow_answer_as_predict_does(run, kind):
    flags, inputs, for_onnx, for_http = kind()
    sweep = ["sweep", "components", "--components=cpc", "--out=s", *QUICK, "--set=extras=[]"]
    sweep += ["--set=final_calibrators=[]", *flags]
    run(*sweep)
    record_winner("s", lambda candidates: max(candidates, key=lambda c: (len(c.members), c.calibrator)))
    run(*sweep, deliver=True)
    bundle = load_bundle("s/best")
    expected = bundle.predict(inputs)
    assert bool(summary(Path("s"))["winner"]["members"]) == (kind is images)

    run("export", "s/best", "--onnx=m.onnx")
    Path("rows.json").write_text(json.dumps(for_onnx))
    answer = printed(WITHOUT_PYTORCH)
    assert np.abs(answer["p"] - expected).max() < 1e-4 and answer["classes"] == bundle.classes
    assert np.array_equal(expected >= answer["set_cutoffs"]["0.9"], bundle.sets(expected, 0.9))

    (model,) = Path("s/mlflow-artifacts").rglob("MLmodel")
    listed = model.with_name("requirements.txt").read_text()
    absent = [
        name
        for name in ("ray", "optuna", "timm", "torchvision", "transformers", "tokenizers")
        if f"{name}==" not in listed
    ]
    assert ("transformers" in absent) == (kind is not texts) and "torchvision" in absent
    Path("request.json").write_text(json.dumps({"inputs": for_http}))
    assert np.abs(printed(OVER_HTTP, str(model.parent), json.dumps(absent))["predictions"] - expected).max() < 1e-6


def test_after_shipping_it_notices_another_site_and_adapts(run):
    random = np.random.default_rng(0)

    def site(path, rows, offset, noise):
        x = random.normal(size=(rows, 4))
        np.savez(
            path, x=x + offset * np.array([0, 1, 1, 1]), y=(x[:, 0] + noise * random.normal(size=rows) > 0).astype(int)
        )

    site("d.npz", 1500, 0, 0.3)
    site("same.npz", 100, 0, 0.3)
    site("far.npz", 100, 6, 2)
    run(
        "sweep",
        "baselines",
        "--methods=ce",
        "--data=d.npz",
        "--out=s",
        *QUICK,
        "--epochs=10",
        "--positive=0",
        deliver=True,
    )
    assert "Detecting 0" in Path("s/report.html").read_text()
    assert "drifted" not in run("predict", "s/best", "same.npz")[1]
    out, err = run("predict", "s/best", "far.npz", "--unfamiliar")
    assert "have drifted" in err and pd.read_csv(io.StringIO(out))["unfamiliar"].mean() > 0.9

    told = json.loads(run("calibrate", "s/best", "--data=far.npz", "--out=new", "--json", "--calibrators=none")[0])
    assert (
        told["chosen"] == "adjusted" and told["calibrators"]["adjusted"]["nll"] < told["calibrators"]["current"]["nll"]
    )
    assert "30 independent examples" in Path("new/model-card.md").read_text()
    assert "drifted" not in run("predict", "new", "far.npz", "--coverage=0.9")[1]


def test_a_stored_bundle_exports_and_says_how_to_get_a_guarantee(run):
    shutil.unpack_archive(ROOT / "tests/formats/1-texts.tar.xz", filter="data")
    bundle = load_bundle("sweep/best")
    with pytest.raises(InputError, match="peacock calibrate BUNDLE --data"):
        bundle.sets(bundle.predict("slow"))
    Path("mine.onnx").write_text("mine")
    assert "would be lost" in run("export", "sweep/best", "--onnx=mine.onnx", status=2)[1]
    run("export", "sweep/best", "--onnx=m.onnx")
    Path("rows.json").write_text(json.dumps(rows := ["Red, and TALL!", "slow"]))
    assert np.abs(printed(WITHOUT_PYTORCH)["p"] - bundle.predict(rows)).max() < 1e-4
