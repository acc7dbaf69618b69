"""The sweep folder: the records that everything else is derived from."""
