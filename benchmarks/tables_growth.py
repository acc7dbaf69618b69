"""How the default command's processor time and memory grow with a table's rows.

Run: python -m benchmarks.tables_growth TABLE LABEL_COLUMN OUT [FLAG ...]

The larger table is ten copies of TABLE. Their numbers are jittered, since exact copies would count as one example.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.tables import first_sweep
from benchmarks.timing import show

COPIES = 10
JITTER = 0.02
FEW_VALUES = 20


def jittered(table: pd.DataFrame) -> pd.DataFrame:
    random = np.random.default_rng(0)
    numbers = {
        name: (cells * random.lognormal(0, JITTER, len(cells))).round(2)
        for name, cells in table.select_dtypes("number").items()
        if cells.nunique() > FEW_VALUES
    }
    return table.assign(**numbers)


def main(source: Path, label: str, out: Path, flags: list[str]) -> None:
    out.mkdir(parents=True)
    table = pd.read_csv(source).rename(columns={label: "label"})
    used = []
    for copies in (1, COPIES):
        jittered(pd.concat([table] * copies)).to_csv(path := out / f"{copies}.csv", index=False)
        used.append(own := first_sweep(path, out / str(copies), flags))
        show(f"{copies * len(table):,} rows, in {own.gigabytes:.2f} GB", own.seconds, "processor seconds")
    small, large = used
    show("Processor time grows", large.seconds / small.seconds, "times", at_most=COPIES)
    show("Peak memory grows", large.gigabytes / small.gigabytes, "times", at_most=COPIES)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3]), sys.argv[4:])
