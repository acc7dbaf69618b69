"""The baseline gets everything that the winner gets."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from orchestrator.run.training import ensembles
from peacock import load_bundle
from tests.helpers import miniatures as mini
from tests.helpers.commands import QUICK, TINY, records, results, scored_probabilities, stamps, summary
from tests.orchestrator.results.winners import an_ensemble, record_winner

OUT = Path("s")
SWEEP = ["sweep", "components", "--components=cpc", *QUICK, "--finalists=1", "--out=s", "--set=final_calibrators=[]"]


def test_extras_ensembles_and_calibrators_reach_the_baseline_too(run):
    images = mini.tinted("d.npz", 400)
    flags = [*SWEEP, "--data=d.npz", "--preset=images", "--set=model.widths=[4]", "--set=final_seeds=2"]
    flags += ["--set=accuracy_margin=1", "--set=clean_margin=100"]
    run(*flags)
    record_winner(OUT, an_ensemble)
    out, _ = run(*flags, keep="report")
    rows = pd.DataFrame(results(OUT))
    tried = set(rows.query("stage == 'extras'")["method"])
    assert tried == {f"{m}+{extra}" for m in ("ce", "cpc-only") for extra in ("augmix", "trivialaugment", "ema")}
    final = rows.query("stage == 'final' and method != 'greedy+ensemble'")
    forms = {
        name: {
            (m.removeprefix(name), c)
            for m, c in zip(final["method"], final["calibrator"], strict=True)
            if m.startswith(name)
        }
        for name in ("ce", "cpc-only")
    }
    assert forms["ce"] == forms["cpc-only"] >= {("+ensemble", "shift-temperature"), ("", "structured-matrix")}
    assert set(rows.query("components == 'none' and calibrator == 'temperature'")["method"]) == {"ce"}
    assert "calib_shift" not in set(rows["split"])

    report = summary(OUT)
    assert report["fair_baseline"]["trials"] == report["baseline"]["trials"]
    assert report["credit"][0]["method"] == "ce" and report["credit"][-1]["method"] == report["winner"]["method"]
    assert "Ship an ensemble of 2 networks" in out and "2 times as large" in (OUT / "report.html").read_text()
    assert f"takes {1000 * report['serving']['megabytes']:.0f} kB" in " ".join(out.split())
    assert "What is the gain due to?" in (OUT / "report.html").read_text()
    bundle = load_bundle(OUT / "best")
    assert np.abs(bundle.predict(images) - scored_probabilities(OUT)).max() < 1e-5
    exported = torch.export.export(bundle.module, (torch.tensor(images),)).module()
    assert np.allclose(exported(torch.tensor(images)).detach(), bundle.predict(images), atol=1e-5)
    run("calibrate", OUT / "best", "--data=d.npz", "--out=again", "--calibrators=temperature")
    assert Path("again/model.safetensors").read_bytes() == (OUT / "best/model.safetensors").read_bytes()
    assert load_bundle("again").predict(images).shape == (len(images), len(bundle.classes))

    done = stamps(OUT, "record.json")
    run(*flags)
    run(*flags, "--max-members=1")
    assert stamps(OUT, "record.json") == done and not any(own["members"] for own in summary(OUT)["finalists"])


def test_the_verdict_names_each_kind_of_network_in_an_ensemble(run, monkeypatch):
    monkeypatch.setattr(ensembles, "greedy_members", lambda groups, *_: [own[seed] for seed, own in enumerate(groups)])
    flags = ["sweep", "components", *TINY, "--out=s", "--finalists=1", "--set=final_seeds=2", "--set=extras=[]"]
    flags += ["--set=accuracy_margin=1", "--set=clean_margin=100", "--set=final_calibrators=[]"]
    run(*flags)
    record_winner(OUT, lambda candidates: next(own for own in candidates if own.method == "greedy+ensemble"))
    kinds = re.search(r"They are of 2 kinds: (.*?)\.", " ".join(run(*flags)[0].split()))[1].split("; ")
    assert sorted(kinds) == ["a network trained with cross-entropy", "a network trained with dual focal loss"]


@pytest.mark.parametrize("flags, backbones", [([], 1), (["--finetune", "--set=finetune.lr=3e-3"], 2)])
def test_an_ensemble_of_heads_shares_its_backbone_unless_fine_tuned(run, flags, backbones):
    mini.dinov2(Path("model"))
    images = mini.tinted("d.npz", 400)
    weak = ["--epochs=1", "--set=training={lr: 0.001, weight_decay: 0.3}", "--set=data.generated_shift=false"]
    backbone = "--set=backbone={name: model, precision: float32}"
    sweep = [*SWEEP, "--data=d.npz", backbone, "--set=final_seeds=2", *weak, *flags]
    run(*sweep)
    record_winner(OUT, an_ensemble)
    run(*sweep)
    bundle = load_bundle(OUT / "best")
    assert sum(name.endswith("adapter") for name, _ in bundle.module.named_modules()) == backbones
    assert np.abs(bundle.predict(images) - scored_probabilities(OUT)).max() < 1e-4


def site(path, count, seed):
    random = np.random.default_rng(seed)
    labels = np.arange(count) % 2
    pd.DataFrame({"x": random.normal(labels * 2), "y": random.normal(size=count), "label": labels}).to_csv(
        path, index=False
    )


def test_a_real_site_calibrates_and_chooses_and_others_are_reported_by_name(run):
    for seed, name in enumerate(["d", "bergen", "oslo", "tromso"]):
        site(f"{name}.csv", 200, seed)
    flags = ["sweep", "baselines", "--methods=ce", *QUICK, "--data=d.csv", "--out=s", "--shift=oslo.csv"]
    flags += ["--components=cpc", "--set=final_calibrators=[]"]
    assert "cannot both choose" in run(*flags, "--val-shift=oslo.csv", status=2)[1]
    out, err = run(*flags, "--shift=tromso.csv", "--val-shift=bergen.csv", "--finalists=1", "--set=final_seeds=1")
    assert "calib_shift 100, val_shift 100" in err and "Ranked by nll on val and val_shift" in out
    assert re.search(r"the 2 sites tested.* On (oslo|tromso), the worst,", " ".join(out.split()))
    assert summary(OUT)["fair_baseline"]["calibrator"] == "shift-temperature"
    assert "input-temperature" in {row["calibrator"] for row in results(OUT)}


@pytest.mark.parametrize("mislabelled, winner", [(0.6, "brier"), (0, "ce")])
def test_a_loss_wins_where_it_truly_is_better(run, mislabelled, winner):
    """Wrong labels far from the boundary tilt cross-entropy's line. The Brier score is bounded, and lets them go."""
    random = np.random.default_rng(0)
    x = random.normal(size=(3000, 2))
    labels = 4 * x.sum(1) + random.logistic(size=3000) > 0
    splits = np.repeat(["train", "val", "test"], 1000)
    labels ^= (splits == "train") & (abs(x[:, 0]) > 1.3) & (random.random(3000) < mislabelled)
    arrays = {
        f"{name}_{own}": values[splits == own] for own in set(splits) for name, values in (("x", x), ("y", labels))
    }
    np.savez("d.npz", **arrays)
    training = "--set=training={optimizer: adamw, lr: 0.5, weight_decay: 0, batch_size: 1000, epochs: 20}"
    flags = ["--set=model={name: mlp, widths: []}", training, "--finalists=1", "--set=final_calibrators=[]"]
    flags += ["--set=auto_calibrators=false"]
    out, _ = run("sweep", "baselines", "--methods=brier", "--components=cpc", "--data=d.npz", "--out=s", *flags)
    report = summary(OUT)
    assert (
        report["winner"]["method"] == json.loads((OUT / "best/bundle.json").read_text())["origin"]["method"] == winner
    )
    won, plain = (report[name]["metrics"]["test"]["nll"] for name in ("winner", "baseline"))
    assert (won < 0.9 * plain) == ("(clearly better)" in " ".join(out.split())) == bool(mislabelled)


