"""The classifiers that torchvision, timm and Hugging Face build by name, new or pretrained."""

import json
from pathlib import Path
from typing import Any, Literal

from torch import Tensor, nn

from trainables.data.info import DataInfo
from trainables.errors import InputError
from trainables.networks.base import Network
from trainables.networks.pretrained import (
    IMAGENET,
    INCEPTIONS,
    ZooNetwork,
    check_whole,
    for_images,
    from_torchvision,
    from_transformers,
    is_output,
    known_architecture,
    load_matching,
    loading,
    read_weights,
    using_transformers,
)
from trainables.networks.processor import Processor
from trainables.parts.registry import register
from trainables.support.hub import PROCESSOR_FILES
from trainables.support.lazy import require

_HALVES = (0.5,) * 3, (0.5,) * 3


@register
class Torchvision(ZooNetwork):
    """Such as resnet18, resnet50 or swin_v2_t."""

    name = "torchvision"

    class Options(ZooNetwork.Options):
        architecture: str = "resnet18"
        small_stem: bool | None = None
        """A 3 x 3 first convolution and no pooling. Unless set: for a new ResNet on images of up to 64 pixels."""

    options: Options

    def rebuild(self, data: DataInfo, folder: Path) -> nn.Module:
        options = self.options
        small_stem = bool(options.small_stem) if options.pretrained or options.weights else options.small_stem
        return Torchvision(architecture=options.architecture, small_stem=small_stem).build(data)

    def build(self, data: DataInfo) -> nn.Module:
        from torchvision import models

        options = self.options
        name = known_architecture(options.architecture, models)
        plain = {"aux_logits": False} if name in INCEPTIONS else {}
        model = from_torchvision(name, False, num_classes=len(data.classes), **plain)
        is_resnet = isinstance(model, models.ResNet)
        is_new = not (options.pretrained or options.weights)
        if options.small_stem and not is_resnet:
            raise InputError(f"model.small_stem is for ResNets, not {name}. Remove it.")
        if is_resnet and is_new and max(data.shape[:2]) <= 64 if options.small_stem is None else options.small_stem:
            model.conv1 = nn.Conv2d(3, 64, 3, padding=1, bias=False)
            model.maxpool = nn.Identity()
        new = ["conv1.weight"] if options.small_stem else []
        if options.weights:
            load_matching(model, read_weights(options.weights), str(options.weights), new)
        elif options.pretrained:
            load_matching(model, from_torchvision(name, True).state_dict(), name, new)
        return for_images(model, data, _HALVES if name in INCEPTIONS else IMAGENET)


@register
class Segmentation(ZooNetwork):
    """torchvision's, such as deeplabv3_resnet50 or lraspp_mobilenet_v3_large."""

    name = "segmentation"

    class Options(ZooNetwork.Options):
        architecture: str = "lraspp_mobilenet_v3_large"
        pretrained: bool = False
        """Whether the backbone starts from ImageNet."""

    options: Options

    def build(self, data: DataInfo) -> nn.Module:
        from torchvision import models

        options = self.options
        name = known_architecture(options.architecture, models.segmentation, "segmentation")
        backbone = "DEFAULT" if options.pretrained and not options.weights else None
        model = from_torchvision(name, False, num_classes=len(data.classes), weights_backbone=backbone)
        if options.weights:
            load_matching(model, read_weights(options.weights), str(options.weights))
        for layer in model.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.momentum = 0.1  # MobileNet's 0.01 leaves stale statistics for hundreds of steps
        return for_images(_Output(model), data, IMAGENET)


