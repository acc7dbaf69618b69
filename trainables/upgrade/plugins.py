"""The names that format 1's first plug-ins could import. Their text must stay, since trials' keys hold its hash."""

import re
import sys
from importlib import import_module

import trainables

_MODULES = {
    "composition": "trainables.criterion.composition",
    "extras": "trainables.support.extras",
    "head": "trainables.networks.output_layer",
    "locations": "trainables.support.locations",
    "mixing": "trainables.criterion.mixing",
    "options": "trainables.parts.options",
    "part": "trainables.parts.part",
    "peers": "trainables.support.distributed",
    "plugins": "trainables.parts.plugins",
    "pretrained": "trainables.networks.pretrained",
    "recipe": "trainables.criterion.recipe",
    "registry": "trainables.parts.registry",
    "scores": "trainables.metrics.names",
    "seeding": "trainables.support.seeding",
    "smooth": "trainables.metrics.smooth",
    "tensor_files": "trainables.support.tensor_files",
}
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
    for old in words & _MODULES.keys():
        sys.modules[f"trainables.{old}"] = module = import_module(_MODULES[old])
        setattr(trainables, old, module)
    for old in words & _SPLIT_MODULES.keys():
        for home, names in _SPLIT_MODULES[old].items():
            module = import_module(f"trainables.{old}.{home}")
            for name in names:
                setattr(import_module(f"trainables.{old}"), name, getattr(module, name))
