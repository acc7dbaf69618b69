"""Any Hugging Face text or image classifier, such as FacebookAI/roberta-base, by name or from a folder."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from torch import Tensor, nn

from trainables.data.info import DataInfo
from trainables.networks.base import Network
from trainables.networks.pretrained import check_whole, for_images, is_output, loading
from trainables.networks.processor import Processor
from trainables.parts.registry import register
from trainables.support.extras import require
from trainables.support.hub import PROCESSOR_FILES


@register
class HuggingFace(Network):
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
        with self._loading() as transformers:
            transformers.AutoConfig.from_pretrained(self.options.checkpoint).save_pretrained(folder)
            if data.kind == "images":
                processor = Processor.measured(self.options.checkpoint)
                (folder / PROCESSOR_FILES[0]).write_text(
                    json.dumps({"image_mean": processor.mean, "image_std": processor.std})
                )

    def rebuild(self, data: DataInfo, folder: Path) -> nn.Module:
        model = HuggingFace(checkpoint=str(folder.absolute()), pretrained=False)._classifier(data)
        if data.kind == "texts":
            return model
        processor = Processor.plain(folder)
        return for_images(model, data, (processor.mean, processor.std))

    def build(self, data: DataInfo) -> nn.Module:
        model = self._classifier(data)
        if data.kind == "texts":
            return model
        name = self.options.checkpoint
        with self._loading() as transformers:
            if self.options.processor == "own":
                processor = Processor.measured(name)
            else:
                processor = Processor.stated(transformers.ImageProcessingMixin.get_image_processor_dict(name)[0])
        order = slice(None, None, -1 if processor.bgr else 1)
        if processor.bgr:  # turning the first filters round does the same as turning every image round
            first = next(layer for layer in model.modules() if isinstance(layer, nn.Conv2d))
            first.weight.data = first.weight.data.flip(1)
        return for_images(model, data, (processor.mean[order], processor.std[order]))

    def _classifier(self, data: DataInfo) -> nn.Module:
        name = self.options.checkpoint
        is_text = data.kind == "texts"
        with self._loading() as transformers:
            task = (
                transformers.AutoModelForSequenceClassification
                if is_text
                else transformers.AutoModelForImageClassification
            )
            config = transformers.AutoConfig.from_pretrained(name, num_labels=len(data.classes))
            if self.options.pretrained:
                model, report = task.from_pretrained(
                    name, config=config, ignore_mismatched_sizes=True, output_loading_info=True
                )
                lost = [*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])]
                check_whole(f"The Hugging Face model '{name}'", _pretrained_among(model, lost))
            else:
                model = task.from_config(config)
        return _Logits(model.float(), data.padding_id if is_text else None)

    @contextmanager
    def _loading(self) -> Iterator[Any]:
        transformers = require("transformers")
        with loading(f"the Hugging Face model '{self.options.checkpoint}'"), quiet(transformers.logging):
            yield transformers


def _pretrained_among(model: Any, names: Iterable[str]) -> list[str]:
    """All but the tensors that a classifier may add to a checkpoint that was trained for another task."""
    tensors = model.state_dict(keep_vars=True)
    base = set(model.base_model.state_dict(keep_vars=True).values())
    new = {"pooler", "mask_token"}
    return [
        name
        for name in sorted(names)
        if tensors[name] in base and new.isdisjoint(name.split(".")) and not is_output(model, name)
    ]


@contextmanager
def quiet(logging: Any) -> Iterator[None]:
    """A new head is expected, and needs no warning."""
    verbosity = logging.get_verbosity()
    had_progress_bar = logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_progress_bar:
            logging.enable_progress_bar()


class _Logits(nn.Module):
    def __init__(self, model: Any, padding_id: int | None) -> None:
        super().__init__()
        self.model = model
        self._padding_id = padding_id

    def forward(self, inputs: Tensor) -> Tensor:
        if self._padding_id is None:
            return self.model(pixel_values=inputs).logits
        return self.model(input_ids=inputs.long(), attention_mask=(inputs != self._padding_id).long()).logits