class _Output(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> Tensor:
        return self.model(images)["out"]


@register
class Timm(ZooNetwork):
    """Such as resnet18.a1_in1k or swinv2_tiny_window8_256."""

    name = "timm"

    def build(self, data: DataInfo) -> nn.Module:
        timm = require("timm")
        options = self.options
        with loading(f"the timm model '{options.architecture}'"):
            fixed = (
                timm.is_model(options.architecture) and timm.get_pretrained_cfg(options.architecture).fixed_input_size
            )
            model = timm.create_model(
                options.architecture,
                pretrained=options.pretrained and not options.weights,
                num_classes=len(data.classes),
                **({"img_size": data.shape[:2]} if fixed else {}),
            )
        if options.weights:
            load_matching(model, read_weights(options.weights), str(options.weights))
        return for_images(model, data, (model.pretrained_cfg["mean"], model.pretrained_cfg["std"]))


@register
class HuggingFace(Network):
    """For texts or images, such as FacebookAI/roberta-base, by name or from a folder."""

    name = "huggingface"
    reads = ("images", "texts")

    class Options(Network.Options):
        checkpoint: str
        pretrained: bool = True
        processor: Literal["own", "plain"] = "own"
        """``plain`` normalises by the mean and deviation that the checkpoint states, whatever else it says."""

    options: Options

    def tokenizer(self) -> str:
        return self.options.checkpoint

    def local_weights(self) -> Path | None:
        return Path(self.options.checkpoint) if Path(self.options.checkpoint).is_dir() else None

    def save_architecture(self, data: DataInfo, folder: Path) -> None:
        with using_transformers(self._what) as transformers:
            transformers.AutoConfig.from_pretrained(self.options.checkpoint).save_pretrained(folder)
        if data.kind == "images":
            processor = self._processor()
            statistics = {"image_mean": processor.mean, "image_std": processor.std}
            (folder / PROCESSOR_FILES[0]).write_text(json.dumps(statistics))

    def rebuild(self, data: DataInfo, folder: Path) -> nn.Module:
        model = HuggingFace(checkpoint=str(folder.absolute()), pretrained=False)._classifier(data)
        return model if data.kind == "texts" else _processed(model, data, Processor.plain(folder))

    def build(self, data: DataInfo) -> nn.Module:
        model = self._classifier(data)
        return model if data.kind == "texts" else _processed(model, data, self._processor())

    @property
    def _what(self) -> str:
        return f"the Hugging Face model '{self.options.checkpoint}'"

    def _classifier(self, data: DataInfo) -> nn.Module:
        is_text = data.kind == "texts"
        task = "AutoModelForSequenceClassification" if is_text else "AutoModelForImageClassification"
        name = self.options.checkpoint
        model, lost = from_transformers(task, name, self.options.pretrained, self._what, num_labels=len(data.classes))
        # A classifier may add these, and its output, to a checkpoint that was trained for another task.
        new = {"pooler", "mask_token"}
        base = set(model.base_model.state_dict(keep_vars=True).values())
        missing = [key for key, tensor in lost.items() if tensor in base and new.isdisjoint(key.split("."))]
        check_whole(f"The Hugging Face model '{name}'", [key for key in missing if not is_output(model, key)])
        return _Logits(model, data.padding_id if is_text else None)

    def _processor(self) -> Processor:
        name = self.options.checkpoint
        with using_transformers(self._what) as transformers:
            if self.options.processor == "own":
                return Processor.measured(name)
            return Processor.stated(transformers.ImageProcessingMixin.get_image_processor_dict(name)[0])


def _processed(model: nn.Module, data: DataInfo, processor: Processor) -> nn.Module:
    order = slice(None, None, -1 if processor.bgr else 1)
    if processor.bgr:  # turning the first filters round does the same as turning every image round
        first = next(layer for layer in model.modules() if isinstance(layer, nn.Conv2d))
        first.weight.data = first.weight.data.flip(1)
    return for_images(model, data, (processor.mean[order], processor.std[order]))


class _Logits(nn.Module):
    def __init__(self, model: Any, padding_id: int | None) -> None:
        super().__init__()
        self.model = model
        self._padding_id = padding_id

    def forward(self, inputs: Tensor) -> Tensor:
        if self._padding_id is None:
            return self.model(pixel_values=inputs).logits
        return self.model(input_ids=inputs.long(), attention_mask=(inputs != self._padding_id).long()).logits
