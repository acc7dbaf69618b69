"""Sweeps on a table with texts, from the file to each form of the model."""

import io
import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from tokenizers import Tokenizer

from peacock import load_bundle
from tests.helpers import miniatures as mini
from tests.helpers.commands import records, scored_probabilities, summary
from tests.trainables.shipping.sweeps import ONE_FIT, ship

OUT = Path("s")
SWEEP = ["sweep", "baselines", "--methods=ce", "--out=s", "--components=dual", "--data=t.csv"]
SWEEP += ["--set=tune.weight_decays=[1.0e-5]", "--set=data.cross_fit_below=0"]


def saved(title):
    table = mini.tickets(400).rename(columns={"note": title})
    table.to_csv("t.csv", index=False)
    return pd.read_csv("t.csv").query("split == 'test'")


def through_onnx(test, title):
    session = onnxruntime.InferenceSession("m.onnx")
    about = {key: json.loads(value) for key, value in session.get_modelmeta().custom_metadata_map.items()}
    wards = next(column["categories"] for column in about["columns"] if column["name"] == "ward")
    numbers = test.assign(ward=test["ward"].map(wards.index), **{title: np.where(test[title].isna(), np.nan, 0)})
    texts = [(about["prefix"] or "") + text for text in test[title].fillna("")]
    tokens = np.array([row.ids for row in Tokenizer.from_file("m.tokenizer.json").encode_batch(texts)], "int32")
    columns = numbers[[column["name"] for column in about["columns"]]].to_numpy("float64")
    return session.run(None, {"columns": columns, "tokens": tokens})[0]


def test_with_no_backbone_at_hand_every_form_of_the_model_reads_both(run, monkeypatch):
    import mlflow

    test = saved("text")
    _, err = run(*SWEEP, "--finalists=0", "--set=data.subgroup_columns=[ward]", keep="tracking model references report")
    assert "on table" in err and "encoded by word counts" in err
    assert summary(OUT)["baseline"]["metrics"]["test"]["accuracy"] > 0.75  # either alone gives a half
    scored = scored_probabilities(OUT)
    bundle = load_bundle(OUT / "best")
    assert np.abs(bundle.predict(test.iloc[:, ::-1], batch_size=7) - scored).max() < 1e-5
    assert np.abs(bundle.predict(test.iloc[3].to_dict() | {"text": None}) - scored[3]).max() < 1e-5
    test.to_csv("new.csv", sep=";", index=False)
    printed = pd.read_csv(io.StringIO(run("predict", "s/best", "new.csv")[0])).filter(like="p(")
    assert np.abs(printed.to_numpy() - scored).max() < 1e-4
    run("export", "s/best", "--onnx=m.onnx")
    assert np.abs(through_onnx(test, "text") - scored).max() < 1e-4

    tracked = summary(OUT)["mlflow"]
    local = mlflow.artifacts.download_artifacts(
        tracked["model_uri"], tracking_uri=tracked["tracking_uri"], dst_path="m"
    )
    monkeypatch.setattr(sys, "path", [*sys.path])  # loading adds the model's code
    assert np.abs(mlflow.pyfunc.load_model(local).predict(test) - scored).max() < 1e-5

    by_ward = pd.read_csv(OUT / "tables/subgroups-1.csv")
    assert by_ward["Rows"].tolist() == [80, *test["ward"].value_counts().sort_index()]
    is_right = np.array(bundle.classes)[scored.argmax(1)] == test["label"]
    assert by_ward.filter(like="Accuracy").iloc[1, 0] == pytest.approx(
        100 * is_right[test["ward"] == "north"].mean(), abs=0.06
    )


def test_with_no_backbone_at_hand_texts_beside_a_copy_of_the_label_stay_plain_texts(run):
    table = mini.tickets(400).query("note != ''")
    label = table["label"].str[:4]
    pd.DataFrame({"text": table["note"], "label": label, "mood": label.str.upper()}).to_csv("t.csv", index=False)
    _, err = run(*SWEEP, "--finalists=0", "--learners=network")
    assert "gives the label away: 'mood'" in err and "encoded by word counts" in err
    bundle = load_bundle(OUT / "best")
    assert (np.array(bundle.classes)[bundle.predict(table["note"].tolist()).argmax(1)] == label).mean() > 0.9


def test_the_learner_of_the_columns_alone_ships_and_passes_over_the_texts(run):
    test = saved("note")
    flags = ["--preset=table", "--learners=columns", "--set=options.columns={steps: 30, widths: [16]}"]
    ship("--data=t.csv", *ONE_FIT, *flags, method="columns")
    test = test.assign(note=test["note"].where(test["note"].isna(), "other words"))
    scored = scored_probabilities(OUT)
    run("export", "s/best", "--onnx=m.onnx")
    assert np.abs(load_bundle(OUT / "best").predict(test) - scored).max() < 1e-5
    assert np.abs(through_onnx(test, "note") - scored).max() < 1e-4


def test_a_backbone_reads_the_text_and_can_be_fine_tuned(run):
    test = saved("note")
    mini.roberta(Path("model"))
    flags = [
        "--preset=pretrained-texts",
        "--set=backbone={name: model, max_tokens: 14, topics: 8}",
        "--set=data.max_tokens=14",
    ]
    flags += ["--finetune", "--set=finetune.epochs=1", "--finalists=1", "--set=final_seeds=1", "--set=extras=[]"]
    run(*SWEEP, *flags, "--set=final_calibrators=[]")
    assert {record["status"] for record in records(OUT) if "finetune" in record["method"]} == {"finished"}
    assert summary(OUT)["baseline"]["metrics"]["test"]["accuracy"] > 0.75
    bundle = load_bundle(OUT / "best")
    assert np.abs(bundle.predict(test) - scored_probabilities(OUT)).max() < 1e-4
