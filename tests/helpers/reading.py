import torch

from search_spaces.presets import read_preset
from search_spaces.settings import Settings
from search_spaces.studies import study_named
from trainables import DataSource
from trainables.data.cache import load_data
from trainables.parts.part import Part


def settings(**changes):
    return Settings.checked({"preset": "digits", **read_preset("digits"), **changes})


def learners(study, settings):
    return study_named(study).networks(settings, settings.model_part)


def load(source="files", **options):
    return load_data(Part.of(DataSource.named(source), options))


def rows(data, split):
    return data.splits[split].read(torch.arange(len(data.splits[split])))
