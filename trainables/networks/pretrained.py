"""The one loader of other people's networks, whether they are trained whole or serve as a backbone.

It resolves a name, fetches the weights, and builds the network with them or, for a bundle, offline and without them.
The libraries fill in random numbers for any tensor that a checkpoint lacks, so it also checks that none is missing.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from http.client import HTTPException
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from trainables.data.info import DataInfo
from trainables.errors import InputError, Unavailable, unknown
from trainables.networks.base import Network
from trainables.support.lazy import require
from trainables.support.wording import counted

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
TORCHVISION = "torchvision/"
INCEPTIONS = ("googlenet", "inception_v3")
"""In training they also return side outputs, and their weights expect pixels from -1 to 1."""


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


def full_name(name: str) -> str:
    """A backbone's name as an absolute folder, as ``torchvision/NAME``, or as the Hugging Face hub knows it."""
    path = Path(name).expanduser()
    if (path / "config.json").is_file():
        return str(path.resolve())
    if path.is_absolute() or name.startswith(".") or name.count("/") > 1:
        raise InputError(f"The backbone {name} is not a folder with a config.json. Check backbone.name.")
    from torchvision import models

    if name.startswith(TORCHVISION) or name in models.list_models(models):
        return TORCHVISION + known_architecture(name.removeprefix(TORCHVISION), models)
    if "/" not in (own := name.removeprefix("timm/")) and (timm := require("timm")).is_model(own):
        return timm.get_pretrained_cfg(own).hf_hub_id or name
    return name


def known_architecture(name: str, family: Any, what: str = "torchvision") -> str:
    """``family`` is ``torchvision.models`` or one of its packages."""
    from torchvision import models

    if name not in models.list_models(family):
        raise unknown(f"{what} architecture", name, models.list_models(family))
    return name


def fetch_torchvision(architecture: str, announce: Callable[[str], None]) -> str:
    """Returns the name of the weights' file, which ends in their hash."""
    from torchvision import models

    weights = models.get_model_weights(architecture).DEFAULT
    file = Path(torch.hub.get_dir(), "checkpoints", weights.url.rpartition("/")[2])
    if not file.exists():
        announce(f"Downloading {architecture} ({weights.meta['_file_size']:,.0f} MB) from {weights.url}, once.")
        try:
            weights.get_state_dict(progress=False)
        except (OSError, RuntimeError) as error:
            raise InputError(f"Cannot download {weights.url} ({error}). Copy it to {file}.") from None
    return file.stem


def from_torchvision(architecture: str, pretrained: bool, **options: Any) -> nn.Module:
    """Without side outputs. Weights load through the builder, which renames the tensors of old files."""
    from torchvision import models

    if architecture in INCEPTIONS:
        options |= {"init_weights": False}
    with loading(f"torchvision's {architecture}"):
        model = models.get_model(architecture, weights="DEFAULT" if pretrained else None, progress=False, **options)
    for side_output in ("aux1", "aux2", "AuxLogits"):
        if hasattr(model, side_output):
            setattr(model, side_output, None)
    return model


@contextmanager
def using_transformers(what: str) -> Iterator[Any]:
    """The library, for a block that loads ``what``. It is kept quiet, since a new head needs no warning."""
    transformers = require("transformers")
    logging = transformers.logging
    verbosity, had_progress_bar = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        with loading(what):
            yield transformers
    finally:
        logging.set_verbosity(verbosity)
        if had_progress_bar:
            logging.enable_progress_bar()


def from_transformers(
    task: str, checkpoint: str | Path, pretrained: bool, what: str, **changes: Any
) -> tuple[Any, dict[str, Tensor]]:
    """The model of an ``Auto`` class in float32, and those of its tensors that the checkpoint did not fill."""
    with using_transformers(what) as transformers:
        config = transformers.AutoConfig.from_pretrained(checkpoint, **changes)
        if not pretrained:
            return getattr(transformers, task).from_config(config).float(), {}
        model, report = getattr(transformers, task).from_pretrained(
            checkpoint, config=config, ignore_mismatched_sizes=True, output_loading_info=True
        )
    tensors = model.float().state_dict(keep_vars=True)
    lost = [*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])]
    return model, {name: tensors[name] for name in sorted(lost)}


def read_weights(path: Path) -> dict[str, Tensor]:
    with loading(str(path)):
        return torch.load(path, "cpu", weights_only=True)  # it reads .safetensors files too


def check_whole(origin: str, missing: Sequence[str]) -> None:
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
