"""Trials that train in one pack stay trials."""

from pathlib import Path

import numpy as np
import pytest
import torch

from orchestrator.executors.worker import Worker
from tests.helpers.commands import (
    PLUGINS,
    assert_same_bytes,
    assert_tracked_once,
    records,
    results,
    stamps,
    summary,
)
from trainables.learners.training.pack import Pack

OUT = Path("s")
CHEAP = ["sweep", "components", "--data=d.csv", "--out=s", "--epochs=2", "--finalists=0", "--set=tune.weight_decays=[]"]
CHEAP += ["--preset=table"]
CHEAP += ["--set=tune.batches=2", "--set=model.widths=[4]", "--set=options.adats={epochs: 1, widths: [4]}"]
SWEEP = [*CHEAP, "--components=dual,cpc,rankmixup,adats", "--seeds=1"]


@pytest.fixture
def packs(run, monkeypatch):
    """The learners and seeds of each pack, on a table that is cross-fitted."""
    rows = np.random.default_rng(0).normal(size=(150, 3))
    Path("d.csv").write_text("a,b,label\n" + "".join(f"{a:.3f},{b:.3f},{int(a + c > 0)}\n" for a, b, c in rows))
    seen = []
    original = Pack.__init__

    def note(self, learners, seeds, *rest):
        seen.append((len(learners), len(seeds)))
        original(self, learners, seeds, *rest)

    monkeypatch.setattr(Pack, "__init__", note)
    return seen


def test_each_has_the_scores_that_it_has_alone_and_a_run_of_its_own(run, packs):
    run(*SWEEP, keep="tracking")
    assert packs == [(4, 1), (4, 1)]
    run(*SWEEP, "--set=run.pack=false", "--out=alone")
    assert len(packs) == 2
    for packed, alone in zip(results(OUT), results(Path("alone")), strict=True):
        assert [packed[key] for key in ("trial", "calibrator")] == [alone[key] for key in ("trial", "calibrator")]
        assert float(packed["nll"]) == pytest.approx(float(alone["nll"]), abs=1e-4)
    assert_tracked_once(summary(OUT)["mlflow"]["tracking_uri"], trials=8, epochs=2)


@pytest.mark.parametrize("screen", [[], ["--screen", "--set=screen.leaders=2"]])
def test_a_pack_that_was_cut_off_while_it_was_saved_trains_again_as_the_same_pack(run, packs, monkeypatch, screen):
    run(*SWEEP, *screen, "--out=calm")
    original = Worker.complete

    def once(*arguments):
        original(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Worker, "complete", once)
        run(*SWEEP, *screen, status=130)
    saved, cut_off = stamps(OUT, "model.safetensors"), packs[-1]
    packs.clear()
    run(*SWEEP, *screen)
    assert len(saved) == 1 and saved.items() < stamps(OUT, "model.safetensors").items() and packs[0] == cut_off
    assert_same_bytes(Path("calm"), OUT)


def test_one_that_diverges_fails_alone_and_a_plugin_runs_alone(run, packs):
    wild = ["--components=acls,cpc,nan", "--set=options.acls={scale: 1.0e+300, margin: 0}", f"--set=plugins={PLUGINS}"]
    _, err = run(*SWEEP, *wild, status=1)
    assert packs == [(4, 1)] and "(seed 0) failed: The loss became" in err
    assert {record["method"] for record in records(OUT) if record["status"] == "finished"} == {"ce", "cpc-only"}


def test_a_pack_that_runs_out_of_memory_is_tried_again_one_trial_at_a_time(run, packs, monkeypatch):
    def too_large(self):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(Pack, "run_epoch", too_large)
    assert run(*SWEEP, "--components=dual")[1].count("A pack of trials will be tried again") == 1
    assert packs == [(2, 1)] and [record["status"] for record in records(OUT)] == ["finished"] * 2


def test_cheap_subsets_get_three_seeds_in_packs_that_fit_the_memory(run, packs, monkeypatch):
    assert "6 trials" in run(*CHEAP, "--components=dual", "--dry-run")[0]
    packs.clear()
    run(*CHEAP, "--components=dual")
    assert packs == [(2, 3)] and {row["seed"] for row in results(OUT)} == {"0", "1", "2"}
    monkeypatch.setattr("orchestrator.run.memory.step_bytes", lambda *_: 4e6)  # six fits each, so five trials fit
    run(*CHEAP, "--components=dual", "--out=smaller")
    assert packs[1:] == [(2, 2), (2, 1)]


def test_the_weight_decays_are_one_pack_with_the_same_answer(run, packs):
    tuned = [*SWEEP, "--components=dual", "--set=tune.weight_decays=[10, 1, 0.1, 0.01]"]
    said = [run(*tuned, f"--set=run.pack={pack}", f"--out={pack}")[1] for pack in ("true", "false")]
    assert packs[0] == (4, 1) and len({text.partition("weight decay of ")[2].split(",")[0] for text in said}) == 1
