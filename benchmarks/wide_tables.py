"""What reading a table costs as it grows wider: from the CSV file to the cached rows that trials train on.

Run: python -m benchmarks.wide_tables
"""

import os
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import compare
from search_spaces.presets import read_preset
from trainables import DataSource
from trainables.data.cache import load_data
from trainables.parts.part import Part

ROWS = 2000


def processor_seconds(width: int, folder: Path) -> float:
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(ROWS, width)).round(3)).add_prefix("x")
    table.assign(label=random.integers(2, size=ROWS)).to_csv(path := folder / f"{width}.csv", index=False)
    options = {key: value for key, value in read_preset("table")["data"].items() if key != "name"}
    started = time.process_time()
    load_data(Part.of(DataSource.named("files"), {**options, "path": path}))
    return time.process_time() - started


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["PEACOCK_CACHE"] = scratch
        _, narrow, wide = (processor_seconds(width, Path(scratch)) for width in (5, 200, 2000))  # the first imports
    compare("2,000 columns / 200, in processor time", [wide], [narrow], at_most=12)


if __name__ == "__main__":
    main()
