"""A learner that is no network: the nearest training rows vote.

peacock sweep components --data table.csv --set plugins=examples/neighbours.py --learners network,neighbours
"""

import torch
from torch import Tensor, nn

from trainables import DataInfo, OneStepLearner, register


class Vote(nn.Module):
    def __init__(self, known: Tensor, votes: Tensor, count: int) -> None:
        super().__init__()
        self.known = nn.Buffer(known)
        self.votes = nn.Buffer(votes)
        self.count = min(count, len(known))

    def forward(self, rows: Tensor) -> Tensor:
        distances = (rows.flatten(1)[:, None] - self.known).square().sum(2)
        nearest = distances.topk(self.count, largest=False).indices
        return (self.votes[nearest].sum(1) + 0.1).log()


@register
class Neighbours(OneStepLearner):
    name = "neighbours"

    class Options(OneStepLearner.Options):
        count: int = 5

    def fit(self, rows: Tensor, labels: Tensor, data: DataInfo) -> nn.Module:
        return Vote(rows.flatten(1), torch.eye(len(data.classes))[labels], self.options.count)

    def load(self, state: dict[str, Tensor], data: DataInfo) -> nn.Module:
        return Vote(state["known"], state["votes"], self.options.count)
