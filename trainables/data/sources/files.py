"""The user's own data: image folders, a table, or arrays."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from pydantic import NonNegativeInt

from trainables.data.base import Corpus, DataSource
from trainables.data.images import ImageSize, Side, natural_size, rgb_shape
from trainables.data.layouts.labels import refuse_tags
from trainables.data.layouts.listing import LayoutOptions
from trainables.data.layouts.paths import LAYOUTS, read_training_listing
from trainables.data.texts import TextOptions
from trainables.parts.registry import register


@register
class Files(DataSource):
    name = "files"

    class Options(LayoutOptions, TextOptions, DataSource.Options):
        image_size: ImageSize | None = None
        max_image_size: Side = 64
        min_image_size: NonNegativeInt = 0
        """The shorter side is not scaled down below this. It is set from the backbone."""
        embed_numbers: bool = False
        """Gives each number of a table several features, from which a network learns a curve more easily."""
        combined_labels: bool = False
        """Whether a label that lists several tags is a class of its own. Otherwise it is refused."""
        class_order: tuple[str, ...] = ()
        afresh: bool = False
        """Whether the training rows are one draw from a random Dataset, which every epoch reads again."""

    options: Options

    def read(self) -> Corpus:
        options = self.options
        listing = read_training_listing(self.root(LAYOUTS), options)
        if not (options.combined_labels or listing.origin.is_dir()):
            refuse_tags(listing.labels, str(listing.origin))
        shape: tuple[int, ...] = ()
        if listing.kind == "images" and isinstance(listing.items, Sequence):
            size = options.image_size or natural_size(listing.items, options.max_image_size, options.min_image_size)
            shape = rgb_shape(size)
        listing = replace(listing, class_order=options.class_order or listing.class_order)
        corpus = listing.corpus(options.train_domains, shape)
        if not options.afresh:
            return corpus
        note = "The training Dataset is random, so each epoch reads it afresh."
        train = replace(corpus.train, items=torch.arange(len(corpus.train)))
        return replace(corpus, train=train, notes=[*corpus.notes, note])
