"""Any of timm's classifiers, such as resnet18.a1_in1k or swinv2_tiny_window8_256."""

from torch import nn

from trainables.data.info import DataInfo
from trainables.networks.pretrained import ZooNetwork, for_images, load_matching, loading, read_weights
from trainables.parts.registry import register
from trainables.support.extras import require


@register
class Timm(ZooNetwork):
    name = "timm"

    def build(self, data: DataInfo) -> nn.Module:
        timm = require("timm", "vision")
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
