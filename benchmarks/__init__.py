"""Each speed is a ratio between two things timed in one run. docs/speed.md has the figures and the method."""
