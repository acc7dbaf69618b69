"""Hugging Face checkpoints of a few hundred weights, one for each way in which families differ."""

import json

import transformers as hf
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from tests.helpers.miniatures import WORDS
from trainables.support.seeding import seeded

_SMALL = {"hidden_size": 8, "num_hidden_layers": 1, "intermediate_size": 8, "initializer_range": 0.5}
_VISION = {**_SMALL, "num_attention_heads": 1, "image_size": 16, "patch_size": 4}
_TEXT = {**_SMALL, "num_attention_heads": 1, "vocab_size": 12, "max_position_embeddings": 16, "pad_token_id": 1}
_SQUARE = {"height": 16, "width": 16}
_MODELS = {
    "vit": lambda: hf.ViTForImageClassification(hf.ViTConfig(**_VISION)),
    "mae": lambda: hf.ViTMAEModel(hf.ViTMAEConfig(**_VISION)),
    "registers": lambda: hf.Dinov2WithRegistersModel(hf.Dinov2WithRegistersConfig(**_VISION)),
    "siglip": lambda: hf.SiglipModel(hf.SiglipConfig(vision_config=_VISION, text_config=_TEXT)),
    "swin": lambda: hf.SwinModel(hf.SwinConfig(image_size=16, embed_dim=8, depths=[1], num_heads=[1], window_size=2)),
    "mobilevit": lambda: hf.MobileViTModel(
        hf.MobileViTConfig(hidden_sizes=[8] * 3, neck_hidden_sizes=[8] * 7, initializer_range=0.3)
    ),
    "bert": lambda: hf.BertForMaskedLM(hf.BertConfig(**_TEXT)),
    "convbert": lambda: hf.ConvBertModel(hf.ConvBertConfig(**_TEXT, embedding_size=8)),
    "qwen": lambda: hf.Qwen3Model(hf.Qwen3Config(**_TEXT, num_key_value_heads=1, head_dim=8)),
}


def save(family, folder):
    """Returns the model, in eval mode."""
    with seeded(family):
        model = _MODELS[family]().eval()
    model.save_pretrained(folder)
    if family == "siglip":  # transformers 5 puts both halves in processor_config.json
        hf.SiglipProcessor(hf.SiglipImageProcessor(size=_SQUARE), tokenizer()).save_pretrained(folder)
    elif family == "mobilevit":
        hf.MobileViTImageProcessor(size={"shortest_edge": 32}, crop_size=32).save_pretrained(folder)
    elif model.main_input_name == "pixel_values":
        hf.ViTImageProcessor(size=_SQUARE).save_pretrained(folder)
    else:
        tokenizer(end="<pad>" if family == "qwen" else "</s>").save_pretrained(folder)
    return model


def tokenizer(end="</s>"):
    names = ["<unk>", "<pad>", "<s>", "</s>", *WORDS]
    words = Tokenizer(models.WordLevel({word: index for index, word in enumerate(names)}, "<unk>"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    marks = [(name, names.index(name)) for name in ("<s>", end)]
    words.post_processor = processors.TemplateProcessing(f"<s> $A {end}", special_tokens=marks)
    return hf.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="<pad>", model_max_length=16)


def add_modules(folder, **configs):
    """The files of sentence-transformers, with a config for each kind of module."""
    modules = [{"path": "", "type": "sentence_transformers.models.Transformer"}]
    for number, (kind, config) in enumerate(configs.items(), 1):
        modules.append({"path": f"{number}_{kind}", "type": f"sentence_transformers.models.{kind}"})
        (folder / f"{number}_{kind}").mkdir()
        (folder / f"{number}_{kind}/config.json").write_text(json.dumps(config))
    (folder / "modules.json").write_text(json.dumps(modules))


def rewrite_weights(folder, change):
    path = folder / "model.safetensors"
    save_file(change({name: value.clone() for name, value in load_file(path).items()}), path, {"format": "pt"})
