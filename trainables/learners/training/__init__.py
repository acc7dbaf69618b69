"""One training, from settings to predictions."""
