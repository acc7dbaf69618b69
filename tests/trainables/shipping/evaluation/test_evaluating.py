"""What ``evaluate`` finds in new data, with labels and without."""

import json
import shlex
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn import metrics

import peacock
from tests.helpers import ROOT, hasty
from tests.helpers import miniatures as mini
from tests.helpers.problems import drawn
from tests.orchestrator.terminal.screens import one_screen
from tests.test_stored_formats import extract
from tests.trainables.shipping.calibration.test_score_promises import fitted
from tests.trainables.shipping.prediction.test_rules import frauds
from trainables.metrics.intervals import scores_with_intervals
from trainables.parts.part import Part
from trainables.shipping.card import model_card
from trainables.shipping.format import read_bundle
from trainables.shipping.manifest import Member

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module")
def bundle():
    return fitted(frauds(0, 8000), positive="fraud").bundle


def test_the_scores_are_scikit_learns_and_the_guarantees_those_of_decide(bundle):
    new = frauds(1, 3000)
    check = bundle.evaluate(new)
    is_fraud, decisions = new["label"] == "fraud", bundle.decide(new, coverage=0.9, max_error=0.05)
    expected = {
        "accuracy": metrics.accuracy_score(new["label"], decisions["class"]),
        "nll": metrics.log_loss(is_fraud, decisions["p(fraud)"]),
        "auroc": metrics.roc_auc_score(is_fraud, decisions["p(fraud)"]),
        "average_precision": metrics.average_precision_score(is_fraud, decisions["p(fraud)"]),
        "recall": metrics.recall_score(is_fraud, decisions["class"] == "fraud"),
        "precision": metrics.precision_score(is_fraud, decisions["class"] == "fraud"),
    }
    assert {name: check.scores[name] for name in expected} == pytest.approx(expected)
    assert all(low <= check.scores[name] <= high for name, (low, high) in check.intervals.items())
    assert {name: own.observed for name, own in check.guarantees.items()} == pytest.approx(
        {
            "coverage": np.mean([label in own for label, own in zip(new["label"], decisions["set"], strict=True)]),
            "error": (decisions["class"] != new["label"])[decisions["accepted"]].mean(),
            "recall": (bundle.decide(new, min_recall=0.9)["class"] == "fraud")[is_fraud].mean(),
        }
    )
    assert not (check.drifted or check.notes) and "AUROC" in check.verdict and "accuracy" not in check.verdict
    for data in ((new["logit"], new["label"]), (new[["logit"]], is_fraud.astype(int)), new.to_dict("records")):
        assert bundle.evaluate(data).scores == check.scores


def test_labels_show_a_change_that_the_inputs_do_not(bundle):
    new = frauds(1, 3000)
    new["label"] = new["label"].sample(frac=1, random_state=0).to_numpy()
    unlabelled, labelled = bundle.evaluate(new[["logit"]]), bundle.evaluate(new)
    assert not (unlabelled.problems or unlabelled.scores or labelled.drifted)
    assert labelled.guarantees["recall"].verdict == "broken" and "peacock calibrate DATA" in labelled.next_step


def test_a_rare_class_that_has_tripled_is_found(bundle):
    assert "they expect" in " ".join(bundle.evaluate(frauds(1, 3000, share=0.15)).problems)


def test_one_bad_site_or_month_is_named(bundle):
    new = frauds(1, 6000).assign(site=["North", "north ", "South"] * 2000)
    new["date"] = np.repeat(["31.01.2024", "01.02.2024", "15.03.2024", ""], 1500)
    new.loc[(new["site"] == "South") & (new["label"] == "fraud"), "logit"] -= 4
    check = bundle.evaluate(new)
    assert {name: own.rows for name, own in check.by["site"].items()} == {"North": 4000, "South": 2000}
    assert set(check.by["month"]) == {"2024-01", "2024-02", "2024-03", "(missing)"}
    assert check.by["site"]["South"].scores == bundle.evaluate(new[new["site"] == "South"]).scores
    assert any("recall is clearly worse than 90% in South (" in note and "North" not in note for note in check.notes)
    assert len(check.table) == 7


def test_rows_without_a_label_and_a_predicted_class_are_not_scored(bundle):
    new = frauds(1, 600)
    late = bundle.evaluate(new.assign(label=new["label"].str.upper().where(new.index < 400)))
    assert (late.rows, late.labelled, late.scores) == (600, 400, bundle.evaluate(new[:400]).scores)
    assert not bundle.evaluate(bundle.decide(new)).scores
    assert "data.label_column=result" in bundle.evaluate(new.rename(columns={"label": "result"})).notes[0]
    assert "data.label_column=the $end" in shlex.split(
        bundle.evaluate(new.rename(columns={"label": "the $end"})).notes[0]
    )
    with pytest.raises(peacock.InputError, match="the label refund"):
        bundle.evaluate(new.replace({"ok": "refund"}))
    with pytest.raises(peacock.InputError, match="label_colum"):
        bundle.evaluate(new, set={"data.label_colum": "label"})


