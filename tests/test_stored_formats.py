"""What earlier releases stored still opens. Each archive in formats/ is a tiny sweep: add one, but never remake one."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from peacock import load_bundle, load_sweep
from tests.helpers import ROOT
from tests.helpers.commands import records, results, scored_probabilities, stamps, summary

FOLDER = Path("sweep")
CORRECTED = ["1", "1-head-first", "1-two-classes"]
ANSWERED = ["1-backbone-images", "1-backbone-texts", "1-table", "1-vocabulary"]
"""These hold the answers that their release gave."""
UNCHANGED = ["1-plugin", "1-screened", "1-texts", *ANSWERED]


def extract(name):
    shutil.unpack_archive(ROOT / f"tests/formats/{name}.tar.xz", filter="data")


def unpack(name):
    """The command that resumes it."""
    extract(name)
    for file in (FOLDER / "config.yaml", FOLDER / "sweep.json"):  # a backbone's folder has moved with it
        file.write_text(file.read_text().replace("/home/user/model", str(Path("model").absolute())))
    study = json.loads((FOLDER / "plan.json").read_text())["study"]
    return ["sweep", study, "--config=sweep/config.yaml", f"--data={next(Path().glob('data.*'))}", "--out=sweep"]


def held_out_inputs():
    if Path("data.npz").exists():
        return np.load("data.npz")["x_test"]
    if ";" in Path("data.csv").read_text().partition("\n")[0]:
        return pd.read_csv("data.csv", sep=";", decimal=",").query("split == 'test'")
    return list(pd.read_csv("data.csv").query("split == 'test'")["text"])


def recorded_winner():
    winner = summary(FOLDER)["winner"]
    return winner["method"], winner["calibrator"]


def assert_answers_as_before(folder, inputs, answers="answers.json"):
    before = json.loads(Path(answers).read_text())
    bundle = load_bundle(folder)
    probabilities = bundle.predict(inputs)
    assert bundle.classes == before["classes"]
    assert np.abs(probabilities - before["probabilities"]).max() < 1e-5
    assert np.mean(bundle.sets(probabilities, 0.8) == before["sets"]) > 0.98  # a row can lie on the cutoff
    assert bundle.threshold(0.3) == pytest.approx(before["threshold"])


@pytest.mark.parametrize("name", ANSWERED)
def test_a_stored_bundle_gives_the_answers_that_it_gave(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    extract(name)
    shutil.rmtree("model", ignore_errors=True)
    assert_answers_as_before(FOLDER / "best", held_out_inputs())


def test_stored_calibrators_give_the_answers_that_they_gave(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    extract("1-calibrators")
    assert_answers_as_before("logits", np.load("logits.npz")["test_logits"][:40], "logits.json")
    assert_answers_as_before("percent", pd.read_csv("scores.csv").to_numpy()[:40, 1] / 100, "percent.json")


@pytest.mark.parametrize("name", UNCHANGED + CORRECTED)
def test_a_stored_sweep_opens_and_its_bundle_predicts_the_same(run, name):
    unpack(name)
    predicted = load_bundle(FOLDER / "best", trust_plugins=True).predict(held_out_inputs())
    assert np.abs(predicted - scored_probabilities(FOLDER)).max() < 1e-5
    assert load_sweep(FOLDER).winner.name == recorded_winner()
    assert json.loads(run("status", FOLDER, "--json")[0])["state"] == "finished"
    assert list(load_sweep(FOLDER).table["nll"]) == [float(row["nll"]) for row in results(FOLDER)]
    assert "on average (ECE)" in run("report", FOLDER)[0]


@pytest.mark.parametrize("name", UNCHANGED)
def test_a_stored_sweep_resumes_from_its_config_without_training(run, name):
    resume = unpack(name)
    before = results(FOLDER)
    trained = stamps(FOLDER, "record.json")
    winner = recorded_winner()
    assert "correction" not in run(*resume)[1]
    assert stamps(FOLDER, "record.json") == trained
    assert load_sweep(FOLDER).winner.name == recorded_winner() == winner
    assert all(old.items() <= new.items() for old, new in zip(before, results(FOLDER), strict=True))
    predicted = load_bundle(FOLDER / "best", trust_plugins=True).predict(held_out_inputs())
    assert np.abs(predicted - scored_probabilities(FOLDER)).max() < 1e-5


def test_without_its_summary_a_stored_sweep_shows_the_winner_in_best(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    extract("1-table")
    (FOLDER / "summary.json").unlink()
    assert load_sweep(FOLDER).winner.name == ("dual-only+ensemble", "structured-vector")


def test_only_what_read_the_wrong_head_is_done_again(run):
    resume = unpack("1-head-first")
    trained = stamps(FOLDER)
    assert "A correction changes 2 stored trials, in which the features came from" in run(*resume)[1]
    assert trained.items() < stamps(FOLDER).items()
    (new,) = [record for record in records(FOLDER) if record["key"] not in trained]
    (baseline,) = [record for record in records(FOLDER) if record["method"] == "ce"]
    assert new["method"] == "peacock-gradnorm" and baseline["calibrations"]["adats"]["part"]["revision"] == 1
    assert "correction" not in run(*resume)[1]


def test_a_folder_with_two_class_maxent_names_those_trials_and_trains_only_them_again(run):
    resume = unpack("1-two-classes")
    affected = {record["key"] for record in records(FOLDER) if "maxent" in record["method"]}
    run("report", FOLDER)
    for text in (run("status", FOLDER)[0], (FOLDER / "report.html").read_text(), repr(load_sweep(FOLDER))):
        assert "A correction changes 2 stored trials" in text and all(key in text for key in affected)
    trained = stamps(FOLDER)
    out, err = run(*resume)
    assert "A correction changes 2 stored trials" in err and "correction" not in out
    assert len(stamps(FOLDER)) == 6 and trained.items() < stamps(FOLDER).items()
    assert {row["trial"] for row in results(FOLDER) if "@" in row["method"]} == affected


def test_a_folder_with_three_classes_keeps_every_row_and_trains_only_peacock_again(run):
    resume = unpack("1")
    before = results(FOLDER)
    trained = stamps(FOLDER, "record.json")
    run(*resume)
    assert trained.items() < stamps(FOLDER, "record.json").items()
    assert {record["method"] for record in records(FOLDER) if record["key"] not in trained} == {"peacock"}
    kept = [row | {"method": row["method"].partition("@")[0]} for row in results(FOLDER)]
    assert all(any(old.items() <= new.items() for new in kept) for old in before)


@pytest.mark.parametrize("stated", ["", "rule: 1\nshift_weight: 0.5\nclean_margin: 0.01\nextras: null\n"])
@pytest.mark.parametrize("is_plain", [False, True])
def test_a_sweep_of_rule_1_keeps_its_way_of_choosing(run, stated, is_plain):
    resume = unpack("1-screened")
    config = FOLDER / "config.yaml"
    if is_plain:
        own = yaml.safe_load(config.read_text())
        resume[2:3] = ["--screen", "--set=screen.leaders=1", "--finalists=1", "--set=final_seeds=1"]
        resume += [f"--set={key}={json.dumps(own[key])}" for key in ("model", "training", "components", "options")]
    config.write_text(config.read_text() + stated)
    stored = summary(FOLDER)
    trained = stamps(FOLDER, "record.json")
    for _ in range(2):  # the second finds a folder of today's
        run(*resume)
        assert stamps(FOLDER, "record.json") == trained
        assert summary(FOLDER)["objective"] == stored["objective"] | {"share": 1, "clean_margin": None}
        assert summary(FOLDER)["tied"] == stored["tied"]
        assert summary(FOLDER)["trials"] == {"finished": 4, "failed": 0, "pruned": 2, "unfinished": 0, "total": 6}
        assert recorded_winner() == ("ce", "none")


def test_a_sweep_of_rule_1_moves_on_when_told_to(run):
    told = ["--objective=nll", "--set=shift_weight=0.5", "--set=auto_calibrators=true"]
    run(*unpack("1-screened"), *told)
    assert {"metrics": ["nll"], "share": 0.5}.items() <= summary(FOLDER)["objective"].items()
    assert summary(FOLDER)["fair_baseline"]
