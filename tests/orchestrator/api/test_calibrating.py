import numpy as np
import pytest
from scipy.special import softmax

import peacock
from benchmarks.harm import share_unharmed
from tests.helpers.problems import drawn, nll

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.slow
def test_logits_probabilities_and_one_column_give_one_calibrator():
    logits, labels = drawn(np.random.default_rng(0), 500, 2, sharpness=2)
    forms = [("logits", logits), ("probabilities", softmax(logits, 1)), ("probabilities", softmax(logits, 1)[:, 1])]
    results = [
        peacock.calibrate(labels, **{kind: z}, set={"dirichlet.lambdas": [0.1]}).bundle.calibrate(z)
        for kind, z in forms
    ]
    assert np.allclose(results, results[0], atol=1e-4)
    assert nll(results[0], labels) < 0.95 * nll(softmax(logits, 1), labels)


@pytest.mark.slow
def test_on_awkward_problems_the_saved_calibrator_does_no_harm():
    """Votes, rounding and an absent class are among them, with 2, 5 and 10 classes."""
    assert share_unharmed([0, 2, 3, 5, 7, 12]) == 1
