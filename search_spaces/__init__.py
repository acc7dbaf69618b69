"""What to try: settings, presets, named methods, studies and search ranges. Descriptions only."""

__all__: list[str] = []
