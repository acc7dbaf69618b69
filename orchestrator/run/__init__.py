"""One run of a sweep: an immutable plan, and the stages that ``flow.py`` calls in order."""
