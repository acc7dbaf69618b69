"""Any of torchvision's segmentation networks, such as deeplabv3_resnet50 or lraspp_mobilenet_v3_large."""

from torch import Tensor, nn

from trainables.data.info import DataInfo
from trainables.errors import unknown
from trainables.networks.pretrained import IMAGENET, ZooNetwork, for_images, load_matching, loading, read_weights
from trainables.parts.registry import register


@register
class Segmentation(ZooNetwork):
    name = "segmentation"

    class Options(ZooNetwork.Options):
        architecture: str = "lraspp_mobilenet_v3_large"
        pretrained: bool = False
        """Whether the backbone starts from ImageNet."""

    options: Options

    def build(self, data: DataInfo) -> nn.Module:
        from torchvision import models

        options = self.options
        name = self.options.architecture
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