def test_the_rows_of_a_group_and_copies_count_together(bundle):
    new = frauds(1, 400)
    repeated = new.loc[new.index.repeat(10)]
    grouped = repeated.assign(group=repeated.index, logit=repeated["logit"] + np.linspace(0, 0.01, 4000))
    once, *others = (np.ptp(bundle.evaluate(own).intervals["accuracy"]) for own in (new, repeated, grouped))
    assert others == pytest.approx([once, once], rel=0.15)


@pytest.mark.slow
def test_intervals_cover_and_unchanged_data_seldom_needs_attention():
    random = np.random.default_rng(0)
    logits, labels = map(torch.tensor, drawn(random, 100_000, 3, sharpness=1.5))
    true, _ = scores_with_intervals(logits, labels, torch.arange(len(labels)), None)
    covered = []
    for rows in torch.arange(len(labels)).view(-1, 250)[:200]:
        _, intervals = scores_with_intervals(logits[rows], labels[rows], rows, None)
        covered.append([low <= true[name] <= high for name, (low, high) in intervals.items()])
    assert np.mean(covered, 0).min() > 0.93

    alarms = 0
    for rows in torch.arange(len(labels)).view(25, -1):
        small = fitted(labels[rows[:300]], logits=logits[rows[:300]]).bundle
        alarms += bool(small.evaluate(logits[rows[300:]], labels[rows[300:]]).broken)
    assert alarms <= 1


@pytest.fixture(scope="module")
def neighbours(tmp_path_factory):
    """A bundle that holds no network."""
    home = tmp_path_factory.mktemp("neighbours")
    mini.RANDOM.bit_generator.state = np.random.default_rng(1).bit_generator.state
    mini.patients(1500).to_csv(home / "d.csv", index=False)
    flags = [f"--set=plugins={ROOT / 'examples/neighbours.py'}", "--learners=network,neighbours", "--epochs=1"]
    flags += ["--max-members=1", "--finalists=0", "--set=tune.weight_decays=[]", "--set=training.lr=1e-6"]
    flags += ["--data=d.csv", "--set=data.label_column=ill", "--set=data.subgroup_columns=[ward]"]
    hasty.run_in(home, "sweep", "baselines", "--methods=ce", "--out=s", *flags)
    assert "Members: 1 x neighbours." in (home / "s/best/model-card.md").read_text()
    return home


def test_the_command_names_the_drifted_column_and_its_next_step_mends_it(run, neighbours):
    best = [neighbours / "s/best", "new.csv", "--trust-plugins"]
    new = mini.patients(600)
    new.to_csv("new.csv", index=False)
    out, _ = run("evaluate", *best, "--out=page")
    assert "By ward" in out and "By month" in out and "Next: " in one_screen(out)
    assert Path("page/report.html").read_text().count("<img") >= 8
    assert "left out" in run("evaluate", best[0], neighbours / "d.csv", best[2])[0]

    new.assign(dose=np.nan).drop(columns="ill").to_csv("new.csv", index=False)
    told = json.loads(run("evaluate", *best, "--json", "--out=page", status=3)[0])
    assert (told["drifted"], told["columns"], told["scores"]) == (True, ["dose"], {}) and "'dose'" in told["notes"][0]
    Path("page/report.html").write_text("mine")
    assert "would be lost" in run("evaluate", *best, "--out=page", status=2)[1]

    new.assign(dose=np.nan).to_csv("new.csv", index=False)
    step = json.loads(run("evaluate", *best, "--json", status=3)[0])["next_step"]
    run(*shlex.split(step.partition("peacock ")[2]))
    mini.patients(600).assign(dose=np.nan).to_csv("new.csv", index=False)
    run("evaluate", "best-recalibrated", *best[1:])


@pytest.mark.slow
def test_a_bundle_without_a_network_knows_unfamiliar_rows(neighbours):
    bundle = peacock.load_bundle(neighbours / "s/best", trust_plugins=True)
    new = mini.patients(300)
    assert bundle.evaluate(new.assign(ill=new["ill"] == "yes")).scores == bundle.evaluate(new).scores
    usual, odd = (bundle.decide(own, unfamiliar=True)["unfamiliar"].mean() for own in (new, new.assign(ward="west")))
    assert usual < 0.12 and odd > 0.5


@pytest.mark.slow
def test_the_card_gives_each_kind_of_member_its_weight(neighbours):
    contents = read_bundle(neighbours / "s/best", trust_plugins=True)
    members = tuple(
        Member(model=Part(name=name, options={}), weight=w) for name, w in (("forest", 0.6), ("mlp", 0.2), ("mlp", 0.4))
    )
    for combination, weight in (("sum", 0.6), ("mean", 0.5)):
        card = model_card(contents.stating(members=members, combination=combination))
        assert (
            f"1 x forest, with a weight of {weight}." in card and f"2 x mlp, with a weight of {weight} in all" in card
        )
        assert ("log-probabilities" in card) == (combination == "sum")


@pytest.mark.slow
def test_images_are_labelled_by_their_folders_only_if_those_are_classes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    extract("1-backbone-images")
    bundle = peacock.load_bundle("sweep/best")
    assert bundle.evaluate(mini.class_folders(Path("new"), bundle.classes[:2], 3)).labelled == 6
    by_day = bundle.evaluate(mini.class_folders(Path("days"), ["monday", "tuesday"], 3))
    assert (by_day.rows, by_day.labelled) == (6, 0)
