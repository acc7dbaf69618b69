"""Where shifts are many and large, trials keep each row's outcome in the place of its logits."""

from pathlib import Path

import pytest
from safetensors.torch import load_file

from orchestrator.results.outcome import Outcome
from orchestrator.results.predictions import SavedPredictions
from orchestrator.store import retention
from orchestrator.store.folder import SweepFolder
from tests.helpers import miniatures as mini
from tests.helpers.commands import QUICK, records, results, stamps

SWEEP = ["sweep", "components", "--preset=cifar10-small", "--set=data={name: cifar10}", "--data=data", *QUICK]
SWEEP += ["--epochs=1", "--components=cpc,adats", "--finalists=1", "--set=final_seeds=2", "--set=extras=[]"]
SWEEP += ["--set=data.generated_shift=false", "--set=model.widths=[4]"]


def shifted_margin(path):
    """Of the NLL, between the best two methods."""
    folder = SweepFolder(str(path))
    first, second, *_ = Outcome.read(folder).deciding.methods()
    return SavedPredictions(folder).between(first, second, "shift")["nll"].margin


def test_brief_outcomes_give_the_same_answer_and_a_report(run, monkeypatch):
    mini.cifar_c(Path("data"))
    monkeypatch.setattr(retention, "MOST_WHOLE_SHIFTS", 0)
    run(*SWEEP, "--out=whole")
    monkeypatch.setattr(retention, "_LARGEST_WHOLE_BYTES", 0)
    run(*SWEEP, "--out=brief")
    whole, brief = Path("whole"), Path("brief")
    for record in records(brief):
        folder = brief / "trials" / record["key"]
        kept = {name for path in folder.glob("*.safetensors") for name in load_file(path)}
        may_join_an_ensemble = record["stage"] == "final" and "members" not in record["spec"]
        assert ("shift/fog/1" in kept) == may_join_an_ensemble and "logits:shift/fog/1" not in kept
    assert results(brief) == results(whole)
    assert 0 < shifted_margin(brief) == pytest.approx(shifted_margin(whole), rel=1e-4)
    run("report", brief)
    assert "Calibration by severity" in (brief / "report.html").read_text()

    trained = stamps(brief)
    run(*SWEEP, "--out=brief", "--calibrators=vector")
    shifted = [row for row in results(brief) if row["split"] == "shift/fog/1"]
    assert stamps(brief) == trained
    assert {row["trial"] for row in shifted if row["calibrator"] == "vector"} == {row["trial"] for row in shifted}
