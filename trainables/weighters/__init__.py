"""One module for each way of balancing the auxiliary loss terms."""
