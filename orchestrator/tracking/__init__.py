"""The Optuna and MLflow databases. Both are views that the records can rebuild."""
