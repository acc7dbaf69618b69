"""What format 1 stored about backbones."""

from trainables.upgrade.stored import Document, Read


def upgrade_bundle(manifest: Document, read: Read) -> dict[str, bytes]:
    """The files that take the place of stored ones."""
    return {}


def upgrade_folder(identity: Document, config: Document, read: Read) -> None:
    """Adds to ``identity["settled"]``."""
