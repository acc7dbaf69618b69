"""``peacock calibrate``: a new calibrator, for another model's scores, a new site or other class frequencies."""
