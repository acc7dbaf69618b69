"""TrivialAugment (Müller and Hutter, 2021): one operation for each image, at any strength.

https://arxiv.org/abs/2103.10158
"""

from torch import Generator, Tensor

from trainables.augmentations.base import OPERATIONS, Augmentation, change_each, identity, to_bytes, to_floats
from trainables.parts.registry import register


@register
class TrivialAugment(Augmentation):
    name = "trivialaugment"

    def __call__(self, images: Tensor, random: Generator) -> Tensor:
        changed = to_floats(images)
        change_each(changed, (identity, *OPERATIONS), 1.0, random)
        return to_bytes(changed)
