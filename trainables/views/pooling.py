"""From a text's token states to one vector, as the files of a sentence-transformers model describe it."""

import json
from pathlib import Path
from typing import Any, Literal, Self

import torch
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import normalize

from trainables.errors import InputError, Unavailable
from trainables.networks.pretrained import read_weights
from trainables.parts.options import Strict
from trainables.support.lazy import require

Mode = Literal["cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]
_SWITCHES = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
"""Most published models name their modes so."""


class Dense(Strict):
    path: str = Field(pattern=r"^\w+$")
    """The folder of its weights."""
    in_features: PositiveInt
    out_features: PositiveInt
    bias: bool = True
    activation: Literal["Identity", "Tanh", "ReLU", "GELU", "SiLU", "Sigmoid"] = "Tanh"

    def build(self, checkpoint: Path | None) -> nn.Module:
        linear = nn.Linear(self.in_features, self.out_features, self.bias)
        if checkpoint:
            safe = checkpoint / self.path / "model.safetensors"
            weights = read_weights(safe if safe.exists() else safe.with_name("pytorch_model.bin"))
            nn.ModuleDict({"linear": linear}).load_state_dict(weights)
        return nn.Sequential(linear, getattr(nn, self.activation)())


class Pooling(Strict):
    modes: tuple[Mode, ...] = Field(("mean",), min_length=1)
    """Their results stand side by side."""
    layers: tuple[Dense | Literal["normalise"], ...] = ()
    skipped: NonNegativeInt = 0
    """How many tokens at the start, those of the prefix, are left out."""
    ends_in_padding: bool = False
    """Whether the token that ends each text is also the one that pads it."""

    @classmethod
    def read(cls, folder: Path, prefix: str) -> Self | None:
        """``None`` if the model describes none."""
        modules = _json(folder / "modules.json") if (folder / "modules.json").exists() else []
        found: dict[str, Any] = {}
        layers: list[Any] = []
        for module in modules[1:]:
            kind = module["type"].rpartition(".")[2]
            config = _json(folder / module["path"] / "config.json") if kind in ("Pooling", "Dense") else {}
            if kind == "Pooling":
                modes = config.get("pooling_mode") or [mode for key, mode in _SWITCHES.items() if config.get(key)]
                found["modes"] = [modes] if isinstance(modes, str) else modes or ["mean"]
                found |= _token_counts(folder, "" if config.get("include_prompt", True) else prefix)
            elif kind == "Dense" and not config.get("use_residual"):
                sizes = {key: config[key] for key in ("in_features", "out_features", "bias") if key in config}
                activation = config.get("activation_function", "Tanh").rpartition(".")[2]
                layers.append({"path": module["path"], "activation": activation, **sizes})
            elif kind == "Normalize":
                layers.append("normalise")
            elif kind != "Dropout":
                raise InputError(
                    f"{folder / 'modules.json'} has a {kind} module that Peacock cannot run. Choose another "
                    "backbone.name, or set backbone.pooling=plain for the mean over a text's tokens."
                )
        return cls.parse({**found, "layers": layers}, "backbone.pooling") if found else None


class Pooler(nn.Module):
    def __init__(self, pooling: Pooling, checkpoint: Path | None) -> None:
        """Without a ``checkpoint``, no pretrained weights are loaded."""
        super().__init__()
        self.pooling = pooling
        self.layers = nn.Sequential(
            *(layer.build(checkpoint) if isinstance(layer, Dense) else _UnitLength() for layer in pooling.layers)
        )

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        """``mask`` marks each text's tokens, which come before its padding."""
        places = torch.arange(1, states.shape[1] + 1, device=states.device)[:, None]
        last = mask.sum(1)[:, None, None]
        first = last.clamp(max=self.pooling.skipped + 1)
        kept = (places >= first) & (places <= last)

        def mean(weights: Tensor) -> Tensor:
            return (states * weights).sum(1) / weights.sum(1)

        pool = {
            "cls": lambda: mean(places == first),
            "max": lambda: states.masked_fill(~kept, -torch.inf).amax(1),
            "mean": lambda: mean(kept),
            "mean_sqrt_len_tokens": lambda: mean(kept) * kept.sum(1).float().sqrt(),
            "weightedmean": lambda: mean(kept * places),
            "lasttoken": lambda: mean(places == last),
        }
        return self.layers(torch.cat([pool[mode]() for mode in self.pooling.modes], 1))


class _UnitLength(nn.Module):
    def forward(self, vectors: Tensor) -> Tensor:
        return normalize(vectors)


def default_prompt(folder: Path) -> str | None:
    path = folder / "config_sentence_transformers.json"
    config = _json(path) if path.exists() else {}
    return (config.get("prompts") or {}).get(config.get("default_prompt_name"))


def _token_counts(folder: Path, skipped: str) -> dict[str, Any]:
    tokenizer = require("transformers").AutoTokenizer.from_pretrained(folder)
    ids = tokenizer(skipped)["input_ids"]
    has_end = tokenizer("a", return_special_tokens_mask=True)["special_tokens_mask"][-1:] == [1]
    padding = tokenizer.eos_token_id if tokenizer.pad_token_id is None else tokenizer.pad_token_id
    return {
        "skipped": len(ids) - has_end if skipped else 0,
        "ends_in_padding": has_end and ids[-1] == padding,
    }


def _json(path: Path) -> Any:
    if not path.exists():
        raise Unavailable(f"{path} is missing, which says how the model pools. Download or copy the whole model.")
    return json.loads(path.read_bytes())
