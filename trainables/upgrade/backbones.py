"""What format 1 stored about backbones. It normalised and pooled for every network alike, which is now ``plain``."""

from trainables.upgrade.stored import Document, Read

PLAIN = {"processor": "plain", "pooling": "plain"}


def upgrade_folder(identity: Document, config: Document, read: Read) -> None:
    """Adds to ``identity["settled"]``."""
    settled = identity["settled"]
    if backbone := config.get("backbone"):
        settled["backbone"] = backbone | PLAIN
        if config["data"]["name"] == "files":
            settled["data"]["min_image_size"] = 0
    if config.get("model", {}).get("name") == "huggingface":
        settled["model"] = config["model"] | {"processor": "plain"}
