"""--minutes, with made-up costs, so that no test depends on the clock's speed."""

from pathlib import Path

import pytest

from orchestrator.run import budget
from orchestrator.run.encode import Encoding
from orchestrator.run.estimate import Cost
from tests.helpers import miniatures as mini
from tests.helpers.commands import records, stamps, summary

OUT = Path("sweeps/digits")
SMALL = ["--set=model.widths=[4]", "--set=data.generated_shift=false"]


@pytest.mark.parametrize("study", ["components", "weighters"])
def test_with_no_time_at_all_there_is_still_a_bundle_and_a_report(run, study):
    _, err = run("sweep", study, "--minutes=1e-6", *SMALL, "--set=options.adats.epochs=1", keep="report")
    assert "1 of 12 epochs" in err and "the sweep stage leaves out" in err
    assert (OUT / "best/bundle.json").exists() and (OUT / "report.html").exists()
    assert summary(OUT)["trials"] == {"finished": 1, "failed": 0, "pruned": 0, "unfinished": 0, "total": 1}
    trained = stamps(OUT)
    run("sweep", "baselines", "--methods=ce", "--finalists=0", *SMALL, "--set=options.adats.epochs=1")
    assert stamps(OUT) == trained  # a later launch keeps to the shorter training


def test_it_plans_the_least_harmful_savings_that_fit(run, monkeypatch):
    monkeypatch.setattr(budget, "trial_cost", lambda *_: Cost(3600, 0, 0))
    flags = ["--components=dual,cpc", "--seeds=2", "--epochs=1", "--set=final_calibrators=[]"]
    flags += ["--set=extras=[]", "--max-members=1", *SMALL]
    assert (
        "To fit --minutes: one seed for each method; 2 finalists on 2 seeds."
        in run("sweep", "components", *flags, "--minutes=780")[1]
    )
    assert sorted(record["stage"] for record in records(OUT)) == ["final"] * 6 + ["sweep"] * 4


def test_slow_encoding_gets_a_smaller_input_which_later_launches_keep(run, monkeypatch):
    mini.roberta(Path("model"))
    Path("d.csv").write_text("text,label\n" + "".join(f"{mini.sentence()},{n % 2}\n" for n in range(60)))
    monkeypatch.setattr(Encoding, "seconds", lambda *_: 1e9)
    sweep = ["sweep", "baselines", "--methods=ce", "--data=d.csv", "--set=backbone.name=model", "--finalists=0"]
    sweep += ["--epochs=1", "--components=dual"]
    assert "backbone.max_tokens is 32 instead of 128" in run(*sweep, "--minutes=60")[1]
    trained = stamps(Path("sweeps/d"))
    run(*sweep)
    assert stamps(Path("sweeps/d")) == trained


def test_the_command_whose_epochs_were_cut_resumes(run):
    sweep = ["sweep", "components", "--components=cpc", "--finalists=0", "--screen"]
    assert "1 of 5 epochs" in run(*sweep, "--epochs=5", "--minutes=1e-6")[1]
    trained = stamps(OUT)
    run(*sweep, "--epochs=5", "--minutes=1e-6")
    assert stamps(OUT) == trained
    run(*sweep, "--epochs=5")
    assert [record["spec"]["learner"]["options"]["training"]["epochs"] for record in records(OUT)] == [1, 1]
    assert "training.epochs: 1 -> 6" in run(*sweep, "--epochs=6", status=2)[1]
