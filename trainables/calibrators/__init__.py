"""One module for each post-hoc calibrator."""
