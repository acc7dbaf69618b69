"""The names that format 1's plug-ins could import. Their text must stay, since trials' keys hold its hash."""

import re
import sys
from importlib import import_module

_MODULES = {
    "composition": "criterion.composition",
    "data.published": "data.sources.published",
    "extras": "support.lazy",
    "head": "networks.output_layer",
    "locations": "support.cache",
    "mixing": "criterion.mixing",
    "models": "networks",
    **{f"models.{name}": f"networks.{name}" for name in ("base", "classifier", "mlp", "output_layer", "pretrained")},
    **{f"models.{name}": "networks.cnn" for name in ("cifar_resnet", "small_cnn", "text_cnn")},
    **{f"models.{name}": "networks.zoo" for name in ("huggingface", "segmentation", "timm", "torchvision")},
    "models.head": "networks.mlp",
    "options": "parts.options",
    "part": "parts.part",
    "peers": "support.distributed",
    "plugins": "parts.plugins",
    "pretrained": "networks.pretrained",
    "recipe": "criterion.recipe",
    "registry": "parts.registry",
    "scores": "metrics.names",
    "seeding": "support.seeding",
    "smooth": "metrics.smooth",
    "tensor_files": "support.tensor_files",
}
"""Within ``trainables``, and each package before its modules."""
_SPLIT_MODULES: dict[str, dict[str, tuple[str, ...]]] = {
    "criterion": {"loss": ("PeacockLoss",)},
    "metrics": {
        "bins": ("BINS", "Bins", "equal_mass_edges", "equal_width_edges", "top_label"),
        "checks": ("checked",),
        "evaluation": ("evaluate",),
    },
}
"""Each is now a package. With it go the modules that have its names, and those names."""


def restore_names(source: str) -> None:
    """Those that ``source`` mentions. A plug-in has no format version, and may be the user's own copy."""
    words = set(re.findall(r"\w+", source))
    for old in (old for old in _MODULES if words.issuperset(old.split("."))):
        sys.modules[f"trainables.{old}"] = module = import_module(f"trainables.{_MODULES[old]}")
        package, _, name = f"trainables.{old}".rpartition(".")
        setattr(import_module(package), name, module)
    for old in words & _SPLIT_MODULES.keys():
        for home, names in _SPLIT_MODULES[old].items():
            module = import_module(f"trainables.{old}.{home}")
            for name in names:
                setattr(import_module(f"trainables.{old}"), name, getattr(module, name))
