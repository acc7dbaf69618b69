"""Ways to get a model from rows of a view."""
