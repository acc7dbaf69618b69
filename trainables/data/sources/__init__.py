"""The data sources: the user's own files and masks, the demo, and the published data sets."""
