"""One sweep for each kind of input, served as ONNX and over MLflow's HTTP interface."""

import base64
import io
import json
import re
import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from orchestrator.store.files import LocalStore
from orchestrator.tracking.mlflow_model import save_model
from peacock import InputError, load_bundle
from tests.helpers import ROOT, hasty, warm
from tests.helpers import miniatures as mini
from tests.helpers.commands import QUICK
from tests.trainables.shipping.sweeps import ONE_FIT, TWO_SEEDS, ship, two_signals

WITHOUT_PYTORCH = """
import json, sys
sys.modules["torch"] = sys.modules["trainables"] = None
import numpy, onnxruntime
onnxruntime.disable_telemetry_events()
def answer(home):
    session = onnxruntime.InferenceSession(f"{home}/model.onnx")
    about = {key: json.loads(value) for key, value in session.get_modelmeta().custom_metadata_map.items()}
    rows = json.load(open(f"{home}/rows.json"))
    name = session.get_inputs()[0].name
    if name == "tokens":
        from tokenizers import Tokenizer
        texts = [(about["prefix"] or "") + text for text in rows]
        rows = [row.ids for row in Tokenizer.from_file(f"{home}/model.tokenizer.json").encode_batch(texts)]
    if name == "columns":
        exec(open("docs.py").read().replace("model.onnx", f"{home}/model.onnx"), docs := {})
        rows = docs["columns"](rows)
    dtype = {"tokens": "int32", "images": "uint8", "columns": "float64"}.get(name, "float32")
    return {"p": session.run(None, {name: numpy.array(rows, dtype)})[0].tolist(), **about}
print(json.dumps({home: answer(home) for home in sys.argv[1:]}))
"""

