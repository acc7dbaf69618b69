"""Small tables, encoded as a sweep encodes them."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from trainables import DataInfo, OneStepLearner
from trainables.data.splitting import Folds
from trainables.data.tabular.fitting import fit_encoding
from trainables.data.tabular.notation import Notation
from trainables.support.seeding import generator, seeded

BRIEF = {"boosting": {"rounds": 20}, "forest": {"trees": 32}, "embedded": {"steps": 30, "widths": [16]}}


class Table(NamedTuple):
    rows: torch.Tensor
    labels: torch.Tensor
    info: DataInfo
    new: torch.Tensor
    """Other rows, with unseen categories, gaps in every column, and numbers beyond those of training."""

    @property
    def folds(self):
        return Folds.deal(self.labels, torch.arange(len(self.labels)), 3, generator("folds"))

    def fit(self, name, **options):
        with seeded(0):
            learner = OneStepLearner.named(name)(**BRIEF[name] | options)
            return learner.fit_folds(self.rows, self.labels, self.folds, self.info)


def cells(count, classes, seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "dose": random.normal(size=count).round(2),
            "visits": 2.0 * random.poisson(2, count),
            "income": np.where(random.random(count) < 0.2, np.nan, random.lognormal(10, 2, count)),
            "town": random.choice(["Ely", "Rye", "Wem"], count),
            "smokes": random.choice(["yes", "no"], count),
        }
    )
    score = table["dose"] + table["income"].isna() + (table["town"] == "Rye") + 0.1 * table["visits"]
    return table, pd.qcut(score + 0.3 * random.normal(size=count), classes, labels=False).to_numpy()


def new_cells():
    table, _ = cells(60, 2, seed=1)
    table["visits"] += np.arange(60) % 2  # halfway between two values of training, where thresholds lie
    table.loc[:9, "town"] = "Deal"
    table.loc[10:14, ["dose", "income"]] = 1e9
    return table.mask(np.random.default_rng(2).random(table.shape) < 0.15)


def info_of(rows, labels, classes, **fields):
    return DataInfo(
        fingerprint="",
        kind="features",
        classes=tuple(map(str, range(classes))),
        class_counts=tuple(labels.bincount(minlength=classes).tolist()),
        shape=rows.shape[1:],
        sizes={"train": len(rows)},
        **fields,
    )


def encoded(count=240, classes=3):
    table, labels = cells(count, classes)
    encoding, _ = fit_encoding(table, Notation(), {}, labels, embed_numbers=True)
    rows, new = (encoding.features(torch.from_numpy(encoding.reading(own).values)) for own in (table, new_cells()))
    labels = torch.tensor(labels)
    return Table(rows, labels, info_of(rows, labels, classes, from_table=True, binned=encoding.features.binned), new)


def plain(rows, labels, classes):
    return Table(rows, labels, info_of(rows, labels, classes), rows[:9] + 0.1)
