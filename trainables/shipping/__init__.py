"""A calibrated model as a folder, and what can be done with one. Nothing here imports Ray or MLflow."""