OVER_HTTP = """
import json, os, sys
def answer(home):
    listed = open(f"{home}/logged/requirements.txt").read()
    for name in ("ray", "optuna", "timm", "torchvision", "transformers", "tokenizers"):
        if f"{name}==" not in listed:
            assert sys.modules.setdefault(name, None) is None, name
        elif sys.modules.get(name) is None:
            sys.modules.pop(name, None)
    from mlflow.pyfunc import load_model, scoring_server
    model = load_model(os.path.abspath(f"{home}/logged"))
    assert sys.modules["trainables"].__file__.startswith(os.getcwd()), "the logged code was not used"
    assert model.metadata.signature.inputs and len(model.predict(model.input_example)) == 1
    request = open(f"{home}/request.json").read()
    sent = scoring_server.invocations(request, "application/json", model, model.metadata.get_input_schema())
    return {"listed": listed, **json.loads(sent.response)}
print(json.dumps({home: answer(home) for home in sys.argv[1:]}))
"""
DOCS = "\n".join(re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs/serving.md").read_text().split("## ONNX")[1]))
"""The code with which the docs feed `model.onnx`."""

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def images():
    pixels = mini.tinted("d.npz", 400)[:7]
    files = [Image.fromarray(image).save(file := io.BytesIO(), "PNG") or file.getvalue() for image in pixels]
    ship("--data=d.npz", "--preset=images", "--set=model.widths=[4]", *TWO_SEEDS, method="ce+ensemble")
    return pixels, pixels.tolist(), [base64.b64encode(file).decode() for file in files]


def texts():
    mini.roberta(Path("model"))
    rows = [" ".join(mini.RANDOM.choice(mini.WORDS[n % 2 * 3 :][:5], 1 + n % 20)) for n in range(200)]
    pd.DataFrame({"text": rows, "label": np.arange(200) % 2}).to_csv("d.csv")
    ship("--data=d.csv", "--set=backbone={name: model, prefix: 'warm ', max_tokens: 8}", *ONE_FIT)
    return rows[:30], rows[:30], rows[:30]


def mixed():
    flags, rows = two_signals("d.npz")
    ship(*flags, "--seeds=1", method="blend")
    return rows, rows.tolist(), rows.tolist()


def table():
    towns = ["Gießen", "Never-married", "?", "2", "4+"]
    table = mini.patients(400).assign(town=towns * 80, smokes=["yes", "no"] * 200)
    table.assign(ill=np.where(table["town"].isin(towns[:3:2]), "yes", table["ill"])).to_csv("d.csv", index=False)
    ship("--data=d.csv", "--set=data.label_column=ill", *ONE_FIT)
    rows = json.loads(pd.read_csv("d.csv")[:40].to_json(orient="records"))
    return rows, rows, rows


def answered_without_pytorch(*homes):
    done = subprocess.run([sys.executable, "-c", WITHOUT_PYTORCH, *homes], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


KINDS = {kind.__name__: kind for kind in (images, table, mixed, texts)}
"""Each ships a bundle, and gives its inputs for `predict`, ONNX and HTTP. The one that needs transformers is last."""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("served")


@pytest.fixture(scope="module")
def answers(home):
    """By kind: the bundle, its probabilities, and the answers of ONNX and MLflow, each in a process of its own."""
    mini.RANDOM.bit_generator.state = np.random.default_rng(0).bit_generator.state
    found = {}
    with chdir(home), pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "path", [*sys.path])  # saving a model adds its code
        for name, make in KINDS.items():
            Path(name).mkdir()
            with chdir(name):
                inputs, for_onnx, for_http = make()
                hasty.run_in(".", "export", "s/best", "--onnx=model.onnx", "--trust-plugins")
                save_model(LocalStore(Path("s")), Path("logged"))
                Path("rows.json").write_text(json.dumps(for_onnx))
                Path("request.json").write_text(json.dumps({"inputs": for_http}))
                bundle = load_bundle("s/best", trust_plugins=True)
                found[name] = bundle, bundle.predict(inputs)
        Path("docs.py").write_text(DOCS)
        from_onnx = answered_without_pytorch(*KINDS)
        from_mlflow = json.loads(warm.printed(OVER_HTTP, *KINDS).splitlines()[-1])
    return {name: (*found[name], from_onnx[name], from_mlflow[name]) for name in KINDS}


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_onnx_and_mlflow_answer_as_predict_does(answers, kind):
    bundle, expected, from_onnx, from_mlflow = answers[kind]
    assert np.abs(from_onnx["p"] - expected).max() < 1e-4 and from_onnx["classes"] == bundle.classes
    assert np.array_equal(expected >= from_onnx["set_cutoffs"]["0.9"], bundle.sets(expected, 0.9))
    listed = from_mlflow["listed"]
    assert ("transformers==" in listed) == (kind == "texts") and "torchvision==" not in listed
    assert np.abs(from_mlflow["predictions"] - expected).max() < 1e-6


@pytest.mark.slow
def test_every_spelling_of_a_cell_gets_the_bundles_answer(answers, home, monkeypatch):
    monkeypatch.chdir(home / "table")
    rows = pd.read_csv("d.csv").to_dict("records")
    odd = {
        "town": ["GIESSEN ", "never  married", "Never_married.", None, "N/A", "None", 2.0, "02", "Köln"],
        "smokes": [True, False, 1, 0.0, "Y", "?"],
        "dose": [None, "?", "1.5", np.inf],
        "admitted": ["2024-03-01T12:00+02:00", pd.Timestamp("2024-05-06"), None, pd.NaT],
    }
    rows += [rows[0] | {name: cell} for name, cells in odd.items() for cell in cells]
    exec(DOCS, docs := {})
    answer = docs["session"].run(None, {"columns": docs["columns"](rows)})[0]
    np.testing.assert_allclose(answer, answers["table"][0].predict(rows), atol=1e-5)


def test_an_image_is_resized_as_the_docs_say_and_no_file_names_this_machine(run, tmp_path):
    shutil.unpack_archive(ROOT / "tests/formats/1-backbone-images.tar.xz", filter="data")
    shutil.rmtree("sweep")
    run(
        "sweep",
        "baselines",
        "--methods=ce",
        "--out=sweep",
        *ONE_FIT,
        "--data=data.npz",
        f"--set=backbone.name={tmp_path / 'model'}",
    )
    Image.fromarray(mini.pixels(300, 200, 3)).save("large.jpg")
    Image.fromarray(mini.pixels(9, 30, 4)).save("clear.png")
    files = ["large.jpg", "clear.png"]
    run("export", "sweep/best", "--onnx=model.onnx")
    exec(DOCS, docs := {})
    answer = docs["session"].run(None, {"images": np.stack([docs["pixels"](file) for file in files])})[0]
    np.testing.assert_allclose(answer, load_bundle("sweep/best").predict(files), atol=1e-5)

    save_model(LocalStore(Path("sweep")), Path("logged"))
    shipped = [Path("model.onnx"), *filter(Path.is_file, Path("logged").rglob("*"))]
    places = [str(place).encode() for place in (tmp_path, ROOT, sys.prefix)]
    assert [path for path in shipped if any(place in path.read_bytes() for place in places)] == []


def test_the_kubernetes_image_takes_the_source_alone():
    copied = re.findall(r"^COPY (.*) \S+$", (ROOT / "docs/clusters.md").read_text(), re.MULTILINE)
    packages = {path.parent.name for path in ROOT.glob("*/py.typed")}
    assert set(" ".join(copied).split()) == packages | {"pyproject.toml", "README.md", "requirements.lock"}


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
        keep="report",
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
    run("export", "sweep/best", "--onnx=model.onnx")
    Path("rows.json").write_text(json.dumps(rows := ["Red, and TALL!", "slow"]))
    assert np.abs(answered_without_pytorch(".")["."]["p"] - bundle.predict(rows)).max() < 1e-4
