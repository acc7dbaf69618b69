"""A plug-in learner that is no network. It tells the classes apart by how far the last feature lies from zero."""

import torch
from torch import nn

from trainables import OneStepLearner, register


class Steps(nn.Module):
    def __init__(self, edges, logits):
        super().__init__()
        self.edges = nn.Buffer(edges)
        self.logits = nn.Buffer(logits)

    def forward(self, rows):
        return self.logits[(rows[:, -1:].abs() > self.edges).sum(1)]


@register
class Histogram(OneStepLearner):
    name = "histogram"

    def fit(self, rows, labels, data):
        sizes = rows[:, -1].abs()
        edges = sizes.quantile(torch.tensor([0.25, 0.5, 0.75])) + 1e-3
        counts = torch.ones(4, len(data.classes))
        counts.index_put_((torch.bucketize(sizes, edges), labels), torch.tensor(1.0), accumulate=True)
        return Steps(edges, counts.log())

    def load(self, state, data):
        return Steps(**state)
