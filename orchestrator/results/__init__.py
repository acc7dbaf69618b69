"""Statistics over the records and the saved predictions. Nothing here trains."""
