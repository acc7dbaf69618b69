"""What format 1 decided about a table is kept."""

import io
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from tests.helpers import ROOT
from trainables import load_bundle
from trainables.upgrade import upgraded_identity

pytestmark = [pytest.mark.quick, pytest.mark.filterwarnings("ignore::UserWarning")]


def settled(folder):
    def read(name):
        return (folder / name).read_bytes() if (folder / name).exists() else None

    return upgraded_identity(read, "sweep")["settled"]["data"]


def test_a_folders_kinds_are_written_out_with_or_without_its_bundle(tmp_path):
    shutil.unpack_archive(ROOT / "tests/formats/1-table.tar.xz", tmp_path, filter="data")
    kinds = dict.fromkeys(["age", "dose", "zip"], "number") | dict.fromkeys(["ward", "rooms"], "category")
    kinds |= {"admitted": "date", "record_id": "ignore"}
    assert (settled(tmp_path / "sweep")["kinds"], settled(tmp_path / "sweep")["decimal"]) == (kinds, "comma")
    shutil.rmtree(tmp_path / "sweep/best")
    config = tmp_path / "sweep/config.yaml"
    config.write_text(config.read_text().replace("data.csv", "/in-memory/0/data.parquet"))
    assert (settled(tmp_path / "sweep")["kinds"], settled(tmp_path / "sweep")["group_column"]) == (kinds, "patient")


def test_a_stored_bundle_reads_the_file_that_trained_it_as_before(run):
    shutil.unpack_archive(ROOT / "tests/formats/1-table.tar.xz", filter="data")
    is_test = pd.read_csv("data.csv", sep=";")["split"] == "test"
    answers = pd.read_csv(io.StringIO(run("predict", "sweep/best", "data.csv")[0]))[is_test].filter(like="p(")
    before = json.loads(Path("answers.json").read_text())["probabilities"]
    assert abs(answers.to_numpy() - before).max() < 1e-5


def test_a_stored_calibrator_knows_from_its_report_that_it_read_percentages(run):
    shutil.unpack_archive(ROOT / "tests/formats/1-calibrators.tar.xz", filter="data")
    Path("percent/report.html").write_text("<li>&#39;probability&#39; is read as percentages.</li>")
    bundle = load_bundle("percent")
    expected = bundle.calibrate(probabilities=[0.008, 0.35])
    assert bundle.calibrate(pd.DataFrame({"probability": [0.8, 35]})) == pytest.approx(expected)
    assert bundle.calibrate(pd.DataFrame({"probability": [0.8]})) == pytest.approx(expected[:1])
