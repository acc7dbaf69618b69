"""Accuracy and calibration errors. ``names`` and ``groups`` can be imported without PyTorch."""
