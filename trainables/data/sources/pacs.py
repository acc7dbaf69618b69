"""PACS (Li et al., 2017): train on one domain, and test on each of the others."""

from dataclasses import replace
from typing import Literal, get_args

from trainables.data.base import Corpus
from trainables.data.images import ImageSize, rgb_shape
from trainables.data.layouts.paths import read_folders
from trainables.data.sources.published import Published
from trainables.parts.registry import register

Domain = Literal["photo", "art_painting", "cartoon", "sketch"]


@register
class PACS(Published):
    name = "pacs"

    class Options(Published.Options):
        train_domain: Domain = "photo"
        image_size: ImageSize = 224

    options: Options

    def read(self) -> Corpus:
        domains = get_args(Domain)
        shape = rgb_shape(self.options.image_size)
        root = self.find(f"<domain>/<class>/<image> for {', '.join(domains)}", domains)
        corpus = read_folders(root / self.options.train_domain).corpus((), shape)
        others = (domain for domain in domains if domain != self.options.train_domain)
        return replace(corpus, shifts={d: read_folders(root / d).labelled(corpus.classes, shape) for d in others})
