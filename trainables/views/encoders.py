"""Pretrained networks without their classifiers: images from 0 to 1, or token ids, in; a row of features out."""

import inspect
import math
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from trainables.data.info import DataInfo
from trainables.errors import InputError
from trainables.networks.classifier import unused_parameters
from trainables.networks.pretrained import INCEPTIONS, check_whole, from_torchvision, from_transformers, loading
from trainables.networks.processor import Processor
from trainables.views.backbone import Backbone
from trainables.views.pooling import Pooler, Pooling

_DESCRIPTIONS = ("config.json", "preprocessor_config.json")
_BLIND_TO_PADDING = {
    *("albert", "bert", "camembert", "distilbert", "electra", "modernbert", "mpnet", "roberta", "xlm-roberta"),
    *("bart", "gemma3_text", "gpt2", "llama", "mistral", "mt5", "qwen2", "qwen3", "t5"),
}
"""These give a text the same states with any amount of padding. Convolutions and Fourier layers do not."""
_TOWERS = ("clip_text_model", "siglip_text_model", "siglip2_text_model")
_LEADING_TOKENS = ("cls_token", "class_embedding", "distillation_token", "register_tokens")
_PATCH_PIXELS = 16 * 16


class ImageEncoder(nn.Module):
    """Scales an image to the network's size, without cropping it."""

    def __init__(self, network: nn.Module, processor: Processor, side: int | None) -> None:
        super().__init__()
        self.network = network
        self.size = (side, side) if side else processor.size
        self._bgr = processor.bgr
        self.mean: Tensor = nn.Buffer(torch.tensor(processor.mean).view(-1, 1, 1))
        self.std: Tensor = nn.Buffer(torch.tensor(processor.std).view(-1, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        shrinks = images.shape[2] > self.size[0] or images.shape[3] > self.size[1]
        scaled = interpolate(images, self.size, mode="bicubic", antialias=shrinks)
        return self.network(((scaled.flip(1) if self._bgr else scaled) - self.mean) / self.std)

    def tokens(self, images: Tensor) -> Tensor:
        """What each costs, as the patches of a usual transformer."""
        return torch.full((len(images),), math.ceil(math.prod(self.size) / _PATCH_PIXELS))

    def example(self) -> Tensor:
        return torch.zeros(1, len(self.mean), *self.size)


class TextEncoder(nn.Module):
    """Pools the states of a text's first ``length`` tokens. Without a ``pooler`` the network pools them itself."""

    def __init__(self, network: Any, pooler: Pooler | None, length: int, padding_id: int) -> None:
        super().__init__()
        self.network = network
        self.pooler = pooler
        self.length = length
        self._padding_id = padding_id
        self._drops_padding = network.config.model_type in _BLIND_TO_PADDING

    def forward(self, tokens: Tensor) -> Tensor:
        ids = tokens[:, : self.length].long()
        if self.pooler is None:  # as CLIP and SigLIP were trained: with all their padding, and no mask
            return self.network(input_ids=ids).pooler_output
        ends = text_lengths(tokens, self._padding_id)[:, None] + int(self.pooler.pooling.ends_in_padding)
        ends = ends.clamp(1, tokens.shape[1])
        # A text that is cut short keeps its last token, which marks the end.
        ids = ids.scatter(1, ends.clamp(max=ids.shape[1]) - 1, tokens.gather(1, ends - 1).long())
        if self._drops_padding and not torch.compiler.is_compiling():
            ids = ids[:, : int(ends.max())]
        mask = torch.arange(ids.shape[1], device=ids.device) < ends
        return self.pooler(self.network(input_ids=ids, attention_mask=mask.long()).last_hidden_state.float(), mask)

    def tokens(self, texts: Tensor) -> Tensor:
        """How many the network would read of each text alone."""
        return text_lengths(texts, self._padding_id).clamp(1 if self._drops_padding else self.length, self.length)

    def example(self) -> Tensor:
        return torch.full((1, self.length), self._padding_id)


class NoEncoder(nn.Module):
    """Gives no features."""

    def forward(self, tokens: Tensor) -> Tensor:
        return tokens[:, :0].float()

    def tokens(self, texts: Tensor) -> Tensor:
        return torch.ones(len(texts), dtype=torch.long)


Encoder = ImageEncoder | TextEncoder | NoEncoder


class _Pooled(nn.Module):
    """The network's pooled output. If it has a class token, the mean over the patches stands beside that."""

    def __init__(self, model: Any, is_plain: bool) -> None:
        """``is_plain`` takes the first token of any transformer for a class token, and the mean of any feature map."""
        super().__init__()
        self.model = model
        arguments = inspect.signature(model.forward).parameters
        self._arguments = {"interpolate_pos_encoding": True} if "interpolate_pos_encoding" in arguments else {}
        self._hides_patches = model.config.model_type == "vit_mae"
        if self._hides_patches:
            model.config.mask_ratio = 0.0
        # A pooler with weights, such as ViT's, is there for a later task to train.
        is_untrained = any(name.startswith("pooler.") for name, _ in model.named_parameters())
        self._is_timm = model.config.model_type == "timm_wrapper"
        self._trusts_pooler = not (is_plain or is_untrained)
        tokens = [weight for name, weight in model.named_parameters() if name.endswith(_LEADING_TOKENS)]
        self._leading = 1 if is_plain else sum(weight.shape[:-1].numel() for weight in tokens)

    def forward(self, images: Tensor) -> Tensor:
        output = self.model(pixel_values=images, **self._arguments, **self._patch_order(images))
        if self._is_timm:
            return output.pooler_output
        states = output.last_hidden_state
        pooled = output.get("pooler_output") if self._trusts_pooler else None
        if states.ndim == 3 and self._leading:
            return torch.cat([states[:, 0] if pooled is None else pooled, states[:, self._leading :].mean(1)], 1)
        if pooled is not None:
            return pooled.flatten(1)
        return states.mean((2, 3) if states.ndim == 4 else 1)

    def _patch_order(self, images: Tensor) -> dict[str, Tensor]:
        """A masked autoencoder would draw one at random."""
        if not self._hides_patches:
            return {}
        side = self.model.config.patch_size
        patches = (images.shape[2] // side) * (images.shape[3] // side)
        return {"noise": torch.arange(patches, device=images.device).float().expand(images.shape[0], -1)}


def text_lengths(tokens: Tensor, padding_id: int) -> Tensor:
    """Up to the last token that is not padding, since a text may spell the padding token too."""
    return ((tokens != padding_id) * torch.arange(1, tokens.shape[1] + 1, device=tokens.device)).amax(1)


def load_encoder(backbone: Backbone, inputs: DataInfo, architecture: Path | None = None) -> Encoder:
    """With its pretrained weights, or from a bundle's ``architecture`` with none."""
    if not backbone.has_network:
        return NoEncoder()
    inputs = inputs.of_backbone
    with loading(f"the backbone {backbone.name}"), torch.random.fork_rng(devices=[]):
        if backbone.torchvision:
            return _torchvision_encoder(backbone.torchvision, backbone, inputs, pretrained=architecture is None)
        return _hub_encoder(backbone, inputs, architecture)


def load_encoders(backbone: Backbone, inputs: DataInfo, architecture: Path | None = None) -> list[Encoder]:
    """One for each of its networks."""
    each = enumerate(backbone.networks)
    return [load_encoder(own, inputs, architecture and architecture / _subfolder(number)) for number, own in each]


def architecture_files(backbone: Backbone) -> dict[str, bytes]:
    """What ``load_encoders`` needs besides the weights."""
    return {
        _subfolder(number) + name: path.read_bytes()
        for number, own in enumerate(backbone.networks)
        if own.has_network and not own.torchvision
        for name in _DESCRIPTIONS
        if (path := own.folder() / name).exists()
    }


def _subfolder(number: int) -> str:
    return f"beside-{number}/" if number else ""


def _hub_encoder(backbone: Backbone, inputs: DataInfo, architecture: Path | None) -> ImageEncoder | TextEncoder:
    folder = architecture or backbone.folder()
    whole, lost = from_transformers("AutoModel", folder, architecture is None, f"the backbone {backbone.name}")
    tower = "text_model" if inputs.kind == "texts" else "vision_model"
    model = whole.get_encoder() if whole.config.is_encoder_decoder else getattr(whole, tower, whole)
    reads = "images" if "pixel_values" in inspect.signature(model.forward).parameters else "texts"
    _check_kind(backbone, reads, inputs)
    if inputs.kind == "texts":
        encoder: ImageEncoder | TextEncoder = _text_encoder(model, backbone, inputs, None if architecture else folder)
    elif backbone.processor is None:
        raise InputError(
            f"The backbone {backbone.name} has no image processor, which says how it scales and normalises images. "
            "Save that beside the model, or set backbone.processor=plain for 224 pixels and ImageNet's statistics."
        )
    else:
        processor = Processor.plain(folder) if backbone.processor == "plain" else backbone.processor
        encoder = ImageEncoder(_Pooled(model, backbone.pooling == "plain"), processor, backbone.image_size)
    own = set(encoder.eval().state_dict(keep_vars=True).values())
    if missing := [name for name, tensor in lost.items() if tensor in own]:
        # A checkpoint need not hold what the features do not depend on, such as BERT's pooler.
        with torch.enable_grad():
            unused = set(unused_parameters(encoder, encoder(encoder.example())))
        check_whole(f"The backbone {backbone.name}", [name for name in missing if lost[name] not in unused])
    return encoder


def _text_encoder(model: Any, backbone: Backbone, inputs: DataInfo, checkpoint: Path | None) -> TextEncoder:
    if backbone.pooling == "network" and model.config.model_type in _TOWERS:
        return TextEncoder(model, None, inputs.shape[0], inputs.padding_id)
    pooler = Pooler(backbone.pooling if isinstance(backbone.pooling, Pooling) else Pooling(), checkpoint)
    return TextEncoder(model, pooler, min(backbone.max_tokens, inputs.shape[0]), inputs.padding_id)


def _torchvision_encoder(name: str, backbone: Backbone, inputs: DataInfo, pretrained: bool) -> ImageEncoder:
    _check_kind(backbone, "images", inputs)
    # With their weights these rescale the input, so they must in a bundle too.
    model = from_torchvision(name, pretrained, **({"transform_input": True} if name in INCEPTIONS else {}))
    *_, head = (path for path, layer in model.named_modules() if isinstance(layer, nn.Linear | nn.Conv2d))
    model.set_submodule(head, nn.Identity())
    processor = backbone.processor if isinstance(backbone.processor, Processor) else Processor.of_torchvision(name)
    return ImageEncoder(model, processor, backbone.image_size).eval()


def _check_kind(backbone: Backbone, reads: str, inputs: DataInfo) -> None:
    if reads != inputs.kind:
        raise InputError(f"The backbone {backbone.name} reads {reads}, not {inputs.kind}. Change backbone.name.")
    if reads == "images" and isinstance(backbone.pooling, Pooling):
        raise InputError(f"The pooling of the backbone {backbone.name} is for texts. Set backbone.pooling=network.")
