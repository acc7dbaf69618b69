"""Plain functions of held-out predictions: calibrate, combine, compare and choose. No files, and no training."""
