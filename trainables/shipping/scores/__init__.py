"""Reads another model's scores, from arrays and tables, and finds which column is which class's."""
