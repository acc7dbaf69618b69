"""Choosing what to train next, and what to stop early."""
