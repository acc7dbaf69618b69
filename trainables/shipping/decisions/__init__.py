"""From probabilities to what is done with them."""
