"""20 Newsgroups (Lang, 1995), in Jason Rennie's split by date."""

from trainables.data.base import Corpus
from trainables.data.images import is_hidden, subfolders
from trainables.data.layouts.listing import Listing
from trainables.data.sources.published import Download, Published
from trainables.data.texts import TextOptions
from trainables.parts.registry import register

_FOLDERS = {"20news-bydate-train": "train", "20news-bydate-test": "test"}
_ARCHIVE = Download("https://ndownloader.figshare.com/files/5975967", "20news-bydate-train", filename="20news.tar.gz")


@register
class Newsgroups(Published):
    name = "newsgroups"

    class Options(TextOptions, Published.Options):
        pass

    def read(self) -> Corpus:
        root = self.find("20news-bydate-train/<group>/<post> and 20news-bydate-test/", list(_FOLDERS), [_ARCHIVE])
        posts = [
            # The headers are dropped: some name the group.
            (path.read_text("latin-1").partition("\n\n")[2], group.name, split)
            for folder, split in _FOLDERS.items()
            for group in subfolders(root / folder)
            for path in sorted(group.iterdir())
            if not is_hidden(path.name)
        ]
        texts, labels, splits = ([post[column] for post in posts] for column in range(3))
        return Listing(root, "texts", texts, labels, splits).corpus((), ())
