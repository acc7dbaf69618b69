import base64
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from sklearn.datasets import load_digits

from tests.helpers import hasty
from tests.helpers import miniatures as mini
from tests.helpers.commands import PLUGINS, QUICK, TINY, results, summary
from tests.orchestrator.report.reading import NASTY, assert_compiles, needs_latex, page, table


def digits(path, scramble_test=False):
    images, labels = load_digits(n_class=len(NASTY), return_X_y=True)
    images = (images.reshape(-1, 8, 8) * 15).astype(np.uint8)
    test_labels = np.random.default_rng(0).permutation(labels[300:400]) if scramble_test else labels[300:400]
    np.savez(
        path, x_train=images[:300], y_train=labels[:300], x_test=images[300:400], y_test=test_labels, classes=NASTY
    )
    return [f"--data={path}", "--set=model.widths=[]", "--set=data.cross_fit_below=0", *QUICK, "--epochs=2"]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    home = tmp_path_factory.mktemp("whole")
    flags = ["--components=adafocal,cpc,acls,adats", "--finalists=1", "--set=final_seeds=2", "--set=extras=[]"]
    hasty.run_in(
        home, "sweep", "components", *digits(home / "d.npz"), *flags, "--out=s", keep="references report figures"
    )
    return home / "s"


@pytest.mark.slow
def test_the_page_of_a_whole_sweep(whole):
    text = page(whole)
    assert re.search(r"<body>\s*<h1>.*(Keep cross-entropy|Ship) ", text) and re.search(
        "On test data.*accuracy is", text
    )
    assert "Exact Shapley" in text and "cannot be known" not in text
    assert "<script" not in text and "&lt;script&gt;" in text and not re.search(r'(src|href)="(?!data:|#)', text)
    pictures = [ElementTree.fromstring(base64.b64decode(data)) for data in re.findall(r'base64,(.*?)"', text)]
    assert any(NASTY[2] in "".join(picture.itertext()) for picture in pictures)
    for title in ("Calibration by class", "Interactions", "16 subsets", "Weights of", "Gammas of", "Clean against"):
        assert f'alt="{title}' in text


@pytest.mark.slow
def test_its_tables_hold_the_trials_scores(whole):
    rows = [row for row in results(whole) if row["split"] == "test"]
    ece = {(r["components"], r["calibrator"]): float(r["ece"]) for r in rows if r["stage"] == "sweep"}
    wanted = {"with": "", "without_adats": "none", "kind": "shapley", "split": "test", "metric": "ece"}
    total = sum(float(row["effect"]) for row in table(whole, "effects") if wanted.items() <= row.items())
    assert total == pytest.approx(ece["adafocal+cpc+acls+adats", "adats"] - ece["none", "none"])

    final = [
        100 * float(r["ece"]) for r in rows if (r["stage"], r["method"], r["calibrator"]) == ("final", "ce", "none")
    ]
    row = table(whole, "finalists-scores")[1]
    assert [float(row[name]) for name in ("ce", "ce sd")] == pytest.approx([np.mean(final), np.std(final, ddof=1)])
    assert "'=1+1" in table(whole, "finalists-classes")[0]


@pytest.mark.slow
@needs_latex
def test_its_tables_compile(whole):
    assert_compiles(whole / "tables")


def test_it_is_written_again_on_another_metric_and_split(whole, run):
    folder = shutil.copytree(whole, Path("s"))
    Path("s/tables/mine.tex").touch()
    run("report", "s", "--metric=nll", "--split=val")
    assert "does to NLL on val" in page(folder) and Path("s/tables/mine.tex").exists()
    assert "Did you mean 'test'" in run("report", "s", "--split=tst", status=2)[1]


def test_changing_test_labels_changes_no_choice(run):
    flags = ["--components=cpc,acls", "--finalists=2", "--set=final_seeds=2", "--set=extras=augmix"]
    for name, scramble in (("true", False), ("scrambled", True)):
        run("sweep", "components", *digits(f"{name}.npz", scramble), *flags)
    first, second = (summary(Path("sweeps", name)) for name in ("true", "scrambled"))

    def choices(report):
        candidates = [report["winner"], *report["finalists"]]
        return report["tied"], [(c["method"], c["calibrator"], c["score"]) for c in candidates]

    assert choices(first) == choices(second)
    assert first["winner"]["metrics"]["test"]["accuracy"] > second["winner"]["metrics"]["test"]["accuracy"] + 0.3
    assert len({path.read_bytes() for path in Path("sweeps").glob("*/best/model.safetensors")}) == 1


def test_an_unfinished_sweep_with_a_failed_seed(run):
    broken = [f"--set=plugins={PLUGINS}", "--components=cpc,acls,nan"]
    run("sweep", "ablation", *TINY, *broken, status=1)
    plan = Path("sweeps/digits/plan.json")
    plan.write_text(plan.read_text().replace('"complete": true', '"complete": false'))
    said = run("report")[0]
    assert said.startswith("3 of 5 trials failed") and "So far, " in said
    assert all(text in page(plan.parent) for text in ("is unfinished", "With one seed", "Failed: ", "n/a (0 of 1)"))


def test_a_report_gathers_the_studies_of_its_folder(run):
    mini.cifar_c(Path("data"))
    flags = ["--preset=cifar10-small", "--set=data={name: cifar10}", "--data=data", *QUICK, "--epochs=1"]
    flags += ["--set=model.widths=[4]"]
    run("sweep", "weighters", *flags, "--components=cpc", "--set=weighters=equal,dwa")
    run("sweep", "ablation", *flags, "--components=cpc,acls,dual")
    run("sweep", "search", *flags, "--components=cpc,acls", "--trials=9", keep="report")
    folder = Path("sweeps/cifar10-small")
    assert all(text in page(folder) for text in ("not Shapley", "Calibration by severity", "Parameter importances"))
    assert [row["Sum"] and round(float(row["Sum"]), 6) for row in table(folder, "weighters")] == ["", 1, 1]
    assert len(table(folder, "ablation")) == 4
