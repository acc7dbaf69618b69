"""Any of torchvision's classifiers, such as resnet18, resnet34, resnet50 or swin_v2_t."""

from pathlib import Path

from torch import nn

from trainables.data.info import DataInfo
from trainables.errors import InputError, unknown
from trainables.networks.pretrained import IMAGENET, ZooNetwork, for_images, load_matching, loading, read_weights
from trainables.parts.registry import register

_INCEPTIONS = ("googlenet", "inception_v3")
"""In training they also return side outputs, and their weights expect pixels from -1 to 1."""
_PLAIN = {"aux_logits": False, "init_weights": False}
_HALVES = (0.5,) * 3, (0.5,) * 3


@register
class Torchvision(ZooNetwork):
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
        name = self.options.architecture
        if name not in models.list_models(models):
            raise unknown("torchvision architecture", name, models.list_models(models))
        model = models.get_model(name, num_classes=len(data.classes), **(_PLAIN if name in _INCEPTIONS else {}))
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
            with loading(f"torchvision's weights for {name}"):
                # Through the builder, which renames the tensors of old files.
                load_matching(model, models.get_model(name, weights="DEFAULT", progress=False).state_dict(), name, new)
        return for_images(model, data, _HALVES if name in _INCEPTIONS else IMAGENET)
