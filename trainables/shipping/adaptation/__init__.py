"""``peacock calibrate --unlabelled``: changes the model itself, to suit a site."""
