"""For a table with texts, a learner that reads only the other columns.

Beside hundreds of a text's features, a pattern among a few columns is hard to find. Found alone, it joins the others
in a blend, whose sum of log-probabilities is the right way to pool independent evidence.
"""

from collections.abc import Iterable

from torch import Tensor, nn

from trainables.data.info import DataInfo
from trainables.data.splitting import Folds
from trainables.errors import InputError
from trainables.learners.rivals.embedded import Embedded
from trainables.parts.registry import register


@register
class WithoutTexts(Embedded):
    """Its model picks its features by position, so it takes whole rows and passes over their tokens."""

    name = "columns"
    view = "inputs"
    reads = ("texts",)

    @classmethod
    def suits(cls, data: DataInfo) -> bool:
        return data.column_features > 2  # a text has one of its own, which says whether it is empty

    @classmethod
    def seconds(cls, data: DataInfo) -> float:
        return Embedded.seconds(_of_columns(data))

    def fit_folds(
        self, rows: Tensor, labels: Tensor, folds: Folds, data: DataInfo
    ) -> tuple[nn.Module, Iterable[nn.Module]]:
        return super().fit_folds(rows[:, : data.column_features], labels, folds, _of_columns(data))


def _of_columns(data: DataInfo) -> DataInfo:
    if not data.tokens:
        raise InputError("The learner columns needs a table with texts and other columns. Drop it from --learners.")
    return data.model_copy(update={"shape": (data.column_features,), "tokens": 0})
