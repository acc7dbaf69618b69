"""One launch of a sweep, from the request to the result."""
