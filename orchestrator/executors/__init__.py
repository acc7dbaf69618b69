"""Where trials run: on Ray, or in the driver's process."""
