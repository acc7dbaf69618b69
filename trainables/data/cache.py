"""Prepares data once on each machine, under a lock, and maps it into every process that needs it."""

import hashlib
import os
from pathlib import Path

from filelock import FileLock
from safetensors import safe_open
from safetensors.torch import save_file

from trainables.data.base import Data, DataSource, Split
from trainables.data.info import DataInfo
from trainables.data.preparation import prepare
from trainables.locations import cache_home
from trainables.part import Part, digest

_LAYOUT_VERSION = 1


def load_data(part: Part) -> Data:
    source = DataSource.named(part.name)(**part.options)
    folder = cache_home() / "data"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / f"{digest(part.identity())}.lock"):
        path = _cache_file(folder, part, source)
        if not path.exists():
            info, arrays = prepare(source)
            path = _cache_file(folder, part, source)  # a download changes the files
            tensors = {f"{name}:inputs": inputs.contiguous() for name, (inputs, _) in arrays.items()}
            tensors |= {f"{name}:labels": labels.clone() for name, (_, labels) in arrays.items()}
            save_file(tensors, partial := path.with_suffix(".partial"), {"info": info.model_dump_json()})
            for outdated in folder.glob(f"{digest(part.identity())}-*.safetensors"):
                outdated.unlink()
            partial.replace(path)
    with safe_open(path, "pt") as file:
        info = DataInfo.model_validate_json(file.metadata()["info"])
        splits = {n: Split(file.get_tensor(f"{n}:inputs"), file.get_tensor(f"{n}:labels")) for n in info.sizes}
    return Data(info, splits)


def _cache_file(folder: Path, part: Part, source: DataSource) -> Path:
    """Named after the options and the name, size and age of every file under the data's paths."""
    listing = hashlib.sha256(str(_LAYOUT_VERSION).encode())
    for root in filter(None, (source.options.path, *source.options.shift)):
        files = [str(root)] if root.is_file() else []
        for parent, _, names in os.walk(root, followlinks=True):
            files += [f"{parent}/{name}" for name in names]
        for file in sorted(filter(os.path.exists, files)):
            status = os.stat(file)  # noqa: PTH116 (pathlib is several times slower over 100,000 files)
            listing.update(os.fsencode(f"{file}:{status.st_size}:{status.st_mtime_ns}"))
    return folder / f"{digest(part.identity())}-{listing.hexdigest()[:16]}.safetensors"
