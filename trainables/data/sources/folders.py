"""Images in ``train/<class>/`` and ``test/<class>/`` folders."""

from pydantic import Field

from trainables.data.base import Corpus, DataSource
from trainables.data.images import class_names, read_class_folders
from trainables.errors import InputError
from trainables.registry import register

_LAYOUT = "train/<class>/<image> and test/<class>/<image>"


@register
class Folders(DataSource):
    name = "folders"

    class Options(DataSource.Options):
        image_size: int = Field(32, ge=4, le=4096)

    options: Options

    def read(self) -> Corpus:
        root, shape = self.root(_LAYOUT), (self.options.image_size, self.options.image_size, 3)
        if not (root / "train").is_dir():
            raise InputError(f"{root} has no train folder. Expected {_LAYOUT} inside it.")
        classes = class_names(root / "train")
        test = read_class_folders(root / "test", classes, shape) if (root / "test").is_dir() else None
        return Corpus(classes, read_class_folders(root / "train", classes, shape), test)
