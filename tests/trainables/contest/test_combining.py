"""The weights of a blend."""

import pytest
import torch
from torch.nn.functional import cross_entropy

from trainables.contest import combining
from trainables.contest.combining import blend_weights, blended


def witnesses(rows, seed=0, count=3, classes=4):
    """Each sees its own part of the true logits, so their plain sum is the best blend."""
    random = torch.Generator().manual_seed(seed)
    parts = list(torch.randn(count, rows, classes, generator=random))
    return parts, torch.multinomial(sum(parts).softmax(1), 1, generator=random)[:, 0]


def weights_of(members, labels, most=9):
    return blend_weights({"calib": members}, {"calib": labels}, {"calib": 1}, most)


def test_it_finds_the_true_weights_and_drops_noise():
    (first, second, third), labels = witnesses(6000)
    noise = witnesses(6000, seed=1)[0][0]
    assert weights_of([first, 10 * second + 7, noise, third / 4], labels) == pytest.approx([1, 0.1, 0, 4], rel=0.12)


@pytest.mark.parametrize("most", [1, 2])
def test_the_number_of_members_binds(most):
    assert sum(weight > 0 for weight in weights_of(*witnesses(500), most)) == most


def test_the_order_and_scale_of_members_change_no_prediction():
    members, labels = witnesses(300)
    others = [0.1 * members[2], members[0] - 3, 5 * members[1]]
    first, second = (blended(own, weights_of(own, labels)).softmax(1) for own in (members, others))
    torch.testing.assert_close(first, second, atol=0.01, rtol=0)


def test_with_few_rows_the_prior_beats_free_weights(monkeypatch):
    def regret():
        total = 0
        for seed in range(12):
            (shared, *_), labels = witnesses(2040, seed, count=1)
            members = [shared + own for own in witnesses(2040, 100 + seed, count=6)[0]]
            weights = weights_of([member[:40] for member in members], labels[:40])
            total += cross_entropy(blended(members, weights)[40:], labels[40:])
        return total

    guarded = regret()
    monkeypatch.setattr(combining, "_SPREAD", 1e3)
    assert guarded < regret()


def test_each_split_counts_for_its_share():
    (clean, labels), (shifted, other_labels) = witnesses(2000, count=1), witnesses(200, seed=1, count=1)
    noise = witnesses(2000, seed=2, count=1)[0][0]
    logits = {"calib": [clean[0], noise], "calib_shift": [noise[:200], shifted[0]]}
    truth = {"calib": labels, "calib_shift": other_labels}
    for share, leader in ((0.1, 0), (0.9, 1)):
        weights = blend_weights(logits, truth, {"calib": 1 - share, "calib_shift": share}, 2)
        assert weights[leader] > 2 * weights[1 - leader]
