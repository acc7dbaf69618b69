"""The value of each option that a trial's key leaves unsaid. Never change an entry: it would rename stored trials.

Keys do not follow today's defaults, so a changed default gives a new key. When you add an option to a method that
is listed here, list it with the value that behaves as before, or whose new
behaviour a correction covers. A new method needs no entry.
"""

from collections.abc import Mapping
from typing import Any

FIRST_DEFAULTS: dict[str, dict[str, Any]] = {
    "acls": {"scale": 0.1, "margin": 6.0, "lambda1": 1.0, "lambda2": 0.1},
    "adafocal": {
        "gamma_start": 1.0,
        "gamma_min": -2.0,
        "gamma_max": 20.0,
        "rate": 1.0,
        "switch": 0.2,
        "bins": 15,
        "include_lowest": True,
    },
    "adats": {
        "widths": [1024, 512, 512],
        "temperature_widths": [128, 128],
        "latent": 16,
        "epochs": 100,
        "batch_size": 128,
        "lr": 0.0005,
        "warm_start": False,
    },
    "attention": {"lr": 0.0003, "objective": "orthogonal"},
    "cifar-resnet": {"depth": 32},
    "cpc": {"scale": 1.0, "exclusion": 0.0},
    "dca": {"scale": 1.0},
    "dirichlet": {
        "lambdas": [0, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10],
        "mus": [0, 0.01, 0.1, 1, 10],
    },
    "dual": {"inverse_dual_sign": 1},
    "dwa": {"temperature": 2.0},
    "flsd": {"gamma": 3.0},
    "focal": {"gamma": 1.0},
    "gradnorm": {"lr": 0.025, "alpha": 1.5, "total": None},
    "huggingface": {"pretrained": True, "processor": "plain"},
    "ls": {"alpha": 0.1},
    "maxent": {"scale": 1.0, "form": "mean", "abs_multipliers": False, "symmetric": True},
    "mdca": {"scale": 1.0},
    "mgda": {"normalisation": "loss+"},
    "mlp": {"widths": [128, 128]},
    "mmce": {"scale": 4.0},
    "rankmixup": {
        "scale": 1.0,
        "alpha": 1.0,
        "margin": 2.0,
        "mode": "fast",
        "ranking": "mrl",
        "mask": "pair",
        "mixed_labels": None,
    },
    "segmentation": {"architecture": "lraspp_mobilenet_v3_large", "pretrained": False, "weights": None},
    "small-cnn": {"widths": [16, 32, 64], "batch_norm": True},
    "temperature": {"grid": None},
    "text-cnn": {"embedding": 100, "width": 128, "kernel": 3, "dropout": 0.3},
    "timm": {"pretrained": False, "weights": None},
    "torchvision": {"architecture": "resnet18", "pretrained": False, "weights": None, "small_stem": None},
    "training": {
        "epochs": 20,
        "batch_size": 128,
        "optimizer": "sgd",
        "lr": 0.05,
        "momentum": 0.9,
        "weight_decay": 0.0005,
        "schedule": "cosine",
        "milestones": [],
        "clip_norm": None,
        "flip": False,
        "crop_padding": 0,
        "precision": "float32",
        "keep": "last",
        "augmentation": "none",
        "ema": False,
        "layers": "all",
        "micro_batch": None,
    },
}

INHERITED_BY_PLUGINS = {"scale": 1.0}


def departures(options: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name not in defaults or value != defaults[name]}
