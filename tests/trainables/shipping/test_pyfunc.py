"""What a logged model answers through MLflow's server, and what it keeps to itself."""

import asyncio
import base64
import json
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from mlflow import pyfunc
from mlflow.exceptions import MlflowException
from mlflow.pyfunc import scoring_server
from PIL import Image

from orchestrator.store.files import LocalStore
from orchestrator.tracking.mlflow_model import save_model
from peacock import InputError, load_bundle
from tests.helpers import ROOT
from tests.helpers import miniatures as mini
from tests.helpers.commands import QUICK, TINY, summary
from tests.trainables.shipping.sweeps import ONE_FIT

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]


@pytest.fixture
def logged(tmp_path, monkeypatch):
    """A sweep's bundle and its MLflow model. The sweep is a stored one, or else the one in `sweep`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])  # loading adds the model's code

    def log(stored=None):
        if stored:
            shutil.unpack_archive(ROOT / f"tests/formats/{stored}.tar.xz", filter="data")
        Path("sweep/best/notes.txt").write_text("mine")
        save_model(LocalStore(Path("sweep")), Path("logged"))
        return load_bundle("sweep/best"), pyfunc.load_model("logged")

    return log


def post(model, request):
    """A string is CSV. An error is returned as the server would send it."""
    body, kind = (request, "text/csv") if isinstance(request, str) else (json.dumps(request), "application/json")
    try:
        answer = scoring_server.invocations(body.encode(), kind, model, model.metadata.get_input_schema())
    except MlflowException as error:
        return json.loads(error.serialize_as_json())
    return json.loads(answer.response)


def requests(rows):
    """The same rows in each of MLflow's forms."""
    table = pd.DataFrame(rows, dtype=object)
    table = table.where(table.notna(), None)
    return [
        {"inputs": rows},
        {"instances": rows},
        {"dataframe_records": rows},
        {"inputs": table.to_dict("list")},
        {"dataframe_split": table.to_dict("split")},
        table.to_csv(index=False),
    ]


def assert_answers(model, forms, expected):
    for request in forms:
        answer = post(model, request)
        assert "predictions" in answer, (request, answer)
        np.testing.assert_allclose(answer["predictions"], expected, atol=1e-6, err_msg=str(request)[:200])


