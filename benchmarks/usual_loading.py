"""Images as torchvision's own data sets serve them: decoded in memory, then one at a time through PIL."""

import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, TensorDataset
from torchvision import transforms

from trainables import Split
from trainables.data.info import DataInfo
from trainables.learners.network import Training
from trainables.networks.classifier import Normaliser


class _Images(Dataset):
    def __init__(self, pixels: Tensor, labels: Tensor, transform: transforms.Compose) -> None:
        self._pixels = pixels.numpy()
        self._labels = labels.tolist()
        self._transform = transform

    def __len__(self) -> int:
        return len(self._labels)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return self._transform(Image.fromarray(self._pixels[index])), self._labels[index]


def loader(split: Split, info: DataInfo, training: Training, is_train: bool) -> DataLoader:
    """With no worker processes, because every core is already training. Grey digits skip PIL."""
    pixels = split.read(torch.arange(len(split)))
    if info.shape[2] == 1:
        return DataLoader(TensorDataset(Normaliser(info)(pixels), split.labels), training.batch_size, is_train)
    augment = [transforms.RandomCrop(info.shape[:2], training.crop_padding)] * bool(training.crop_padding)
    augment += [transforms.RandomHorizontalFlip()] * training.flip
    steps = [*augment * is_train, transforms.ToTensor(), transforms.Normalize(info.mean, info.std)]
    return DataLoader(_Images(pixels, split.labels, transforms.Compose(steps)), training.batch_size, is_train)
