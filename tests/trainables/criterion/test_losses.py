from itertools import combinations

import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from trainables import InputError, PeacockLoss
from trainables.criterion.recipe import PEACOCK, TRAINING_COMPONENTS
from trainables.losses import cpc
from trainables.losses.base import Batch

TRAININGS = [subset for size in range(7) for subset in combinations(TRAINING_COMPONENTS, size)]


def loss_and_gradient(criterion, logits, labels):
    """With the identity as the model, the inputs are the logits."""
    logits = logits.clone().requires_grad_()
    loss = criterion(nn.Identity(), logits, labels)
    return loss, torch.autograd.grad(loss, logits)[0]


@pytest.mark.slow
@pytest.mark.parametrize("classes", [2, 10, 200])
def test_every_subset_is_finite(classes):
    random = torch.Generator().manual_seed(classes)
    for components in TRAININGS:
        criterion = PeacockLoss(torch.ones(classes), components)
        for size, scale in [(9, 1), (9, 1e4), (9, 0), (1, 1), (1, 1e4)]:
            logits = torch.randn(size, classes, generator=random) * scale
            labels = torch.randint(classes, (size,), generator=random)
            loss, gradient = loss_and_gradient(criterion, logits, labels)
            assert loss.isfinite() and gradient.isfinite().all(), (components, size, scale)
            assert all(map(torch.isfinite, torch.tensor(list(criterion.end_epoch(logits, labels).values()))))


@pytest.mark.parametrize("gamma", [-2, 0, 0.5, 20])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("components", [["focal"], ["dual"], ["adafocal", "dual"]])
def test_focal_gradients_stay_finite_when_predictions_saturate(gamma, dtype, components):
    criterion = PeacockLoss([1, 1], components, options={"focal": {"gamma": gamma}, "adafocal": {"gamma_start": gamma}})
    with torch.autocast("cpu", torch.bfloat16, enabled=dtype != torch.float32):
        logits = torch.tensor([[100, -100], [-100, 100]], dtype=dtype)
        loss, gradient = loss_and_gradient(criterion, logits, torch.tensor([0, 0]))
    assert loss.dtype == torch.float32 and loss.isfinite()
    assert gradient.isfinite().all() and gradient[1, 0] < 0


def test_mixed_rows_are_supervised_under_both_labels():
    torch.manual_seed(0)
    inputs = torch.randn(7, 4).double()
    labels = torch.tensor([0, 1, 2, 3, 3, 0, 2])
    seen = []
    criterion = PeacockLoss([1] * 4, ["rankmixup"], options={"rankmixup": {"scale": 0}})
    loss = criterion(lambda rows: seen.append(rows) or rows, inputs, labels)

    (rows,) = seen
    beta = (rows[4, 0] - inputs[4, 0]) / (inputs[0, 0] - inputs[4, 0])
    torch.testing.assert_close(rows, torch.cat([inputs[:4], beta * inputs[:3] + (1 - beta) * inputs[4:]]))
    parts = [(1, rows[:4], labels[:4]), (beta, rows[4:], labels[:3]), (1 - beta, rows[4:], labels[4:])]
    torch.testing.assert_close(loss, sum(w * cross_entropy(z, y, reduction="sum") for w, z, y in parts) / 7)


@pytest.mark.parametrize("ranking, passes", [("mrl", [6, 6]), ("mndcg", [6, 18])])
def test_full_mode_sends_the_mixes_in_a_second_pass_and_leaves_them_unsupervised(ranking, passes):
    inputs = torch.randn(6, 3)
    labels = torch.arange(6) % 3
    seen = []
    options = {"rankmixup": {"mode": "full", "ranking": ranking, "scale": 0}}
    loss = PeacockLoss([1] * 3, ["rankmixup"], options=options)(lambda x: seen.append(len(x)) or x, inputs, labels)
    assert seen == passes
    torch.testing.assert_close(loss, cross_entropy(inputs, labels))


@pytest.mark.parametrize("mode", ["fast", "full"])
def test_token_ids_are_mixed_as_features(mode):
    torch.manual_seed(0)
    embed = nn.EmbeddingBag(20, 5)
    head = nn.Linear(5, 3)
    tokens = torch.randint(20, (8, 4))
    labels = torch.arange(8) % 3
    text, features = (PeacockLoss([1] * 3, options={"rankmixup": {"mode": mode}}) for _ in range(2))
    torch.testing.assert_close(text(nn.Sequential(embed, head), tokens, labels), features(head, embed(tokens), labels))


def test_eval_mode_mixes_nothing_and_changes_no_state():
    criterion = PeacockLoss([1] * 5).eval()
    logits = torch.randn(8, 5)
    labels = torch.arange(8) % 5
    first, second = (criterion(nn.Identity(), logits, labels) for _ in range(2))
    assert first == second
    assert criterion.get_extra_state() == PeacockLoss([1] * 5).get_extra_state()


def test_the_exclusion_term_is_the_same_in_chunks(monkeypatch):
    logits = torch.randn(7, 5, requires_grad=True)
    labels = torch.arange(7) % 5
    whole = cpc.binary_exclusion(Batch(logits, labels))
    monkeypatch.setattr(cpc, "_CHUNK_VALUES", 50)
    chunked = cpc.binary_exclusion(Batch(logits, labels))
    torch.testing.assert_close(chunked, whole)
    torch.testing.assert_close(*(torch.autograd.grad(value, logits) for value in (chunked, whole)))


def test_negative_maxent_multipliers_warn_and_can_be_made_positive():
    with pytest.warns(UserWarning, match="abs_multipliers"):
        PeacockLoss([1, 1], ["maxent"], options={"maxent": {"symmetric": False}})
    criterion = PeacockLoss([1, 1], ["maxent"], options={"maxent": {"abs_multipliers": True}})
    assert criterion.state_dict()["_terms.maxent.multipliers"].tolist() == pytest.approx([0.386, 0.712], abs=1e-3)


@pytest.mark.parametrize(
    "build, message",
    [
        (lambda: PeacockLoss([1, 1], ["dula"]), "Did you mean 'dual'"),
        (lambda: PeacockLoss([1, 1], ["ls", "adafocal"]), "each set the base loss"),
        (lambda: PeacockLoss([1, 1], ["brier", "dual"]), "cannot join brier"),
        (lambda: PeacockLoss([5], PEACOCK), "at least two classes"),
        (lambda: PeacockLoss([1, 1], options={"adafocal": {"gamma_min": 5}}), "gamma_min <= gamma_start"),
        (lambda: PeacockLoss([1, 1], options={"maxent": {"form": "joint"}}), "joint form has no solution"),
        (lambda: PeacockLoss([1] * 5).end_epoch(), "held-out data"),
        (lambda: PeacockLoss([1] * 5)(nn.Linear(2, 4), torch.ones(2, 2), torch.arange(2)), "one raw logit"),
    ],
)
def test_misuse_is_explained(build, message):
    with pytest.raises(InputError, match=message):
        build()
