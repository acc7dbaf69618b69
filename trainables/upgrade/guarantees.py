"""What format 1 stored about a bundle's held-out examples. Its first bundles had no class frequencies."""

from trainables.upgrade.stored import Document, Read

_UNKNOWN_ROWS = 200


def upgrade_bundle(manifest: Document, read: Read) -> dict[str, bytes]:
    """It kept one row of each group, and no profile. One is made from the confidences and distances that it has."""
    import numpy as np
    from safetensors.numpy import load, save

    from trainables.shipping.decisions.drift import CONFIDENCE, DISTANCE, Block, Profile

    origin = manifest.get("origin", {})
    sizes = (manifest.get("inputs") or {}).get("sizes", {})
    manifest["priors_from"] = origin.get("fitted_on") or sizes.get("val") or _UNKNOWN_ROWS
    if manifest.get("inputs") and not manifest.get("priors"):
        trained_on = np.maximum(manifest["inputs"]["class_counts"], 1)
        manifest["priors"] = (trained_on / trained_on.sum()).tolist()
    classes = len(manifest["classes"])
    files = {}
    blocks = {}
    counts = None
    if content := read("guarantees.safetensors"):
        rows = load(content)
        files["guarantees.safetensors"] = save(rows | {"groups": np.arange(len(rows["labels"]))})
        if "trial" in origin and len(rows["labels"]) < sizes["test"]:
            manifest["guaranteed_for"] = "groups"
        counts = np.bincount(rows["labels"], minlength=classes)
        blocks[CONFIDENCE] = Block.of(CONFIDENCE, rows["confidence"][:, None], rows["labels"], classes)
    if content := read("familiarity.safetensors"):
        own = load(content)
        files["familiarity.safetensors"] = save(own | {"directions": np.empty((own["known"].shape[1], 0), np.float32)})
        distances = own["usual"][:, None] / (np.sqrt(own["known"].var(0).sum()) or 1)
        if counts is None:
            counts = np.full(classes, len(distances) / classes)
        # Their labels were not kept, so every class gets them all.
        labels = np.arange(classes).repeat(len(distances))
        blocks[DISTANCE] = Block.of(DISTANCE, np.tile(distances, (classes, 1)), labels, classes)
    if counts is not None:
        crowding = sizes["test"] / counts.sum() if "guaranteed_for" in manifest else 1
        profile = Profile(blocks, counts * crowding, counts / counts.sum(), crowding)
        files["profile.safetensors"] = save(profile.arrays())
    return files
