import numpy as np
import torch

from tests.trainables.learners.tables import cells, encoded, info_of
from trainables.learners.rivals.scaled_columns import Columns, count_columns


def test_a_binned_number_gives_what_the_number_itself_would():
    table = encoded()
    frame, _ = cells(240, 3)
    numbers = frame[["dose", "visits", "income"]]
    numbers = torch.tensor(numbers.fillna(numbers.median()).to_numpy())
    values = Columns.fit(table.rows, table.info)(table.rows)
    expected = Columns.fit(numbers, info_of(numbers, table.labels, 3))(numbers)
    torch.testing.assert_close(values[:, :3], expected, atol=1e-4, rtol=0)
    assert torch.equal(values[:, :3].argsort(dim=0, stable=True), numbers.argsort(dim=0, stable=True))
    assert numbers.std(0)[2] * 10 < numbers[:, 2].max() and values.abs().max() < 5


def test_a_gap_and_each_category_keep_an_indicator_but_yes_and_no_share_one():
    table = encoded()
    frame, _ = cells(240, 3)
    flags = Columns.fit(table.rows, table.info)(table.rows)[:, 3:]
    expected = np.stack([frame.income.isna(), *(frame.town == town for town in ("Ely", "Rye", "Wem"))], 1)
    np.testing.assert_allclose(flags[:, :4], expected, atol=1e-6)
    assert flags.shape[1] == 5 and count_columns(table.info) >= 8


def test_a_texts_features_become_their_principal_components():
    random = torch.Generator().manual_seed(0)
    topic, other = torch.randn(2, 200, 1, generator=random)
    text = topic * torch.randn(100, generator=random) + 0.1 * torch.randn(200, 100, generator=random)
    rows = torch.cat([other, text], 1)
    info = info_of(rows, torch.arange(200) % 2, 2, dense=100)
    values = Columns.fit(rows, info)(rows)
    assert values.shape[1] == count_columns(info) == 33
    assert abs(np.corrcoef(values[:, 1], topic[:, 0])[0, 1]) > 0.98
