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
_METRICS = ("BINS", "Bins", "checked", "equal_mass_edges", "equal_width_edges", "evaluate", "top_label")
_SPLIT_MODULES = {"criterion": ("loss", ("PeacockLoss",)), "metrics": ("evaluation", _METRICS)}
"""Each is now a package. With it go the module that has its names, and those names."""


def restore_names(source: str) -> None:
    """Those that ``source`` mentions. A plug-in has no format version, and may be the user's own copy."""
    words = set(re.findall(r"\w+", source))
    for old in words & _MODULES.keys():
        sys.modules[f"trainables.{old}"] = module = import_module(_MODULES[old])
        setattr(trainables, old, module)
    for old in words & _SPLIT_MODULES.keys():
        home, names = _SPLIT_MODULES[old]
        module = import_module(f"trainables.{old}.{home}")
        for name in names:
            setattr(import_module(f"trainables.{old}"), name, getattr(module, name))
