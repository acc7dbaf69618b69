"""Accuracy and calibration errors. ``names`` can be imported without PyTorch."""
