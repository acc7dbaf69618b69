"""What is said when a learner that is no network takes part."""

import numpy as np
import pandas as pd
import pytest

from orchestrator.report.summary import COLUMNS, describe, result_rows
from orchestrator.report.terminal import format_outcome
from orchestrator.results.outcome import Outcome
from orchestrator.store.folder import SweepFolder
from tests.helpers import ROOT, hasty
from tests.helpers.commands import QUICK, results, summary
from tests.orchestrator.report.reading import page, table
from tests.orchestrator.terminal.screens import one_screen
from trainables.learners.trial import Blend

pytestmark = pytest.mark.slow
STUDIES = {
    "weighters": ["--set=weighters=equal"],
    "baselines": ["--methods=ce"],
    "ablation": [],
    "search": ["--trials=4"],
    "components": ["--finalists=1", "--set=final_seeds=2", "--set=extras=[]"],
}


@pytest.fixture(scope="module")
def sweeps(tmp_path_factory):
    """Every study in one folder, on a chequerboard that one epoch cannot learn. It gives what each printed, too."""
    home = tmp_path_factory.mktemp("learners")
    points = np.random.default_rng(0).uniform(0, 4, (600, 2))
    pd.DataFrame({"x": points[:, 0], "y": points[:, 1], "label": points.astype(int).sum(1) % 2}).to_csv(
        home / "board.csv", index=False
    )
    flags = [
        "--data=board.csv",
        "--out=s",
        *QUICK,
        "--epochs=1",
        "--seeds=1",
        "--max-members=1",
        "--components=cpc,adats",
        "--set=data.cross_fit_below=0",
    ]
    flags += [f"--set=plugins={ROOT}/examples/neighbours.py", "--learners=network,neighbours", "--set=model.widths=[4]"]
    said = {
        study: hasty.run_in(home, "sweep", study, *flags, *own, keep="report references" * (study == "components"))
        for study, own in STUDIES.items()
    }
    return home / "s", {study: one_screen(text) for study, text in said.items()}


@pytest.mark.parametrize("study", STUDIES)
def test_it_is_ranked_and_named_as_itself(sweeps, study):
    said = sweeps[1][study]
    assert "Ship the learner neighbours, with" in said
    shown = said.partition("Winner: neighbours with ")[2].partition("Report:")[0]
    assert ("seconds an epoch" in shown) == (" neighbours " not in shown) == (study == "weighters")


def test_the_page_does_not_call_it_a_network(sweeps):
    text = page(sweeps[0])
    assert "Is the model good enough?" in text and "Is the network" not in text
    assert "Ship the learner neighbours" in text and "these very networks" not in text


def test_it_has_no_part_in_what_compares_losses(sweeps):
    folder = sweeps[0]
    ece = {
        (row["method"], row["calibrator"]): float(row["ece"])
        for row in results(folder)
        if (row["stage"], row["split"]) == ("sweep", "test")
    }
    (without,) = [row for row in table(folder, "ablation") if row["Recipe"] == "Without cpc"]
    assert float(without["test ECE"]) == pytest.approx(100 * ece["ce", "none"])
    wanted = {"with": "", "without_adats": "none", "split": "test", "metric": "ece"}
    total = sum(float(row["effect"]) for row in table(folder, "effects") if wanted.items() <= row.items())
    assert total == pytest.approx(ece["cpc-only", "adats"] - ece["ce", "none"])
    assert [row["Weighter"] for row in table(folder, "weighters")] == ["ce", "equal"]
    assert "4 finished settings are too few" in page(folder)


def test_it_lacks_adats_and_training_but_no_seed(sweeps):
    folder = sweeps[0]
    (row,) = [row for row in table(folder, "baselines-post-hoc") if row["Method"] == "neighbours"]
    assert row["temperature"] and not row["adats"] and "(0 of" not in page(folder)
    winner = summary(folder)["winner"]
    assert (winner["options"], winner["training"]) == ({"neighbours": {"count": 5}}, None)


def test_a_blend_of_it_and_a_network(sweeps):
    whole = Outcome.read(SweepFolder(str(sweeps[0])))
    named = {candidate.method: candidate for candidate in whole.final}
    members = named["ce"].spec, named["neighbours"].spec
    blend = Blend(members=members, weights=(0.1, 0.9))
    mixed = named["neighbours"].records[0].model_copy(update={"key": blend.key(), "spec": blend})
    rivals = whole.plan.stages["rivals"]
    stages = whole.plan.stages | {
        "rivals": rivals.model_copy(update={"trials": rivals.trials | {"blend": (mixed.key,)}})
    }
    plan = whole.plan.model_copy(update={"winner": ("blend", "none"), "stages": stages})
    outcome = Outcome.of(whole.folder, plan, {**whole.records, mixed.key: mixed})

    said = " ".join(format_outcome(outcome).split())
    assert "Ship a blend of 2 models, with no calibrator." in said
    assert "It blends a network trained with cross-entropy and the learner neighbours" in said
    assert [step.cause for step in outcome.steps][1:3] == ["the learner", "blending"]
    assert describe(outcome.winner, plan.objective)["members"] == ["ce", "neighbours"]
    row = next(row for row in result_rows(outcome.data, plan, outcome.records) if row[0] == mixed.key)
    assert row[COLUMNS.index("model")] == "mlp+neighbours"
