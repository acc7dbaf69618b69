"""What the user reads in the terminal."""
