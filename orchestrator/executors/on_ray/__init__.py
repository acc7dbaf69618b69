"""Trials on Ray Tune and Ray Train."""
