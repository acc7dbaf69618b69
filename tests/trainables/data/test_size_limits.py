"""A small file that unpacks to a huge one costs little, and a table is parsed once."""

import csv
import gzip
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from openpyxl import Workbook
from pyarrow import parquet

from tests.helpers import ROOT
from tests.helpers import miniatures as mini
from trainables.data.layouts.listing import LayoutOptions
from trainables.data.layouts.paths import read_listing

_READ_UNDER_A_CAP = """
import re, resource, sys
from pathlib import Path
import openpyxl, pyarrow.compute, pyarrow.parquet
from trainables import InputError
from trainables.data.layouts.listing import LayoutOptions
from trainables.data.layouts.paths import read_listing

used = int(re.search(r"VmData:\\s*(\\d+)", Path("/proc/self/status").read_text())[1]) * 1024
resource.setrlimit(resource.RLIMIT_DATA, (used + 1_500_000_000,) * 2)
for name in sys.argv[1:]:
    try:
        print(len(read_listing(Path(name), LayoutOptions()).labels), "rows")
    except InputError as error:
        print(error)
"""


def repeated_gzip(path, block, times):
    """Its end states only the last block's size."""
    path.write_bytes(gzip.compress(b"x,label\n") + gzip.compress(block) * times)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
def test_a_file_past_a_limit_is_refused_before_it_is_unpacked(tmp_path):
    book = Workbook()
    for row in [["x", "label"], *([n, "ab"[n % 2]] for n in range(20))]:
        book.active.append(row)
    book.active["XFD1048576"] = "stray"
    book.save(tmp_path / "stray.xlsx")
    repeated_gzip(tmp_path / "rows.csv.gz", b"1,a\n" * 500_000, 1000)
    repeated_gzip(tmp_path / "line.csv.gz", b"0" * 2_000_000, 1000)
    (tmp_path / "ragged.csv").write_text("label" + ",x" * 50_000 + "\na" * 100_000)
    with (tmp_path / "huge.txt").open("wb") as file:
        file.truncate(3 * 10**9)
    texts = pa.DictionaryArray.from_arrays(np.zeros(50_000, np.int32), ["a" * 100_000])
    parquet.write_table(pa.table({"text": texts, "label": texts}), tmp_path / "texts.parquet", store_schema=False)
    with zipfile.ZipFile(tmp_path / "claims.npz", "w") as archive:
        archive.writestr("x.npy", b"")
        archive.getinfo("x.npy").file_size = 3 * 10**9
    expected = {
        "stray.xlsx": "20 rows",
        "rows.csv.gz": "limit of 10,000,000 rows",
        "line.csv.gz": "limit of 64,000,000 bytes in one line",
        "ragged.csv": "limit of 100,000,000 cells",
        "huge.txt": "limit of 1,000,000,000 bytes",
        "texts.parquet": "limit of 1,000,000,000 bytes",
        "claims.npz": "limit of 100 times its own size",
    }
    command = [sys.executable, "-c", _READ_UNDER_A_CAP, *(tmp_path / name for name in expected)]
    ran = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    for said, wanted in zip(ran.stdout.splitlines(), expected.values(), strict=True):
        assert wanted in said


@pytest.mark.slow
def test_the_lines_within_a_cell_are_not_counted_as_rows(tmp_path):
    (tmp_path / "t.csv").write_text("text,label" + ",x" * 2000 + '\n"a' + "\nb" * 60_000 + '",yes\n\nc,no')
    assert read_listing(tmp_path / "t.csv", LayoutOptions()).labels == ["yes", "no"]


def test_a_sweep_parses_its_table_once(run, monkeypatch):
    mini.patients(200).to_csv("d.csv", index=False)
    reader = csv.reader
    last = Path("d.csv").read_text().splitlines()[-1]
    parsed = []

    def counting(lines, **dialect):
        def watched():
            for number, line in enumerate(lines):
                parsed.extend([line] if number == 200 and line.strip() == last else [])
                yield line

        return reader(watched(), **dialect)

    monkeypatch.setattr(csv, "reader", counting)
    flags = ["--set=data.label_column=ill", "--set=training.weight_decay=0.001", "--set=data.cross_fit_below=0"]
    run("sweep", "baselines", "--data=d.csv", "--methods=ce", "--epochs=1", "--finalists=0", *flags, keep="references")
    assert "gradient boosting" in Path("sweeps/d/sweep.json").read_text() and len(parsed) == 1
