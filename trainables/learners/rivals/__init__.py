"""The built-in learners that are not Peacock's networks, and the parts that they share."""
