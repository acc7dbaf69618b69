"""Small models that are trained once, and their logits on a pool of held-out rows, from which contests can be drawn."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import torch
from PIL import Image, ImageDraw, ImageFont
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import scale
from torch import Tensor

from benchmarks.workload import Workload
from trainables.data.base import Split
from trainables.data.cache import load_data
from trainables.data.corruptions import Corruption, corrupt
from trainables.learners.training.trainer import Trainer
from trainables.support.seeding import generator

CLEAN = "clean"
SEEDS = 3
METHODS = (("ce", ""), ("ce", "augmix"), ("ce", "trivialaugment"), ("maxent", ""), ("cpc+rankmixup", ""))
_HELD_OUT = 1500
_TRAINING = {"epochs": 15, "batch_size": 64}
_FONTS = ("DejaVuSans", "DejaVuSans-Bold", "DejaVuSerif", "DejaVuSerif-Italic", "STIXGeneralBol", "cmtt10")


@dataclass(frozen=True)
class Pool:
    labels: Tensor
    logits: dict[str, dict[str, Tensor]]
    """By method and by corruption, as seeds x rows x classes."""


def of_images(path: Path, side: int, kinds: Iterable[Corruption]) -> Pool:
    """The demo's network on small images, and the CNN of the ``images`` preset on larger ones."""
    sizes = {"calib_size": 100, "val_size": 100, "test_size": 0.45, "image_size": side, "generated_shift": False}
    preset = "digits" if side <= 16 else "images"
    workload = Workload.of(preset, data={"name": "files", "path": str(path), **sizes}, training=_TRAINING)
    data = load_data(workload.settings.data_part).resident_on(torch.device("cpu"))
    clean = data.splits["test"]
    clean = clean.subset(torch.randperm(len(clean), generator=generator("pool"))[:_HELD_OUT])
    held_out = {CLEAN: clean, **{kind.__name__: _corrupted(clean, kind) for kind in kinds}}
    data = replace(data, splits={**data.splits, **held_out})
    networks = workload.plan(data).networks.values()
    by_losses = {"+".join(own.recipe.components) or "ce": own for own in networks}
    logits = {}
    for losses, extra in METHODS:
        learner = by_losses[losses].with_extra(extra) if extra else by_losses[losses]
        trainers = [Trainer(learner, data, seed, torch.device("cpu")) for seed in range(SEEDS)]
        for trainer, _ in product(trainers, range(learner.epochs)):
            trainer.run_epoch()
        by_kind = {name: torch.stack([own.predict(name).logits for own in trainers]) for name in held_out}
        logits[extra or losses] = by_kind
    return Pool(clean.labels, logits)


def of_table(path: Path) -> Pool:
    """Four of scikit-learn's models, the baseline first. Rows that the table marks as ``test`` stay out."""
    table = pd.read_csv(path)
    if "split" in table:
        table = table[table.pop("split") == "train"]
    table = table.sample(min(len(table), 4000), random_state=0)
    labels = pd.factorize(table.pop("label" if "label" in table else table.columns[-1]))[0]
    rows = scale(pd.get_dummies(table, dtype=float).fillna(table.median(numeric_only=True)))
    count = len(rows) // 3
    models = {
        "ce": MLPClassifier((64,), alpha=0.1, learning_rate_init=0.01, max_iter=30, random_state=0),
        "linear": LogisticRegression(max_iter=200),
        "boosting": HistGradientBoostingClassifier(max_iter=60, max_leaf_nodes=12, max_features=0.5, random_state=0),
        "forest": ExtraTreesClassifier(100, min_samples_leaf=2, max_features=0.5, random_state=0),
    }
    logits = {}
    for name, model in models.items():
        probabilities = model.fit(rows[:count], labels[:count]).predict_proba(rows[count:])
        logits[name] = {CLEAN: torch.from_numpy(probabilities + 1e-3).log().float()[None]}
    return Pool(torch.from_numpy(labels[count:]), logits)


def write_letters(path: Path, count: int = 2400) -> Path:
    """Made-up data on which a network is nearly always right: ten capitals, bent at random, in 8 x 8 pixels."""
    random = np.random.default_rng(0)
    folder = Path(matplotlib.get_data_path()) / "fonts/ttf"
    fonts = [ImageFont.truetype(folder / f"{name}.ttf", 36) for name in _FONTS]
    labels = random.integers(10, size=count)
    images = []
    for label in labels:
        ImageDraw.Draw(image := Image.new("L", (32, 32))).text(
            (16, 17), "ABCEHKNRSU"[label], 255, fonts[random.integers(len(fonts))], "mm", stroke_width=1
        )
        matrix = np.eye(2) + random.normal(0, 0.14, (2, 2))
        offset = 16 - matrix @ [16, 16] + random.normal(0, 1.5, 2)
        bent = image.transform((32, 32), Image.Transform.AFFINE, np.c_[matrix, offset].ravel().tolist())
        images.append(np.asarray(bent.reduce(4)))
    np.savez(path, x=np.stack(images)[..., None], y=labels)
    return path


def _corrupted(clean: Split, kind: Corruption) -> Split:
    chunks = corrupt(clean.read, len(clean), (kind,), generator(kind.__name__))
    return replace(clean, inputs=torch.cat([images for _, images in chunks]))
