from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics

import peacock
from tests.helpers.commands import summary
from tests.trainables.shipping.sweeps import ONE_FIT


@pytest.mark.filterwarnings("ignore")
def test_the_verdict_speaks_of_finding_a_rare_class(run):
    random = np.random.default_rng(0)
    is_fraud = random.random(1500) < 0.06
    x, y = random.normal(size=(1500, 3)) + is_fraud[:, None], np.where(is_fraud, "fraud", "ok")
    np.savez("d.npz", x_train=x[500:], y_train=y[500:], x_test=x[:500], y_test=y[:500])
    run("sweep", "baselines", "--methods=ce", "--data=d.npz", "--out=s", *ONE_FIT)
    p = peacock.load_bundle("s/best").predict(x[:500])[:, 0]
    expected = {
        "auroc": metrics.roc_auc_score(is_fraud[:500], p),
        "average_precision": metrics.average_precision_score(is_fraud[:500], p),
        "recall": metrics.recall_score(is_fraud[:500], p > 0.5),
    }
    stored = summary(Path("s"))["rare_classes"]["fraud"]["test"]
    assert {name: stored[name] for name in expected} == pytest.approx(expected, abs=1e-3)
    verdict = " ".join(run("status", "s")[0].split())
    assert f"AUROC is {stored['auroc']:.3f}" in verdict and "--min-recall" in verdict and "right on" not in verdict
