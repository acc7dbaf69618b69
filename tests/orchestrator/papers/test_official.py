"""Each official metric, beside the ``wilds`` package's own or a plain count."""

import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from orchestrator.papers.official import official_score
from orchestrator.results.predictions import SavedPredictions
from orchestrator.store.folder import SweepFolder
from tests.helpers import miniatures as mini
from trainables import DataSource

QUICK = ["sweep", "baselines", "--methods=ce", "--epochs=1", "--finalists=0", "--components=cpc", "--data=data"]
QUICK += ["--out=s", "--set=run.cpus=1", "--set=training.precision=float32"]
TEXTS = ["--set=model={name: text-cnn}"]
IMAGES = ["--set=model={name: small-cnn}", "--set=data.image_size=8"]


class Scatter:
    """What wilds needs of torch_scatter, which it does not declare."""

    @staticmethod
    def scatter(src, index, dim_size, reduce):
        return torch.zeros(dim_size).scatter_reduce(0, index, src.float(), reduce, include_self=False)


@pytest.mark.parametrize(
    "name, flags, key",
    [
        ("iwildcam", IMAGES, "F1-macro_all"),
        ("fmow", IMAGES, "acc_worst_region"),
        ("amazon", TEXTS, "10th_percentile_acc"),
        ("civilcomments", TEXTS, "acc_wg"),
    ],
)
def test_an_official_metric_is_that_of_wilds(run, monkeypatch, name, flags, key):
    monkeypatch.setitem(sys.modules, "torch_scatter", Scatter)
    Path("data").mkdir()
    getattr(mini, name)(Path("data"))
    run(*QUICK, f"--preset={name}", *flags)
    folder = SweepFolder("s")
    (record,) = folder.records().values()
    saved = SavedPredictions(folder)
    split = "test" if name == "civilcomments" else "shift/ood_test"
    test = DataSource.named("wilds")(dataset=name, path=Path("data")).open().get_subset("test")
    # Right on all rows but the last, so that the score is neither 0 nor 1.
    logits = torch.eye(test.n_classes)[torch.cat([test.y_array[:-1], (test.y_array[-1:] + 1) % 2])]
    monkeypatch.setattr(saved, "logits", lambda *_: logits)
    expected = float(test.eval(logits.argmax(1), test.y_array, test.metadata_array)[0][key])
    assert 0 < expected < 1
    assert official_score(saved, folder.identity().data, record, split) == pytest.approx(expected)


def test_mean_iou(run):
    Path("data").mkdir()
    mini.masks(Path("data"))
    run(*QUICK)
    folder = SweepFolder("s")
    (record,) = folder.records().values()
    saved = SavedPredictions(folder)
    labels, predicted = saved.labels["test"], saved.logits(record, "none", "test").argmax(1)
    each = [
        ((labels == k) & (predicted == k)).sum() / ((labels == k) | (predicted == k)).sum() for k in labels.unique()
    ]
    assert official_score(saved, folder.identity().data, record, "test") == pytest.approx(np.mean(each))
