"""The ways in which users lay out their own data. Each becomes a ``Listing``."""
