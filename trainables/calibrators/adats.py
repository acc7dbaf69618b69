"""Adaptive temperature scaling (Joy et al., 2023): a temperature for each sample.

https://arxiv.org/abs/2207.06211
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, ClassVar

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import softplus

from trainables.calibrators.base import Calibrator
from trainables.calibrators.temperature import solve_temperature
from trainables.errors import InputError
from trainables.metrics.checks import checked
from trainables.networks.output_layer import last_linear
from trainables.parts.registry import register

_DRAWS = 16
_CHUNK_ROWS = 256


@register
class AdaTS(Calibrator):
    """A class-conditional VAE over the features, whose latent likelihoods predict the temperature."""

    name = "adats"
    packs = True
    needs_features = True
    keeps_predictions = True
    complexity = 4
    enough_rows = 10_000
    quick_options: ClassVar = {"widths": [64, 32, 32], "epochs": 20, "warm_start": True}

    class Options(Calibrator.Options):
        widths: tuple[PositiveInt, ...] = Field((1024, 512, 512), min_length=1)
        temperature_widths: tuple[PositiveInt, ...] = (128, 128)
        latent: PositiveInt = 16
        epochs: PositiveInt = 100
        batch_size: PositiveInt = 128
        lr: PositiveFloat = 5e-4
        warm_start: bool = False
        """Start from the best single temperature. From a random one, a fit of a few hundred steps can overshoot."""

    options: Options

    def __init__(self, classes: int, features: int, **options: Any) -> None:
        super().__init__(classes, features, **options)
        widths = self.options.widths
        latent = self.options.latent
        self.encoder = _perceptron(features, *widths).append(nn.Softplus())
        self.mean_head = _Linear(widths[-1], latent)
        self.scale_head = _Linear(widths[-1], latent)
        self.prior_mean = nn.Linear(classes, latent, bias=False)
        self.prior_scale = nn.Linear(classes, latent, bias=False)
        self.decoder = _perceptron(latent, *widths, features)
        self.temperature = _perceptron(classes, *self.options.temperature_widths, 1)
        # Stored noise gives an input the same temperature every time.
        self.noise: Tensor = nn.Buffer(torch.randn(_DRAWS, 1, latent))

    @classmethod
    def suits(cls, rows: int, classes: int) -> bool:
        return True

    def fit(self, logits: Tensor, labels: Tensor, features: Tensor | None = None) -> None:
        if self.mean_head.weight.ndim == 2:  # a pack's are networks' own outputs
            logits, labels = checked(logits, labels)
        logits, labels = logits.to(self.noise.device), labels.to(self.noise.device)
        features = self._own(features)
        if self.options.warm_start:
            self._start_at([solve_temperature(own, labels) for own in logits.double().view(-1, *logits.shape[-2:])])
        optimiser = torch.optim.Adam(self.parameters(), self.options.lr, fused=True)
        with torch.enable_grad():
            for _ in range(self.options.epochs):
                for rows in torch.randperm(len(labels)).to(labels.device).split(self.options.batch_size):
                    noise = torch.randn(2, len(rows), self.options.latent).to(features)
                    optimiser.zero_grad()
                    batch = logits.index_select(-2, rows), labels[rows], features.index_select(-2, rows)
                    self.loss(*batch, noise).sum().backward()
                    optimiser.step()

    def forward(self, logits: Tensor, features: Tensor | None = None) -> Tensor:
        temperatures = []
        features = self._own(features)
        # An exported graph takes any number of rows, so it can have no loop over them.
        for chunk in [features] if torch.compiler.is_exporting() else features.split(_CHUNK_ROWS):
            mean, scale = self.encode(chunk)
            temperatures.append(self.temperature_at(mean + scale * self.noise).mean(0))
        return logits / torch.cat(temperatures).to(logits.device)

    def loss(self, logits: Tensor, labels: Tensor, features: Tensor, noise: Tensor) -> Tensor:
        """Laplace reconstruction + KL to the label's prior + cross-entropy; ``noise`` holds two draws."""
        mean, scale = self.encode(features)
        prior_mean, prior_scale = (values[..., labels, :] for values in self._prior())
        reconstruction = (features - self.decoder(mean + scale * noise[0])).abs() + math.log(2)
        divergence = (prior_scale / scale).log() + (scale**2 + (mean - prior_mean) ** 2) / (2 * prior_scale**2)
        calibrated = logits / self.temperature_at(mean + scale * noise[1])
        surprise = -calibrated.log_softmax(-1)[..., torch.arange(len(labels), device=labels.device), labels]
        return (reconstruction.sum(-1) + (divergence - 0.5).sum(-1)).mean(-1) + surprise.mean(-1)

    def encode(self, features: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.encoder(features)
        return self.mean_head(hidden), _positive(self.scale_head(hidden))

    def temperature_at(self, latent: Tensor) -> Tensor:
        mean, scale = (values[..., None, :, :] for values in self._prior())
        distance = ((latent[..., None, :] - mean) / scale).square().sum(-1)
        log_density = -distance / 2 - (scale.log() + math.log(2 * math.pi) / 2).sum(-1)
        return _positive(self.temperature(log_density))

    def _start_at(self, temperatures: Sequence[float]) -> None:
        last = last_linear(self.temperature)
        nn.init.zeros_(last.weight)
        biases = [math.log(math.expm1(temperature)) for temperature in temperatures]  # the inverse of softplus
        last.bias.data.copy_(last.bias.new_tensor(biases).view_as(last.bias))

    def _prior(self) -> tuple[Tensor, Tensor]:
        return self.prior_mean.weight.mT, _positive(self.prior_scale.weight.mT)

    def _own(self, features: Tensor | None) -> Tensor:
        if features is None:
            raise InputError("AdaTS needs the features that enter the model's head.")
        return features.detach().to(self.noise)


class _Linear(nn.Linear):
    def forward(self, rows: Tensor) -> Tensor:
        """In a pack, the weights and the rows have a leading dimension."""
        if self.weight.ndim == 2:
            return super().forward(rows)
        return torch.baddbmm(self.bias[:, None], rows, self.weight.mT)


def _perceptron(*widths: int) -> nn.Sequential:
    layers = [layer for pair in pairwise(widths) for layer in (_Linear(*pair), nn.ELU())]
    return nn.Sequential(*layers[:-1])


def _positive(values: Tensor) -> Tensor:
    return softplus(values).clamp(min=1e-3)
