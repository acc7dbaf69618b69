"""A sweep says when its answer cannot be trusted, and harms nothing of the user's."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import ROOT
from tests.helpers import miniatures as mini

SWEEP = ["sweep", "baselines", "--methods=ce,focal", "--data=d.npz", "--out=s", "--finalists=0", "--epochs=10"]
SWEEP += ["--components=cpc", "--set=training.weight_decay=0.001"]  # no AdaTS, and no search for a weight decay


def save(rows, signal):
    y = np.arange(rows) % 2
    np.savez("d.npz", x=mini.RANDOM.normal(size=(rows, 5)) + signal * y[:, None], y=y)


def test_too_little_data_is_said_before_training_and_no_interval_leaves_its_range(run):
    save(60, signal=2)
    assert "too little data" in "".join(run(*SWEEP, "--dry-run"))
    assert "too little data" in run(*SWEEP, keep="report")[0]
    page = Path("s/report.html").read_text()
    assert "too little data" in page
    bounds = np.array(re.findall(r"\[([-+]?[\d.]+), ([-+]?[\d.]+)\]", page.replace("\N{MINUS SIGN}", "-")), float)
    assert len(bounds) and np.abs(bounds).max() <= 100


@pytest.mark.parametrize("signal", [0, 1])
def test_the_verdict_opens_with_a_model_that_only_guesses(run, signal):
    save(1500, signal)
    flags = ["--methods=ce", "--epochs=4", "--set=data.cross_fit_below=0"]
    out, _ = run(*SWEEP, *flags, keep="report")
    headline = Path("s/report.html").read_text().partition("<h1>")[2][:60]
    assert ("little better than guessing" in out) == ("little better than guessing" in headline) == (signal == 0)
    assert "too little data" not in out


@pytest.mark.quick
@pytest.mark.parametrize(
    "name", ["optuna.db", "labels.safetensors", "mlflow.db", "best/a.txt", "tables/a.tex", ".lock"]
)
def test_a_file_of_the_users_is_never_replaced(run, name):
    save(60, signal=2)
    (mine := Path("s", name)).parent.mkdir(parents=True)
    mine.write_text("mine")
    assert "Choose another --out" in run(*SWEEP, status=2)[1]
    assert [path for path in Path("s").rglob("*") if path.is_file()] == [mine] and mine.read_text() == "mine"


def test_other_files_of_the_users_survive_a_sweep_and_its_resumption(run):
    save(60, signal=2)
    mine = [Path("s", name) for name in ("notes.txt", "draft.partial", "trials/notes.tmp")]
    for path in mine:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
    run(*SWEEP, keep="report")
    (edited := Path("s/tables/mine.tex")).write_text("mine")
    run(*SWEEP, keep="report")
    assert all(path.read_text() == "mine" for path in (*mine, edited))


def test_a_folder_whose_data_now_reads_differently_names_the_correction(run):
    shutil.unpack_archive(ROOT / "tests/formats/1-texts.tar.xz", filter="data")
    with Path("data.csv").open("a") as table:
        table.write("one more,yes,train\n")
    config = Path("sweep/config.yaml")
    config.write_text(config.read_text().replace("/home/user", str(Path.cwd())))
    study = json.loads(Path("sweep/plan.json").read_text())["study"]
    message = run("sweep", study, "--config=sweep/config.yaml", "--data=data.csv", "--out=sweep", status=2)[1]
    assert "correction" in message and "trials there" in message
