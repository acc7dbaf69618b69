"""Trees as tensors give what the libraries that grew them give."""

import numpy as np
import pytest
import torch

from tests.trainables.learners.tables import encoded
from trainables.learners.rivals import trees as module
from trainables.learners.rivals.boosting import Boosting
from trainables.learners.rivals.forest import Forest
from trainables.learners.rivals.trees import Tree, Trees


def spy(monkeypatch, owner, name):
    """What the method returns, call by call."""
    results, real = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: results.append(real(*arguments)) or results[-1])
    return results


@pytest.mark.parametrize("classes", [2, 4])
def test_boosting_gives_lightgbms_scores(classes, monkeypatch):
    from trainables.learners.rivals import boosting

    boosted, blends = spy(monkeypatch, Boosting, "boost"), spy(monkeypatch, boosting, "blend")
    table = encoded(classes=classes)
    bag, by_fold = table.fit("boosting")
    weights, offsets = blends[0]
    kinds = list(zip(boosted[0], weights, strict=True))
    rows = torch.cat([table.rows, table.new])
    values = bag.columns(rows).numpy()
    for fold, (model, (_, held)) in enumerate(zip(by_fold, table.folds, strict=True)):
        scores = sum(w * own.by_fold[fold].predict(values, 0, own.rounds, raw_score=True) for own, w in kinds)
        scores = scores if classes > 2 else np.stack([0 * scores, scores], 1)
        np.testing.assert_allclose(model(rows) - bag.offsets, scores, atol=1e-5)
        torch.testing.assert_close(
            model(table.rows[held]) - offsets, sum(w * own.out_of_fold[held] for own, w in kinds)
        )
    torch.testing.assert_close(bag(rows), torch.stack([model(rows) for model in by_fold]).mean(0))


def test_a_forest_gives_scikit_learns_probabilities_even_where_a_sample_lacks_a_class(monkeypatch):
    grown = spy(monkeypatch, Forest, "grow")
    table = encoded(classes=4)
    table.labels[table.labels == 1] = 0
    table.labels[:2] = 1
    model, _ = table.fit("forest", trees=12, rows=100)
    rows = torch.cat([table.rows, table.new])
    expected = np.zeros((len(rows), 4))
    for tree in grown[-12:]:
        expected[:, tree.classes_] += tree.predict_proba(model.columns(rows).numpy()) / 12
    assert {len(tree.classes_) for tree in grown[-12:]} == {3, 4}
    np.testing.assert_allclose(((model(rows) - model.offsets) / model.factor).exp() - model.floor, expected, atol=1e-6)
    assert len(model.trees.leaves) < 10


def test_a_value_beside_a_threshold_in_double_precision_takes_the_right_branch():
    values = torch.randn(50, generator=torch.Generator().manual_seed(0))
    thresholds = (values.double()[:, None] + torch.tensor([-1e-12, 0, 1e-12], dtype=torch.float64)).flatten()
    stumps = [Tree(np.array([0]), own[None].numpy(), np.array([[~0, ~1]]), np.array([[0], [1]])) for own in thresholds]
    trees = Trees.of(stumps, members=1, groups=len(stumps))
    assert torch.equal(trees(values[:, None]).bool(), values.double()[:, None] > thresholds)


def test_a_large_batch_goes_through_in_small_parts_with_the_same_result(monkeypatch):
    table = encoded()
    bag, _ = table.fit("boosting")
    expected = bag(table.rows)
    monkeypatch.setattr(module, "_CHUNK_VALUES", 1000)
    monkeypatch.setattr(module, "_BLOCK_VALUES", 50)
    sizes, real = [], Trees._sum
    monkeypatch.setattr(Trees, "_sum", lambda *own: sizes.append(len(own[1]) * own[2].numel()) or real(*own))
    torch.testing.assert_close(bag(table.rows), expected)
    assert max(sizes) < 1500 < len(table.rows) * bag.trees.roots.numel() / 20
