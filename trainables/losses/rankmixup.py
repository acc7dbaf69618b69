"""RankMixup (Noh et al., 2023; Peacock Eq. 8 and B.2): a mix should be less confident than its anchor.

https://arxiv.org/abs/2308.11990
"""

from typing import Annotated, Literal, Self

import torch
from pydantic import NonNegativeFloat, PositiveFloat, model_validator
from torch import Tensor

from trainables.losses.base import Batch, Mixes, Term
from trainables.parts.options import Range
from trainables.parts.registry import register


@register
class RankMixup(Term):
    name = "rankmixup"
    packs = True
    supports_pixels = False  # it ranks whole images

    class Options(Term.Options):
        alpha: Annotated[PositiveFloat, Range(0.2, 4, log=True)] = 1.0
        margin: Annotated[NonNegativeFloat, Range(0.25, 4)] = 2.0
        mode: Literal["fast", "full"] = "fast"
        ranking: Literal["mrl", "mndcg"] = "mrl"
        mask: Literal["pair", "batch"] = "pair"
        mixed_labels: bool | None = None

        @model_validator(mode="after")
        def _mndcg_is_full(self) -> Self:
            if self.ranking == "mndcg" and self.mode != "full":
                raise ValueError("ranking=mndcg needs mode=full.")
            return self

    options: Options

    @classmethod
    def reads_head(cls, kind_of_input: str) -> bool:
        """Token ids cannot be mixed, so their features are."""
        return kind_of_input == "texts"

    @property
    def can_pack(self) -> bool:
        """In full mode each seed would choose other partners."""
        return self.options.mode == "fast"

    @property
    def rounds(self) -> int:
        return 3 if self.options.ranking == "mndcg" else 1

    @property
    def supervises_mixes(self) -> bool:
        """Whether the base loss also reads the mixed rows. Unless set, it does in fast mode only."""
        return self.options.mode == "fast" if self.options.mixed_labels is None else self.options.mixed_labels

    def forward(self, batch: Batch) -> Tensor:
        if batch.mixes is None:
            return batch.logits.sum((-2, -1)) * 0
        return self._margin_ranking(batch.mixes) if self.options.ranking == "mrl" else _ndcg(batch.mixes)

    def _margin_ranking(self, mixes: Mixes) -> Tensor:
        mixed, anchors = mixes.logits.select(-3, 0).max(-1).values, mixes.anchor_logits.max(-1).values
        hinge = (mixed - anchors + self.options.margin).relu()
        differ = (mixes.anchor_labels != mixes.partner_labels.select(-2, 0)).to(hinge.dtype)
        return (differ * hinge).mean(-1) if self.options.mask == "pair" else differ.mean(-1) * hinge.mean(-1)


def _ndcg(mixes: Mixes) -> Tensor:
    confidence = torch.cat([mixes.anchor_logits[None], mixes.logits]).softmax(2).max(2).values
    relevance = torch.ones_like(confidence)
    for row, beta, partners in zip(relevance[1:], mixes.betas, mixes.partner_labels, strict=True):
        row.masked_fill_(partners != mixes.anchor_labels, max(beta, 1 - beta))
    relevance, order = relevance.sort(dim=0, descending=True, stable=True)
    discount = 1 / torch.arange(2, len(order) + 2, dtype=confidence.dtype, device=confidence.device).log2()
    ratio = (discount @ confidence.gather(0, order)) / (discount @ relevance)
    return (1 - torch.minimum(ratio, 1 / ratio)).mean()
