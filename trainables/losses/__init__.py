"""One module for each loss: its formula, options, search ranges and state."""
