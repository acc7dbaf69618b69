"""AugMix (Hendrycks et al., 2020): each image blended with chains of operations on itself.

https://arxiv.org/abs/1912.02781
"""

import torch
from torch import Generator, Tensor

from trainables.augmentations.base import OPERATIONS, Augmentation, change_each, to_bytes, to_floats
from trainables.parts.registry import register

_CHAINS = 3
_STRONGEST = 0.5


@register
class AugMix(Augmentation):
    """Half of each batch stays clean. That stands in for the paper's consistency loss, which triples a step's cost."""

    name = "augmix"

    def __call__(self, images: Tensor, random: Generator) -> Tensor:
        originals = to_floats(images[::2])
        count = len(originals)
        chains = originals.repeat(_CHAINS, 1, 1, 1)
        for depth in range(_CHAINS):  # so an image's chains have one, two and three operations
            change_each(chains[depth * count :], OPERATIONS, _STRONGEST, random)
        shares = torch.empty(_CHAINS, count, 1, 1, 1).exponential_(generator=random)  # a flat Dirichlet, normalised
        blend = torch.rand(count, 1, 1, 1, generator=random)
        shares, blend = (values.to(images.device, non_blocking=True) for values in (shares / shares.sum(0), blend))
        mixed = originals.lerp(chains.unflatten(0, (_CHAINS, count)).mul_(shares).sum(0), blend)
        return images.slice_scatter(to_bytes(mixed), step=2)
