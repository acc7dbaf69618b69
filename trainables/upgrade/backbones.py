"""What format 1 stored about backbones. It normalised and pooled for every network alike, which is now ``plain``."""

from trainables.upgrade.stored import Document, Read

_PLAIN = {"processor": "plain", "pooling": "plain"}


def upgrade_bundle(manifest: Document, read: Read) -> dict[str, bytes]:
    """The files that take the place of stored ones."""
    if stage := manifest.get("stage"):
        stage["backbone"] |= _PLAIN
    return {}


def upgrade_folder(identity: Document, config: Document, read: Read) -> None:
    """Adds to ``identity["settled"]``."""
    settled = identity["settled"]
    if backbone := config.get("backbone"):
        settled["backbone"] = backbone | _PLAIN
        if config["data"]["name"] == "files":
            settled["data"]["min_image_size"] = 0
    if config.get("model", {}).get("name") == "huggingface":
        settled["model"] = config["model"] | {"processor": "plain"}
