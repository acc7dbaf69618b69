"""AdaFocal (Ghosh et al., 2022; Peacock Eq. 2): a focal exponent for each confidence bin, adapted every epoch.

https://arxiv.org/abs/2211.11838
"""

from typing import Annotated, Any, Self

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn

from trainables.errors import InputError
from trainables.losses.focal import FocalFamily
from trainables.metrics.bins import Bins, equal_mass_edges, equal_width_edges, top_label
from trainables.parts.options import Range
from trainables.parts.registry import register


@register
class AdaFocal(FocalFamily):
    name = "adafocal"

    class Options(FocalFamily.Options):
        gamma_start: Annotated[float, Range(0.25, 3)] = 1.0
        gamma_min: Annotated[float, Range(-4, -0.25)] = -2.0
        gamma_max: Annotated[float, Range(3, 30, log=True)] = 20.0
        rate: NonNegativeFloat = 1.0
        switch: PositiveFloat = 0.2
        bins: PositiveInt = 15
        include_lowest: bool = True

        @model_validator(mode="after")
        def _ordered(self) -> Self:
            if not self.gamma_min <= self.gamma_start <= self.gamma_max:
                raise ValueError(
                    "gamma_min <= gamma_start <= gamma_max must hold, but they are "
                    f"{self.gamma_min:g}, {self.gamma_start:g} and {self.gamma_max:g}."
                )
            return self

    options: Options

    def __init__(self, prior: Tensor, **options: Any) -> None:
        super().__init__(prior, **options)
        bins = self.options.bins
        self.gammas: Tensor = nn.Buffer(torch.full((bins,), self.options.gamma_start, dtype=torch.float64))
        self.edges: Tensor = nn.Buffer(equal_width_edges(bins))

    def gamma(self, true_prob: Tensor) -> Tensor:
        inner = self.edges[..., 1:-1].contiguous()
        return self.gammas.gather(-1, torch.searchsorted(inner, true_prob.double().contiguous(), right=True))

    def end_epoch(self, logits: Tensor | None, labels: Tensor | None) -> dict[str, Any]:
        if logits is None or labels is None:
            raise InputError("AdaFocal adapts to held-out data: call end_epoch(logits, labels) with some.")
        options = self.options
        confidence, correct = top_label(logits.cpu(), labels.cpu())
        edges = equal_mass_edges(confidence.sort().values, options.bins)
        gap = Bins.of(confidence, correct, edges, options.include_lowest).gap
        gammas = self.gammas.cpu()
        gammas = gammas * torch.where(gammas > 0, options.rate * gap, -options.rate * gap).exp()
        other_family = (1 - 2 * (gammas > 0).double()) * options.switch
        gammas = torch.where(gammas.abs() < options.switch, other_family, gammas)
        self.gammas.copy_(gammas.clamp(options.gamma_min, options.gamma_max))
        self.edges.copy_(edges)
        return {f"gamma/{index:02d}": gamma for index, gamma in enumerate(self.gammas.movedim(-1, 0).tolist())}
