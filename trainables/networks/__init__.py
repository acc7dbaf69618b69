"""The architectures, one loader for pretrained ones, and in ``custom`` what a user's own network needs."""
