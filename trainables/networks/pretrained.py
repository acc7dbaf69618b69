"""What networks that start from someone else's weights have in common."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http.client import HTTPException
from pathlib import Path

import torch
from torch import Tensor, nn

from trainables.data.info import DataInfo
from trainables.errors import InputError, Unavailable
from trainables.networks.base import Network
from trainables.support.wording import counted

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class ZooNetwork(Network):
    """An image network that a library builds by name."""

    reads = ("images",)

    class Options(Network.Options):
        architecture: str
        pretrained: bool = False
        weights: Path | None = None

    options: Options

    def local_weights(self) -> Path | None:
        return self.options.weights

    def rebuild(self, data: DataInfo, folder: Path) -> nn.Module:
        return type(self)(architecture=self.options.architecture).build(data)


class Renormalise(nn.Module):
    """From the data's own normalisation to the one that a network was trained with. Grey becomes RGB."""

    def __init__(self, data: DataInfo, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        own_mean, own_std, new_mean, new_std = (
            torch.tensor(v).view(-1, 1, 1) for v in (data.mean, data.std, mean, std)
        )
        self.scale: Tensor = nn.Buffer(own_std / new_std)
        self.offset: Tensor = nn.Buffer((own_mean - new_mean) / new_std)

    def forward(self, images: Tensor) -> Tensor:
        return images * self.scale + self.offset


def for_images(model: nn.Module, data: DataInfo, statistics: tuple[Sequence[float], Sequence[float]]) -> nn.Module:
    return nn.Sequential(Renormalise(data, *statistics), model)


@contextmanager
def loading(what: str) -> Iterator[None]:
    """Hubs and file formats fail in many ways, none of which needs a traceback."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        reason = f"{type(error).__name__}: {str(error).strip()[:300]}"
        kind = Unavailable if isinstance(error, OSError | HTTPException) else InputError
        raise kind(f"Cannot load {what} ({reason}). Check the name, or point to a local copy.") from None


def read_weights(path: Path) -> dict[str, Tensor]:
    with loading(str(path)):
        return torch.load(path, "cpu", weights_only=True)  # it reads .safetensors files too


def check_whole(origin: str, missing: Sequence[str]) -> None:
    """The libraries fill in random numbers for tensors that they do not find."""
    if missing := [name for name in missing if not name.endswith("num_batches_tracked")]:
        raise InputError(
            f"{origin} does not fit this architecture: its weights are missing {counted(len(missing), 'tensor')}, such "
            f"as {missing[0]}, which would be random. Check that it is whole, and that it was saved from the network "
            "itself rather than from a wrapper that puts a prefix before each name."
        )


def load_matching(model: nn.Module, weights: dict[str, Tensor], origin: str, new: Sequence[str] = ()) -> None:
    """Only the layers that make the output, and the ``new`` tensors, may keep their fresh values."""
    own = model.state_dict()
    matching = {name: value for name, value in weights.items() if name in own and own[name].shape == value.shape}
    lost = [name for name in own if name not in matching and name not in new]
    check_whole(origin, [name for name in lost if not is_output(model, name)])
    own.update(matching)  # ``own`` carries the layers' versions, without which some refuse to load
    model.load_state_dict(own)


def is_output(model: nn.Module, tensor: str) -> bool:
    """Whether it is of the last layer, or of one before that is as wide: distilled networks have two heads."""
    *earlier, last = (layer for layer in model.modules() if isinstance(layer, nn.Linear | nn.Conv2d))
    heads = [last, *(layer for layer in earlier[-1:] if len(layer.weight) == len(last.weight))]
    return model.get_submodule(tensor.rpartition(".")[0]) in heads
