"""Direction-weighted self-attention, Peacock's learned weighter (Eq. 15 and 16).

https://openreview.net/forum?id=nUOmJ4Qop5
"""

from typing import Any

import torch
from torch import Tensor

from trainables.parts.registry import register
from trainables.weighters.learned import Backward, Learned


@register
class SelfAttention(Learned):
    """Its three maps are the query, the key and the value."""

    name = "attention"

    def __init__(self, count: int, **options: Any) -> None:
        super().__init__(count, 3, **options)
        self.maps[:2, :, :count].uniform_(-(count**-0.5), count**-0.5)

    def scores(self, outputs: Tensor) -> tuple[Tensor, Backward]:
        query, key, value = outputs.unbind(-2)
        scale = query.shape[-1] ** -0.5
        query, key = query[..., None], key[..., None, :]
        attention = (query * key * scale).softmax(-1)
        attended = (attention * value[..., None, :]).sum(-1)

        def backward(at_scores: Tensor) -> Tensor:
            at_attention = attention * at_scores[..., None]
            at_products = scale * at_attention * (value[..., None, :] - attended[..., None])
            at_value = at_scores + at_attention.sum(-2)
            return torch.stack([(at_products * key).sum(-1), (at_products * query).sum(-2), at_value], -2)

        return value + attended, backward
