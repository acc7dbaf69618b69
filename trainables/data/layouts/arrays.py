"""An ``.npz`` file of ``x`` and ``y``, or of ``x_train``, ``y_train``, ``x_test`` and so on."""

import zipfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from trainables.data.containers import as_pixels
from trainables.data.layouts.grid import Limit
from trainables.data.layouts.labels import SEVERAL_TAGS, has_several_hot
from trainables.data.layouts.listing import SPLIT_NAMES, LayoutOptions, Listing, ModelLayout
from trainables.data.normalisation import Normalisation
from trainables.errors import InputError
from trainables.support.wording import listed

_PAIRS = (("x", "y"), ("images", "labels"), ("features", "labels"))


def load_arrays(path: Path) -> dict[str, np.ndarray]:
    """Those of an ``.npz`` file by their names in lower case, or that of an ``.npy`` file as ``x``."""
    try:
        _check_size(path)
        if isinstance(content := np.load(path, allow_pickle=False), np.ndarray):
            return {"x": content}
        with content:
            arrays = {name.lower(): np.asarray(content[name]) for name in content.files}
    except InputError:
        raise
    except MemoryError as error:
        raise InputError(f"{path} does not fit in memory: {error}. Give a sample of it.") from None
    except Exception as error:  # a damaged archive fails in many ways
        # NumPy takes any other file for a pickle and advises loading it, which would run whatever code it holds.
        reason = "it is no NumPy file, or it holds Python objects" if "pickle" in str(error) else error
        raise InputError(
            f"Cannot read {path}: {reason}. Save plain number or string arrays with numpy.savez."
        ) from None
    if len(arrays) < len(content.files):
        raise InputError(f"{path} has arrays whose names differ only in case: {listed(content.files)}. Rename one.")
    return arrays


def read_arrays(path: Path, options: LayoutOptions) -> Listing:
    if options.kinds and not isinstance(options, ModelLayout):
        raise InputError(
            f"data.kinds is for a table, and {path.name} holds arrays. Give a table's file, or a DataFrame that has "
            "the label column too."
        )
    arrays = load_arrays(path)
    found = _pairs(arrays, path)
    classes, columns = (arrays.get(name, np.empty(0)).astype(str).ravel().tolist() for name in ("classes", "columns"))
    if len(set(classes)) < len(classes):
        raise InputError(f"In {path}, `classes` has the same name twice. Give each class its own.")
    labels: list[str] = []
    splits: list[str] = []
    parts = []
    for role, (x, y) in found.items():
        names = _labels(arrays[y], classes, f"{y} in {path}")
        parts.append(as_inputs(arrays[x], f"{x} in {path}", options))
        if len(parts[-1]) != len(names) or parts[-1].shape[1:] != parts[0].shape[1:]:
            raise InputError(f"In {path}, {x} has shape {arrays[x].shape}, which does not go with {y} and the rest.")
        labels += names
        splits += [role] * len(names)
    inputs = torch.from_numpy(np.concatenate(parts))
    columns = columns if (len(columns),) == inputs.shape[1:] else []
    used = [name for pair in found.values() for name in pair]
    roles = {role: name.lower() for role in ("split", "group") if (name := options.named(role))}
    of_rows = {role: _of_each_row(arrays, name, len(labels), path) for role, name in roles.items()}
    if strangers := sorted(set(splits := of_rows.get("split", splits)) - SPLIT_NAMES.keys()):
        raise InputError(f"{path} has the split {listed(strangers)}. Use train, val or test.")
    ignored = sorted(arrays.keys() - {*used, *roles.values(), "classes", "columns"})
    notes = [f"In {path.name}, the arrays {listed(used)} are used and {listed(ignored)} ignored."] if ignored else []
    listing = Listing(path, "arrays", inputs, labels, [SPLIT_NAMES[name] for name in splits], of_rows.get("group", ()))
    return replace(listing, class_order=classes, notes=notes, exact_names=True, columns=columns)


def as_inputs(values: np.ndarray, where: str, options: LayoutOptions) -> np.ndarray:
    """Rows of features as float32, and images as N x H x W x C uint8."""
    raw = options.raw_arrays
    if values.dtype.kind not in "biuf" or values.ndim < 2 or (values.ndim > 4 and not raw) or not values.size:
        raise InputError(f"{where} must be numbers: N x D features, or N x H x W (x C) images.")
    if values.ndim == 2 or raw:
        return values.astype(np.float32)
    return as_pixels(values, where, Normalisation.among(dict(options)))


def _check_size(path: Path) -> None:
    size = unpacked = path.stat().st_size
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(entry.file_size for entry in archive.infolist())
    Limit.ARRAY_BYTES.check(unpacked, path)
    if unpacked > Limit.TABLE_BYTES.most:
        Limit.ARRAY_PACKING.check(unpacked / size, path)


def _pairs(arrays: Mapping[str, np.ndarray], path: Path) -> dict[str, tuple[str, str]]:
    """For each split, the names of its inputs and labels."""
    forms = [(form.format(split), role) for split, role in SPLIT_NAMES.items() for form in ("{{}}_{}", "{}_{{}}")]
    found: dict[str, tuple[str, str]] = {}
    for form, role in [("{}", "train"), *forms]:
        for pair in ((form.format(x), form.format(y)) for x, y in _PAIRS):
            if set(pair) <= arrays.keys() and found.setdefault(role, pair) != pair:
                raise InputError(
                    f"In {path}, both {found[role][0]} and {pair[0]} could be the {role} inputs. Keep one."
                )
    if not found:
        raise InputError(
            f"{path} holds {listed(list(arrays))}. Expected x and y, or x_train and y_train (and _val, _test)."
        )
    return found


def _of_each_row(arrays: Mapping[str, np.ndarray], name: str, count: int, path: Path) -> list[str]:
    """The array that ``data.split_column`` or ``data.group_column`` names."""
    if name not in arrays or arrays[name].shape != (count,):
        raise InputError(f"{path} needs an array '{name}' with one value for each of its {count:,} examples.")
    return arrays[name].astype(str).tolist()


def _labels(values: np.ndarray, classes: list[str], where: str) -> list[str]:
    values = values[:, 0] if values.shape[1:] == (1,) else values
    if values.ndim == 1 and values.dtype.kind in "US":
        return [name.decode(errors="replace") if isinstance(name, bytes) else name for name in values.tolist()]
    is_numeric = values.ndim == 1 and values.dtype.kind in "biuf" and np.isfinite(values).all()
    if is_numeric and (values != values.astype(np.int64)).any():
        raise InputError(
            f"{where} is a continuous number, not one whole number or name for each example. Peacock predicts classes, "
            "and does no regression. Divide the values into ranges."
        )
    if not is_numeric:
        raise InputError(
            f"{where} must hold one whole number or name for each example, not one-hot rows or several tags."
            + f" {SEVERAL_TAGS}" * has_several_hot(values)
        )
    numbers = values.astype(np.int64).tolist()
    if classes and not set(numbers) <= set(range(len(classes))):
        raise InputError(f"{where} has labels outside 0 to {len(classes) - 1}, the indices of `classes`.")
    return [classes[number] if classes else str(number) for number in numbers]
