"""Networks with the habits of everyday code. Each reads N x 5 x 4 floats, and has three classes."""

import enum
from collections import namedtuple
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import rnn


class Plain(nn.Module):
    def __init__(self, info=None):
        super().__init__()
        self.body = nn.Linear(20, 8)
        self.out = nn.Linear(8, 3)

    def hidden(self, x):
        return self.body(x.flatten(1)).tanh()

    def forward(self, x):
        return self.out(self.hidden(x))


class Len(Plain):
    def hidden(self, x):
        return self.body(x.view(len(x), -1))


class Int(Plain):
    def hidden(self, x):
        rows = int(x.shape[0])
        return self.body(x.reshape(rows, -1))


class Squeezed(Plain):
    def forward(self, x):
        return super().forward(x)[:, None].squeeze()


class ZeroState(Plain):
    def __init__(self, info=None):
        super().__init__()
        self.gru = nn.GRU(4, 8, batch_first=True)

    def hidden(self, x):
        return self.gru(x, torch.zeros(1, len(x), 8))[1].squeeze()


class RandomState(ZeroState):
    def hidden(self, x):
        return self.gru(x, torch.randn(1, len(x), 8))[1][0]


class AlwaysDropping(Plain):
    def hidden(self, x):
        return F.dropout(super().hidden(x), 0.5)


class Sampling(Plain):
    def hidden(self, x):
        return torch.distributions.Normal(super().hidden(x), 0.3, validate_args=False).rsample()


class RandomProjection(Plain):
    def __init__(self, info=None):
        super().__init__()
        self.projection = torch.randn(4, 4)
        self.unregistered = [nn.Linear(4, 4)]

    def hidden(self, x):
        return super().hidden(self.unregistered[0](x @ self.projection))


class WeightNormed(Plain):
    def __init__(self, info=None):
        super().__init__()
        self.body = nn.utils.weight_norm(self.body)


class Lazy(Len):
    def __init__(self, info=None):
        super().__init__()
        self.body = nn.LazyLinear(8)


class Sequential(ZeroState):
    """It lacks `batch_first`, so it reads the batch as the sequence."""

    def __init__(self, info=None):
        super().__init__()
        self.gru = nn.GRU(4, 8)

    def hidden(self, x):
        return self.gru(x)[0].mean(1)


class Looping(Plain):
    def hidden(self, x):
        return torch.stack([self.body(row.flatten()) for row in x])


class LoopingHead(Plain):
    def forward(self, x):
        rows = [x[i : i + 1] for i in range(len(x))]
        return torch.cat([self.out(self.hidden(-row if row.mean() > 0.2 else row)) for row in rows])


class Chunked(Plain):
    """A trace of it holds up to a size that no check reaches."""

    def hidden(self, x):
        return torch.cat([self.body(part) for part in x.flatten(1).split(1000)])


class Checking(Plain):
    def hidden(self, x):
        if torch.isnan(x).any():
            x = x.nan_to_num()
        return super().hidden(x)


class Branching(Plain):
    def hidden(self, x):
        if x.mean() > 0.2:
            x = -x
        return super().hidden(x)


class Rescaling(Plain):
    """No training row takes its branch."""

    def hidden(self, x):
        return super().hidden(x / 255 if x.max().item() > 200 else x)


class Packed(ZeroState):
    def forward(self, x):
        lengths, order = (1 + (x[:, 1:, 0] > 0).sum(1)).sort(descending=True)
        state = self.gru(rnn.pack_padded_sequence(x[order], lengths.cpu(), batch_first=True))[1][0]
        return self.out(state)[order.argsort()]


WINDOW = np.hanning(7)[1:-1, None]


def spectrum(x, window=WINDOW):
    return np.abs(np.fft.fft(x * window, axis=1))


class WithNumPy(Plain):
    def hidden(self, x):
        return super().hidden(torch.from_numpy(spectrum(x.detach().cpu().numpy())).float())


class WarmingUp(Plain):
    def __init__(self, info=None):
        super().__init__()
        self.steps = 0
        self.centre = None

    def hidden(self, x):
        if self.training:
            self.steps += 1
            self.centre = x.mean(0) if self.centre is None else self.centre.lerp(x.mean(0), 0.1)
        return super().hidden(x if self.centre is None else x - self.centre) * (1 + self.steps / 10)


class Pooling(enum.Enum):
    MEAN = 1
    MAX = 2


@dataclass(frozen=True)
class Config:
    pooling: Pooling = Pooling.MAX
    scales: tuple = (1, 2)


Parts = namedtuple("Parts", "low high")


class Swish(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x.sigmoid()

    @staticmethod
    def backward(ctx, gradient):
        (x,) = ctx.saved_tensors
        return gradient * x.sigmoid() * (1 + x * (1 - x.sigmoid()))


class Elaborate(Looping):
    def __init__(self, info=None):
        super().__init__()
        self.config = Config()
        self.__gain = 1.5
        self.activation = lambda x: Swish.apply(x) * self.__gain
        self.body = nn.utils.parametrizations.weight_norm(self.body)
        self.kept = kept = []
        self.body.register_forward_hook(lambda layer, inputs, output: output + 1)
        self.out.register_forward_pre_hook(lambda layer, inputs: kept.clear())

    @property
    def scale(self):
        return max(self.config.scales) if self.config.pooling is Pooling.MAX else 1

    @staticmethod
    @torch.no_grad()
    def parts(x):
        return Parts(x.clamp(max=0), x.clamp(min=0))

    def hidden(self, x):
        from tests.helpers.ordinary import spectrum

        parts = self.parts(x)
        shift = torch.tensor(spectrum(x.numpy()), dtype=torch.float32)
        return self.activation(super().hidden(parts.low + parts.high * self.scale + shift))
