from typing import Annotated

from torch import Tensor

from trainables import Batch, Range, Term, register


@register
class LogitPenalty(Term):
    name = "logit-penalty"

    class Options(Term.Options):
        limit: Annotated[float, Range(1, 8)] = 4.0  # `search` tries 1 to 8

    def forward(self, batch: Batch) -> Tensor:
        return (batch.logits.abs() - self.options.limit).relu().square().mean()
