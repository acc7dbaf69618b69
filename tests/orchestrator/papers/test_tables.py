"""Every file that docs/papers.md names is made from stored miniature sweeps, with the right figures in it."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from orchestrator.papers.combined import Ranks
from orchestrator.papers.weighters import toy_descent
from orchestrator.report.table import Figure
from tests.helpers import ROOT, hasty
from tests.helpers.commands import summary
from tests.orchestrator.report.reading import assert_compiles, needs_latex, page, table

pytestmark = pytest.mark.slow
COMPONENTS = ["adafocal", "dual", "maxent", "cpc", "rankmixup"]


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    """`images` has the three studies of the Peacock paper, `comments` is CivilComments, and `masks` segmentation."""
    root = tmp_path_factory.mktemp("papers")
    shutil.unpack_archive(ROOT / "tests/orchestrator/papers/sweeps.tar.xz", root, filter="data")
    hasty.run_in(root, "report", "images", keep="figures")
    for arguments in (["comments"], ["masks"], ["images", "comments", "masks", "--out=all"]):
        hasty.run_in(root, "report", *arguments)
    return root


def cell(rows, column, **labels):
    (row,) = [row for row in rows if labels.items() <= row.items()]
    return float(row[column])


def scores(folder, metric, method, calibrator="none", split="test"):
    """One for each seed."""
    rows = pd.read_csv(folder / "results.csv")
    return rows[(rows.method == method) & (rows.calibrator == calibrator) & (rows.split == split)][metric].to_numpy()


def test_every_file_that_the_docs_name_is_made(reports):
    maps = (ROOT / "docs/papers.md").read_text().partition("## Claims")[0]
    named = set(re.findall(r"`([\w-]+\.(?:tex|pdf))`", maps))
    made = {path.name for path in reports.glob("*/tables/*") if path.stat().st_size > 50}
    assert len(named) >= 15 and named <= made


def test_table_10_is_scored_before_adats(reports):
    folder = reports / "images"
    rows = table(folder, "ablation")
    before, after = (100 * scores(folder, "ece", "peacock", name).mean() for name in ("none", "adats"))
    assert cell(rows, "test ECE", Recipe="Without acls") == pytest.approx(before) != after


@pytest.mark.parametrize("calibrator, equation", [("none", "Eq. 12"), ("adats", "Eq. 13, after adats")])
def test_the_bound_compares_squares_and_says_whether_it_holds(reports, calibrator, equation):
    folder = reports / "images"
    own = np.mean((100 * scores(folder, "ece", "peacock", calibrator)) ** 2)
    parts = np.mean([(100 * scores(folder, "ece", name, calibrator)) ** 2 for name in COMPONENTS])
    rows = table(folder, "bound")
    (row,) = [r for r in rows if (r["Combination"], r["Split"], r["Bound"]) == ("peacock", "test", equation)]
    assert [float(row["Its own"]), float(row["Its components'"])] == pytest.approx([own, parts])
    assert row["Verdict"] == ("holds" if own <= parts else "FAILS")
    failed = sum(row["Verdict"] == "FAILS" for row in rows)
    assert f"The bound fails in {failed} of {len(rows)} cases" in page(folder)


def test_the_further_rows_and_columns_hold_the_trials_scores(reports):
    folder = reports / "images"
    for label, metric in {"NLL": "nll", "AdaECE": "adaece", "OE": "oe"}.items():
        shown = cell(table(folder, "baselines-scores"), "cpc", Split="test", Metric=label)
        assert shown == pytest.approx((1 if metric == "nll" else 100) * scores(folder, metric, "cpc").mean())
    shown = cell(table(folder, "baselines-post-hoc"), "temperature", Method="fl+mdca")
    assert shown == pytest.approx(1000 * scores(folder, "sce", "fl+mdca", "temperature").mean())
    assert cell(table(folder, "baselines-mdca"), "test NLL", Method="ce") == pytest.approx(
        scores(folder, "nll", "ce").mean()
    )


def test_the_combined_report_has_a_column_for_each_sweep(reports):
    rows = table(reports / "all", "ranks-test-ece")
    for name in ("images", "comments", "masks"):
        assert cell(rows, name, Method="ce") == pytest.approx(100 * scores(reports / name, "ece", "ce").mean())
    assert {row["Method"] for row in rows if row["Mean rank"]} == {"ce", "fl+mdca"}
    assert "comments" not in table(reports / "all", "ranks-shift-ece")[0]


@needs_latex
def test_the_combined_tables_compile(reports):
    assert_compiles(reports / "all/tables")


def test_a_combined_report_replaces_nothing_else(reports, run):
    sweeps = [reports / "images", reports / "masks"]
    assert "Add --out" in run("report", *sweeps, status=2)[1]
    assert "named twice" in run("report", sweeps[0], sweeps[0], "--out=both", status=2)[1]
    assert "is a sweep" in run("report", *sweeps, f"--out={sweeps[0]}", status=2)[1]
    Path("report.html").write_text("mine")
    assert "not Peacock's" in run("report", *sweeps, "--out=.", status=2)[1]
    assert Path("report.html").read_text() == "mine" and summary(sweeps[0])["winner"]


def test_ranks_share_ties_and_leave_out_a_method_that_lacks_a_seed():
    def column(**values):
        return {name: Figure(own, planned=2) for name, own in values.items()}

    columns = {"x": column(a=[1, 1], b=[2, 2], c=[0]), "y": column(a=[5, 5], b=[4, 6], c=[0, 0])}
    assert Ranks(columns).means == {"a": 1.25, "b": 1.75}
    assert Ranks(columns, higher_is_better=True).means == {"b": 1.25, "a": 1.75}


def test_the_toy_descent_takes_its_slope_from_the_last_fall():
    assert toy_descent(0.1, estimated=False)[:3] == pytest.approx([10, 8, 6.4])
    assert toy_descent(0.1, estimated=True)[:3] == pytest.approx([10, 8, 8 - 0.1 * (36 / 0.1) ** 0.5])
