"""Five WILDS data sets (Koh et al., 2021). Splits and labels come from the ``wilds`` package."""

import sys
import warnings
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from trainables.data.base import Corpus, Inputs, Split
from trainables.data.images import Images, ImageSize, rgb_shape
from trainables.data.info import Official
from trainables.data.sources.published import Published
from trainables.data.texts import TextOptions, Texts
from trainables.errors import InputError
from trainables.parts.registry import register
from trainables.support.lazy import require

_IDENTITIES = ("male", "female", "LGBTQ", "christian", "muslim", "other_religions", "black", "white")


class _Set(NamedTuple):
    version: str
    files: tuple[str, ...]
    group: str | None = None
    """What the intervals on a test split resample."""
    official: Official | None = None
    """Unless it is plain accuracy."""


_SETS = {
    "camelyon17": _Set("1.0", ("metadata.csv", "patches"), "slide"),
    "iwildcam": _Set("2.0", ("metadata.csv", "train"), "location", "macro F1"),
    "fmow": _Set("1.1", ("rgb_metadata.csv", "country_code_mapping.csv", "images"), None, "worst-group accuracy"),
    "amazon": _Set("2.1", ("reviews.csv", "splits/user.csv"), "user", "10th-percentile accuracy"),
    "civilcomments": _Set("1.0", ("all_data_with_identities.csv",), None, "worst-group accuracy"),
}


@register
class Wilds(Published):
    """Only in-distribution splits calibrate and select. The out-of-distribution ``val`` is never read."""

    name = "wilds"

    class Options(TextOptions, Published.Options):
        dataset: Literal["camelyon17", "iwildcam", "fmow", "amazon", "civilcomments"]
        image_size: ImageSize = 224

    options: Options

    def location(self) -> Path:
        """Only this data set's folder, though others may lie beside it."""
        root = super().location()
        folder = f"{self.options.dataset}_v{_SETS[self.options.dataset].version}"
        return root if root.name == folder else root / folder

    def read(self) -> Corpus:
        dataset = self.open()
        classes = [str(index) for index in range(dataset.n_classes)]
        subgroups = self._subgroups(dataset)
        is_shifted = "id_val" in dataset.split_dict  # CivilComments' shift is between the groups within each split
        used = ("train", "id_val", "id_test", "test") if is_shifted else ("train", "val", "test")
        splits = {name: self._split(dataset, name, subgroups) for name in used if name in dataset.split_dict}
        return Corpus(
            classes,
            splits["train"],
            splits.get("id_test") if is_shifted else splits["test"],
            splits["id_val" if is_shifted else "val"],
            {"ood_test": splits["test"]} if is_shifted else {},
            official=_SETS[self.options.dataset].official,
            subgroups=list(subgroups),
            stretched=self.options.dataset == "iwildcam",  # the other sets' images are square
        )

    def open(self) -> Any:
        name = self.options.dataset
        folder = self.location()
        version, files, *_ = _SETS[name]
        expected = [f"RELEASE_v{version}.txt", *files]
        fault = InputError(
            f"{folder} should hold {', '.join(expected)}. The WILDS downloads often fail: get the archive by hand "
            "(https://wilds.stanford.edu/downloads), unpack it into a folder of that name, and pass it as --data."
        )
        if self.options.path and not all((folder / file).exists() for file in expected):
            raise fault
        try:
            return _open_dataset(name, version, folder.parent, download=not self.options.path)
        except FileNotFoundError:  # wilds only prints a message when its download fails
            raise fault from None
        except (KeyError, ValueError, AssertionError) as error:
            raise InputError(f"wilds cannot read {folder} ({error!r}). Unpack the archive again.") from None

    def _subgroups(self, dataset: Any) -> dict[str, Tensor]:
        """Who is in each of the groups of the official worst-group accuracy."""
        if self.options.dataset == "fmow":
            regions = enumerate(dataset.metadata_map["region"])
            return {name: _field(dataset, "region") == index for index, name in regions if name != "Other"}
        if self.options.dataset == "civilcomments":
            return {
                f"{identity}, {name}": (_field(dataset, identity) == 1) & (dataset.y_array == label)
                for identity in _IDENTITIES
                for label, name in enumerate(("not toxic", "toxic"))
            }
        return {}

    def _split(self, dataset: Any, name: str, subgroups: Mapping[str, Tensor]) -> Split:
        kind = self.options.dataset
        rows = np.flatnonzero(np.asarray(dataset.split_array) == dataset.split_dict[name])
        inputs: Inputs
        if kind in ("amazon", "civilcomments"):
            inputs = Texts([str(dataset.get_input(row)) for row in rows])
        else:
            names = [f"{kind} row {row}" for row in rows]
            shape = rgb_shape(self.options.image_size)
            inputs = Images(names, shape, lambda index: dataset.get_input(rows[index]), stretched=kind == "iwildcam")
        chosen = torch.from_numpy(rows)
        groups = _field(dataset, group)[chosen] if (group := _SETS[kind].group) and name.endswith("test") else None
        members = torch.stack(list(subgroups.values()), 1)[chosen] if subgroups else None
        return Split(inputs, dataset.y_array[chosen].long(), groups, members)


def _field(dataset: Any, name: str) -> Tensor:
    return dataset.metadata_array[:, dataset.metadata_fields.index(name)].long()


def _open_dataset(name: str, version: str, root: Path, download: bool) -> Any:
    """The two places where Peacock reaches inside ``wilds`` 2.0, which has no setting for either."""
    # Importing wilds starts a version check over the network, unless this module cannot be imported.
    sys.modules.setdefault("outdated", None)  # type: ignore[arg-type]
    wilds = require("wilds", "wilds")
    with patch("pandas.read_csv", partial(_read_mended, pd.read_csv)), warnings.catch_warnings(action="ignore"):
        return wilds.get_dataset(name, version, root_dir=str(root), download=download)


def _read_mended(read_csv: Any, *arguments: Any, **options: Any) -> Any:
    """With the two columns that wilds cannot handle under pandas 3."""
    table = read_csv(*arguments, **options)
    if "timestamp" in table:  # FMoW mixes whole and fractional seconds
        table["timestamp"] = pd.to_datetime(table["timestamp"], format="ISO8601")
    if "comment_text" in table:  # CivilComments writes integers into this column of strings
        table["split"] = table["split"].astype(object)
    return table
