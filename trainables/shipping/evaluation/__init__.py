"""``peacock evaluate``: how a bundle does on new data."""
