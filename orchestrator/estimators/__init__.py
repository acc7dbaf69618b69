"""The two scikit-learn estimators."""
