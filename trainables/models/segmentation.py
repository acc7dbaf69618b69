"""Any of torchvision's segmentation networks, such as deeplabv3_resnet50 or lraspp_mobilenet_v3_large."""

from pathlib import Path

from torch import Tensor, nn

from trainables.data.info import DataInfo
from trainables.errors import unknown
from trainables.models.base import Network
from trainables.pretrained import IMAGENET, for_images, load_matching, loading, read_weights
from trainables.registry import register


@register
class Segmentation(Network):
    name = "segmentation"
    reads = ("images",)

    class Options(Network.Options):
        architecture: str = "lraspp_mobilenet_v3_large"
        pretrained: bool = False
        """Whether the backbone starts from ImageNet."""
        weights: Path | None = None

    options: Options

    def local_weights(self) -> Path | None:
        return self.options.weights

    def rebuild(self, data: DataInfo, folder: Path) -> nn.Module:
        return Segmentation(architecture=self.options.architecture).build(data)

    def build(self, data: DataInfo) -> nn.Module:
        from torchvision import models

        options, name = self.options, self.options.architecture
        if name not in models.list_models(models.segmentation):
            raise unknown("segmentation architecture", name, models.list_models(models.segmentation))
        with loading(f"torchvision's {name}"):
            backbone = "DEFAULT" if options.pretrained and not options.weights else None
            model = models.get_model(name, num_classes=len(data.classes), weights_backbone=backbone)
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
