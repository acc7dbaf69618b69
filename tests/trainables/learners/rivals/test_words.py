import pytest
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from torch.nn.functional import cross_entropy

from tests.trainables.learners.rivals.test_heads import in_onnx
from tests.trainables.learners.rivals.test_table_learners import noise, out_of_fold
from tests.trainables.learners.tables import Table, info_of
from trainables.learners.rivals import words
from trainables.learners.rivals.words import Sparse, Terms, Words, ridge_weights
from trainables.support.seeding import seeded
from trainables.support.tensor_files import from_bytes, to_bytes

VOCABULARY = 40


def texts(count=150, padding_id=0, columns=0):
    """Each begins with the tokens 2 and 3, whose order is its label. With columns, the first of those is instead."""
    random = torch.Generator().manual_seed(0)
    labels = torch.arange(count) % 2
    tokens = torch.randint(4, 30, (count, 10), generator=random)
    tokens[:, :2] = torch.tensor([[2, 3], [3, 2]])[labels * (not columns)]
    tokens[torch.arange(10) >= torch.randint(3, 11, (count, 1), generator=random)] = padding_id
    new = torch.cat([tokens[:5], torch.tensor([[padding_id], [39], [2]]).expand(-1, 10)])
    fields = {"vocabulary": VOCABULARY, "padding_id": padding_id}
    if not columns:
        info = info_of(tokens, labels, 2, **fields).model_copy(update={"kind": "texts"})
        return Table(tokens.int(), labels, info, new.int())
    cells = torch.cat([1e6 * labels[:, None], noise(count, columns - 1)], 1)
    rows = torch.cat([cells, tokens], 1)
    return Table(rows, labels, info_of(rows, labels, 2, tokens=10, **fields), torch.cat([1e9 * cells[:8], new], 1))


def fit(table):
    with seeded(0):
        return Words().fit_folds(table.rows, table.labels, table.folds, table.info)


@pytest.mark.parametrize("padding_id", [0, 1])
def test_its_terms_and_its_weights_are_scikit_learns(padding_id, monkeypatch):
    monkeypatch.setattr(words, "_BUCKETS_A_TOKEN", 1000)  # so that no two pairs share one
    monkeypatch.setattr(words, "_TOLERANCE", 1e-6)
    monkeypatch.setattr(words, "_CHUNK_TOKENS", 400)
    table = texts(padding_id=padding_id)
    written = [" ".join(f"w{token}" for token in row if token != padding_id) for row in table.rows.tolist()]
    theirs = TfidfVectorizer(ngram_range=(1, 2), binary=True, min_df=2).fit_transform(written).toarray()
    matrix = Sparse.of(Terms.fit(table.rows, table.info), table.rows)
    assert matrix.gram().numpy() == pytest.approx(theirs @ theirs.T, abs=1e-5)
    targets, is_fitted = noise(150, 3), torch.arange(150) % 3 > 0
    expected = Ridge(alpha=0.3, fit_intercept=False).fit(theirs[is_fitted], targets[is_fitted]).predict(theirs)
    scores = matrix @ ridge_weights(matrix, matrix.transposed(), targets, is_fitted, 0.3)
    assert scores.numpy() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("columns", [0, 3])
def test_it_learns_from_the_order_of_words_and_from_a_tables_other_columns(columns):
    table = texts(columns=columns)
    assert (out_of_fold(table, fit(table)[1]).argmax(1) == table.labels).float().mean() > 0.9


def test_out_of_fold_it_knows_nothing_of_random_labels():
    table = texts()._replace(labels=(noise(150) > 0).long())
    assert 0.65 < cross_entropy(out_of_fold(table, fit(table)[1]), table.labels) < 0.75


def test_texts_that_share_no_word_all_get_the_same_probabilities():
    table = texts(30)
    table = table._replace(rows=torch.nn.functional.pad(torch.arange(1, 31)[:, None], (0, 9)).int())
    torch.testing.assert_close(fit(table)[0](table.new).softmax(1), torch.full((8, 2), 0.5))


def test_it_keeps_a_bounded_number_of_weights_and_the_commonest_terms(monkeypatch):
    monkeypatch.setattr(words, "_MOST_WEIGHTS", 8)
    table = texts()
    model, _ = fit(table)
    assert model.weights.shape == (1 + 4, 2)
    assert torch.equal(model(table.rows).argmax(1), table.labels)


@pytest.mark.slow
@pytest.mark.parametrize("columns", [0, 3])
def test_stored_and_in_onnx_it_gives_the_same_on_empty_texts_and_unseen_words(columns):
    table = texts(columns=columns)
    model, _ = fit(table)
    loaded = Words().load(from_bytes(to_bytes(model.state_dict())), table.info)
    expected = model(table.new)
    assert expected.abs().max() < 20
    torch.testing.assert_close(torch.cat([loaded(row[None]) for row in table.new]), expected)
    torch.testing.assert_close(in_onnx(loaded, table.new), expected)