@pytest.mark.parametrize(
    "rows, flags, tried",
    [
        (200, [], {"platt", "beta"}),
        (1300, [], {"platt", "beta", "isotonic"}),
        (200, ["--set=skip_calibrators=beta"], {"platt"}),
        (200, ["--set=auto_calibrators=false"], set()),
    ],
)
def test_the_finalists_of_two_classes_get_the_calibrators_for_two(run, rows, flags, tried):
    """Isotonic regression needs 500 rows to fit on."""
    site("d.csv", rows, 0)
    sizes = [f"--set=data.calib_size={rows * 2 // 5}", "--set=final_seeds=1", "--set=final_calibrators=[]"]
    run("sweep", "baselines", "--methods=ce", *TINY, "--data=d.csv", "--out=s", "--finalists=1", *sizes, *flags)
    fitted = {(row["stage"], row["calibrator"]) for row in results(OUT)}
    assert {pair for pair in fitted if pair[1] in ("platt", "beta", "isotonic")} == {("final", name) for name in tried}


def test_a_tuned_finalist_brings_cross_entropy_with_its_training(run):
    flags = ["--set=search.optimizer=true", "--set=extras=[]", "--max-members=1", "--set=final_seeds=1"]
    flags += ["--set=accuracy_margin=1", "--set=clean_margin=100", "--trials=5", "--finalists=3"]
    flags += ["--epochs=1", "--set=model.widths=[4]", "--set=auto_calibrators=false"]
    run("sweep", "search", *SWEEP[2:], *flags)
    final = [record["spec"]["learner"]["options"] for record in records(OUT) if record["stage"] == "final"]
    trainings = {json.dumps(spec["training"]) for spec in final}
    assert len(trainings) > 1
    assert trainings == {json.dumps(spec["training"]) for spec in final if not spec["recipe"]["losses"]}


@pytest.mark.quick
@pytest.mark.parametrize(
    "flags, message",
    [
        (["--set=extras=augmx"], "Did you mean 'augmix'"),
        (["--set=training.augmentation=augmx"], "Did you mean 'augmix'"),
        (["--data=d.csv", "--set=extras=augmix"], "augmix needs images"),
        (["--data=d.csv", "--calibrators=shift-temperature"], "cannot be fitted on calib_shift"),
        (["--max-members=0"], "max_members"),
    ],
)
def test_refused(run, flags, message):
    site("d.csv", 200, 0)
    assert message in run(*SWEEP, *flags, status=2)[1]
