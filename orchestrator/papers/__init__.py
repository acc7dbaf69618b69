"""A paper's experiments, and its tables over several sweeps."""
