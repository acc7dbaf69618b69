"""``peacock predict``: each row's probabilities, and the decisions that hold for its batch."""
