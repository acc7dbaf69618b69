"""Texts and other columns, alone and together: python -m benchmarks.texts_and_columns OUT TEXTS [FLAG ...]

TEXTS is a table with the columns text, label and split, and two classes. Made-up columns that tell something of the
label are added to it, and a tenth of its texts and of its prices are emptied.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import run_module, show

_EMPTY_SHARE = 0.1


def with_columns(texts: pd.DataFrame) -> pd.DataFrame:
    """The price tells in one direction for members and in the other for guests, so no linear model can use it."""
    random = np.random.default_rng(0)
    count = len(texts)
    side = 2 * pd.factorize(texts["label"], sort=True)[0] - 1
    plan = random.choice(["member", "guest"], count)
    price = np.exp(3 + 0.25 * side * np.where(plan == "member", 1, -1) + 0.5 * random.normal(size=count))
    return texts[["label", "split"]].assign(
        text=texts["text"].where(random.random(count) > _EMPTY_SHARE),
        plan=plan,
        price=np.where(random.random(count) > _EMPTY_SHARE, price.round(2), np.nan),
        days_to_deliver=random.poisson(4 - 0.6 * side),
        returned=np.where(random.random(count) < 0.2 - 0.1 * side, "yes", "no"),
        age=random.integers(18, 80, count),
        region=random.choice(["north", "south", "east", "west"], count),
    )


def main(out: Path, source: Path, flags: list[str]) -> None:
    table = with_columns(pd.read_csv(source))
    tables = {
        "columns": table.drop(columns="text"),
        "texts": table[["text", "label", "split"]].fillna("(none)"),
        "both": table,
    }
    out.mkdir(parents=True, exist_ok=True)
    nll = {}
    for name, own in tables.items():
        own.to_csv(data := out / f"{name}.csv", index=False)
        run_module("orchestrator.sweep", "components", f"--data={data}", f"--out={out / name}", *flags)
        test = json.loads((out / name / "summary.json").read_text())["shipped"]["test"]
        print(f"  {name}: accuracy {test['accuracy']:.1%}, NLL {test['nll']:.3f}")
        nll[name] = test["nll"]
    show("NLL of both over that of the better alone", nll.pop("both") / min(nll.values()), "times", at_most=1)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
