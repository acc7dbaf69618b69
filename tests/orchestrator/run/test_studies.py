import json
import shutil
from pathlib import Path

import pytest

from search_spaces.documents import flattened, read_document
from search_spaces.methods import PUBLISHED
from tests.helpers import ROOT
from tests.helpers.commands import (
    FINISHED,
    TINY,
    assert_tracked_once,
    mlflow_runs,
    peacock,
    records,
    results,
    stamps,
    summary,
)
from tests.helpers.reading import learners, settings
from trainables import Weighter

OUT = Path("sweeps/digits")


def test_components_plans_64_trainings_for_128_candidates():
    planned = list(learners("components", settings()).values())
    assert len(planned) == len(set(planned)) == 64
    assert len({v.recipe.label(calibrator) for v in planned for calibrator in ("none", "adats")}) == 128
    assert planned[-1].recipe.label("adats") == "adafocal+dual+maxent+cpc+rankmixup+acls+adats"


def test_each_subset_trains_once_and_nothing_after_training_trains_again(run):
    sweep = ["sweep", "components", *TINY, "--set=data={generated_shift: true}"]
    run(*sweep, "--components=cpc,dual,maxent", keep="tracking")
    trained = stamps(OUT)
    assert len(trained) == len({row["components"] for row in results(OUT)}) == 8

    run(
        *sweep,
        "--components=dual,maxent,cpc,adats",
        "--set=options.acls.margin=3",
        "--calibrators=vector",
        keep="tracking",
    )
    assert stamps(OUT) == trained
    assert len({row["components"] for row in results(OUT)}) == 16
    assert {row["calibrator"] for row in results(OUT)} == {
        "none",
        "temperature",
        "shift-temperature",
        "adats",
        "vector",
    }
    assert_tracked_once(summary(OUT)["mlflow"]["tracking_uri"], trials=8, epochs=1)


def test_an_active_option_makes_new_trials_under_distinct_names(run):
    for margin in (6, 3):
        run("sweep", "components", *TINY, "--components=acls", f"--set=options.acls.margin={margin}")
    names = sorted({row["method"] for row in results(OUT)})
    assert len(records(OUT)) == len(names) == 3 and names[0] == "acls" and names[1].startswith("acls@")


def test_more_seeds_and_other_studies_reuse_trials(run):
    flags = [*TINY, "--components=dual,cpc,adats"]
    run("sweep", "components", *flags)
    trained = stamps(OUT)
    out, _ = run("sweep", "ablation", *flags)
    assert stamps(OUT) == trained
    assert all(f"\n{row} " in out for row in ("all", "without dual", "without cpc", "without adats", "ce"))
    run("sweep", "ablation", *flags, "--seeds=2")
    assert len(stamps(OUT)) == 8 and trained.items() <= stamps(OUT).items()


@pytest.mark.parametrize(
    "change, shown",
    [
        ("--epochs=4", "training.epochs: 1 -> 4"),
        ("--set=data.split_seed=1", "data.split_seed: 0 -> 1"),
    ],
)
def test_other_data_or_training_in_the_folder_is_refused(run, finished_sweep, change, shown):
    before = (OUT / "config.yaml").read_text()
    assert shown in run(*FINISHED, change, status=2)[1]
    assert (OUT / "config.yaml").read_text() == before


def test_every_baseline_trains(run):
    run("sweep", "baselines", *TINY)
    assert {row["method"] for row in results(OUT)} == {*PUBLISHED, "peacock", "peacock-equal"}
    modes = {row["method"]: row["mixup_mode"] for row in results(OUT)}
    assert (modes["ce"], modes["peacock"], modes["rankmixup"]) == ("", "fast", "full")


def test_weighters_reports_weights_and_speed(run):
    out, _ = run("sweep", "weighters", *TINY, "--epochs=3")
    assert {row["weighter"] for row in results(OUT)} == {"", *Weighter.registered()}
    assert "seconds an epoch" in out and "maxent 0.33, cpc 0.33, rankmixup 0.33" in out


def test_mdca_can_join_the_subsets(run):
    run("sweep", "components", *TINY, "--components=mdca,cpc")
    assert {row["components"] for row in results(OUT)} == {"none", "cpc", "mdca", "cpc+mdca"}


