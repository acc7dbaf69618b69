"""Commands that run on a cluster started by ``ray up``."""