def test_a_served_model_opens_no_path_and_tells_nothing_of_the_disk(logged):
    bundle, model = logged("1-backbone-images")
    Image.fromarray(mini.pixels(400, 300, 3)).save("cat.jpg")
    sent = base64.b64encode(Path("cat.jpg").read_bytes()).decode()
    assert_answers(model, [{"inputs": [sent]}, *requests([{"image": sent}])], bundle.predict("cat.jpg"))

    def answers(path):
        nested = [path, [path], [[path]], [sent, path], {"a": path}, {"a": {"b": [path]}}, {"a": [{"path": path}]}]
        forms = [*({"inputs": inputs} for inputs in nested), *requests([{"path": path, "id": 1}])]
        forms += [{**form, "params": {"coverage": 0.8}} for form in forms if isinstance(form, dict)]
        return [post(model, form) for form in forms]

    refusals = answers("cat.jpg")
    assert all("predictions" not in answer and "stack_trace" not in answer for answer in refusals)
    assert refusals == answers("sweep") == answers("absent.jpg") == answers(str(Path("data.npz").absolute()))
    program = base64.b64encode(b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 8 8\n%%EndComments\n").decode()
    assert post(model, {"inputs": [program]}) == refusals[0]


def test_a_path_is_opened_for_a_script_and_for_nobody_else(logged):
    bundle, model = logged("1-backbone-images")
    Image.fromarray(mini.pixels(8, 8, 3)).save("cat.png")
    expected = bundle.predict("cat.png")
    exec("def ask(): return model.predict(['cat.png'])\nanswer = ask()", script := {"model": model})
    assert np.array_equal(script["answer"], expected) and np.array_equal(model.predict([Path("cat.png")]), expected)
    assert np.array_equal(model.predict(["cat.png"]), expected)

    async def handler():
        return script["ask"]()

    with pytest.raises(InputError, match="opens no path"):
        asyncio.run(handler())
    with ThreadPoolExecutor() as threads, pytest.raises(InputError, match="opens no path"):
        threads.submit(exec, "model.predict(['cat.png'])", script).result()


def test_a_text_is_a_text_whatever_it_looks_like(logged):
    bundle, model = logged("1-vocabulary")
    texts = ["NA", "007", "data.csv", "red and tall"]
    assert_answers(model, requests([{"text": text} for text in texts]), bundle.predict(texts))
    assert_answers(model, [{"inputs": "data.csv"}], bundle.predict(["data.csv"]))
    answer = post(model, {"inputs": [{"text": "red", "id": "007"}], "params": {"keep": "id"}})
    assert answer["predictions"][0].items() >= {"id": "007", "input": "red"}.items()


def test_a_row_has_its_own_answer_in_each_form_and_no_value_is_logged(run, logged):
    table = mini.patients(300).assign(mail=["ann@example.org", "bob@example.org", "007"] * 100)
    table.to_csv("d.csv", sep=";", decimal=",", index=False)
    run("sweep", "baselines", "--methods=ce", "--data=d.csv", "--set=data.label_column=ill", "--out=sweep", *ONE_FIT)
    bundle, model = logged()
    usual = {"age": 30, "ward": "east", "admitted": "2024-02-03", "mail": "007"}
    rows = [usual | {"dose": 1.234}, usual | {"dose": "2,5"}, usual | {"dose": None, "ward": None}]
    alone = np.concatenate([bundle.predict([row]) for row in rows])
    assert_answers(model, requests(rows)[:-1], alone)
    assert_answers(model, requests([rows[0], usual | {"dose": 2.5}, rows[2]])[-1:], alone)
    assert_answers(model, [{"instances": [*rows[:2], usual | {"ward": None}]}], alone)

    sent = [rows[0] | {"id": "007"}, rows[2] | {"id": 2**60 + 1}, rows[0]]
    for costs in ({"yes": 1e9}, "yes=1e9"):
        answer = post(model, {"inputs": sent, "params": {"costs": costs, "keep": ["id"], "max_error": 0.2}})
        assert [(row["id"], row["class"]) for row in answer["predictions"]] == [(row.get("id"), "yes") for row in sent]
        assert "accepted" in answer["predictions"][0]
    for params in ({"threshold": 0.3, "positive": "no"}, {"min_recall": 0.5}, {"costs": ""}):
        assert model.predict(sent, params).equals(bundle.decide(sent, **params))
    assert "Unknown class" in post(model, {"inputs": sent, "params": {"costs": {"maybe": 2}}})["message"]

    folder = Path("logged")
    holders = [path.name for path in folder.rglob("*") if path.is_file() and b"@example.org" in path.read_bytes()]
    assert holders == ["columns.json"] and not list(folder.rglob("notes.txt"))
    assert model.input_example[0]["age"] == 0 and len(model.predict(model.input_example)) == 1


def test_params_ask_for_decisions_and_a_drifted_batch_is_told_why_it_gets_none(run, logged):
    x = mini.RANDOM.normal(size=(1500, 3, 2, 2)).astype(np.float32)
    np.savez("d.npz", x=x, y=x[:, 0, 0, 0] > 0)
    sweep = ["sweep", "baselines", "--methods=ce", "--data=d.npz", "--set=data.raw_arrays=true", "--out=sweep"]
    run(*sweep, *QUICK, "--epochs=10")
    bundle, model = logged()
    new = mini.RANDOM.normal(size=(200, 3, 2, 2))
    flat = pd.DataFrame(new.reshape(200, -1))
    forms = [{"instances": new.tolist()}, {"dataframe_split": flat.to_dict("split")}, flat.to_csv(index=False)]
    forms += [{"dataframe_records": flat.iloc[:, ::-1].to_dict("records")}]
    forms += [{"instances": [{"x": row} for row in new.tolist()]}]
    assert_answers(model, forms, bundle.predict(new))

    params = {"max_error": 0.2, "coverage": 0.9}
    usual = pd.DataFrame(post(model, {"inputs": new.tolist(), "params": params})["predictions"])
    expected = bundle.decide(new, **params)
    assert usual["accepted"].any() and usual.to_dict("list") == expected.to_dict("list")
    drifted = post(model, {"inputs": (new + 5).tolist(), "params": params})
    assert not any(row["accepted"] for row in drifted["predictions"]) and "drift" in " ".join(drifted["notes"])
    assert "Unknown params: max_eror" in post(model, {"inputs": new.tolist(), "params": {"max_eror": 0.1}})["message"]


def test_a_timm_backbone_and_a_plugin_ask_for_the_libraries_that_they_need(tmp_path):
    shutil.unpack_archive(ROOT / "tests/formats/1-backbone-images.tar.xz", tmp_path, filter="data")
    config = tmp_path / "sweep/best/architecture/backbone/config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"model_type": "timm_wrapper"}))
    LocalStore(tmp_path / "sweep/best").write("plugins/trees.py", b"import math\nfrom sklearn import tree\n")
    save_model(LocalStore(tmp_path / "sweep"), tmp_path / "logged")
    listed = {line.partition("==")[0] for line in (tmp_path / "logged/requirements.txt").read_text().split()}
    assert {"timm", "torchvision", "transformers", "mlflow", "scikit-learn"} <= listed


def test_a_model_that_cannot_be_logged_costs_no_report(run, monkeypatch):
    def refuse(*_):
        raise MlflowException("Input example does not match the model signature.")

    monkeypatch.setattr("orchestrator.tracking.mlflow_view.log_bundle", refuse)
    run("sweep", "baselines", "--methods=ce", "--out=sweep", *TINY, keep="tracking model report")
    assert summary(Path("sweep"))["mlflow"]["model_uri"] is None
    assert len(list(Path("sweep/mlflow-artifacts").rglob("report.html"))) == 1