def test_a_moved_folder_opens_and_its_config_repeats_the_sweep(run, tmp_path):
    run(*FINISHED, keep="tracking")
    trained = stamps(OUT)
    moved = OUT.rename(tmp_path / "moved 100% ?")
    # In a new process, since MLflow's client remembers where each run's files go.
    peacock("sweep", "baselines", "--config", moved / "config.yaml", "--out", moved)
    assert stamps(moved) == trained and not list((tmp_path / "sweeps").iterdir())
    _, _, children = mlflow_runs(summary(moved)["mlflow"]["tracking_uri"])
    assert children[0].info.artifact_uri.startswith(moved.as_uri())
    assert json.loads(run("status", moved, "--json")[0])["state"] == "finished"


def test_the_databases_are_rebuilt_from_the_records(run):
    sweep = ["sweep", "baselines", "--methods=peacock", *TINY, "--epochs=3"]
    run(*sweep, keep="tracking")
    trained = stamps(OUT)
    run("fetch", OUT, "--out=copy")
    assert not list(Path("copy").glob("*.db"))
    Path("copy/optuna.db").write_text("damaged" * 100)
    run(*sweep, "--out=copy", keep="tracking")
    assert results(Path("copy")) == results(OUT) and stamps(OUT) == trained
    assert_tracked_once(summary(Path("copy"))["mlflow"]["tracking_uri"], trials=2, epochs=3)


def test_only_the_best_keep_their_weights_when_space_is_short(run):
    sweep = ["sweep", "components", *TINY, "--set=run.keep_weights_mb=0"]
    run(*sweep, "--components=dual,cpc")
    kept = {record["method"] for record in records(OUT) if record["key"] in stamps(OUT, "model.safetensors")}
    assert kept == {"ce", summary(OUT)["tied"][0]["method"]} and (OUT / "best/model.safetensors").exists()
    assert not stamps(OUT, "checkpoint.pt")
    trained = stamps(OUT)
    before = results(OUT)
    run(*sweep, "--components=dual,cpc", "--calibrators=vector")  # needs the logits only
    assert stamps(OUT) == trained
    run(*sweep, "--components=dual,cpc,adats")  # needs features, so lost weights are trained again
    assert [row for row in results(OUT) if row["calibrator"] not in ("adats", "vector")] == before


def test_a_plugin_joins_the_subsets_and_editing_it_retrains_only_its_trials(run, tmp_path):
    plugin = Path(shutil.copy(ROOT / "examples/logit_penalty.py", tmp_path))
    sweep = ["sweep", "components", *TINY, "--components=cpc,logit-penalty", f"--set=plugins={plugin}"]
    run(*sweep)
    before = stamps(OUT)
    assert "cpc+logit-penalty" in {row["components"] for row in results(OUT)}
    plugin.write_text(plugin.read_text().replace(".square()", ".abs()"))
    run(*sweep)
    new = [record for record in records(OUT) if record["key"] not in before]
    assert before.items() <= stamps(OUT).items()
    assert sorted(record["method"] for record in new) == ["cpc+logit-penalty", "logit-penalty"]


def test_plugins_can_bring_every_kind_of_part(run):
    config = ROOT / "examples/spirals.yaml"
    run("sweep", "components", "--config", config, "--epochs=3", "--finalists=0", "--out=spirals")
    rows = results(Path("spirals"))
    assert {row["split"] for row in rows} == {"val", "test", "shift/noisier"}
    assert "shrink" in {row["calibrator"] for row in rows} and "inverse" in {row["weighter"] for row in rows}


def test_a_dry_run_counts_and_estimates_but_writes_nothing(run):
    sweep = ["sweep", "components", *TINY, "--components=dual,cpc,adats"]
    out, _ = run(*sweep, "--dry-run")
    assert "4 trials, 0 already done, 4 to train" in out and "MB more on disk" in out and not OUT.exists()
    run(*sweep, "--components=dual")
    assert "4 trials, 2 already done, 2 to train" in run(*sweep, "--dry-run")[0]


def test_mlflow_holds_every_setting(run):
    run(*FINISHED, "--components=adats", keep="tracking")
    run(*FINISHED, "--components=adats", "--set=run.retries=5", keep="tracking")
    _, parent, children = mlflow_runs(summary(OUT)["mlflow"]["tracking_uri"])
    assert set(flattened(read_document(OUT / "config.yaml"))) - {"format_version"} == set(parent.data.params)
    assert (parent.data.params["run.retries"], parent.data.tags["run.retries"]) == ("2", "5")
    for child in children:
        assert {"data.split_seed", "training.lr", "model.widths", "accuracy_margin"} <= set(child.data.params)
        assert child.data.tags["adats.epochs"] == "2"
