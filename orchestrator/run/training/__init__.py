"""Decides which trials run next, and records how each ended."""
