import torch

from trainables import DataSource
from trainables.data.cache import load_data
from trainables.part import Part


def load(source="files", **options):
    return load_data(Part.of(DataSource.named(source), options))


def rows(data, split):
    return data.splits[split].read(torch.arange(len(data.splits[split])))
