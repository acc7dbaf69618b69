"""Tokenised inputs as the tensors of one file, so that a learner which reads them needs none of the user's files."""

from collections.abc import Mapping

import torch
from torch import Tensor

from trainables.data.base import Data, Split
from trainables.data.info import DataInfo
from trainables.views.encoders import text_lengths

_CHUNK_ROWS = 4096


def packed(inputs: Data) -> dict[str, Tensor]:
    """Without the padding, which is most of a row."""
    info = inputs.info
    tensors = {"info": torch.tensor(list(info.model_dump_json().encode()), dtype=torch.uint8)}
    for name, split in inputs.splits.items():
        values, lengths = [], []
        for rows in map(split.read, torch.arange(len(split)).split(_CHUNK_ROWS)):
            lengths.append(text_lengths(rows, info.padding_id))
            values.append(rows[_is_kept(lengths[-1], info)])
        own = {"values": torch.cat(values), "lengths": torch.cat(lengths), "labels": split.labels}
        tensors |= {f"{column}:{name}": tensor for column, tensor in (own | {"groups": inputs.sources(name)}).items()}
    return tensors


def unpacked(tensors: Mapping[str, Tensor]) -> Data:
    info = DataInfo.model_validate_json(tensors["info"].numpy().tobytes())
    splits = {}
    for name, size in info.sizes.items():
        values = tensors[f"values:{name}"]
        rows = values.new_full((size, *info.shape), info.padding_id)
        rows[_is_kept(tensors[f"lengths:{name}"], info)] = values
        splits[name] = Split(rows, tensors[f"labels:{name}"], tensors[f"groups:{name}"])
    return Data(info, splits)


def _is_kept(lengths: Tensor, info: DataInfo) -> Tensor:
    return torch.arange(info.shape[0]) < lengths[:, None]
