"""Which files in ``tables/`` are Peacock's."""

from orchestrator.store.files import Store
from orchestrator.store.folder import TABLES

TABLE_LIST = f"{TABLES}/.written"
"""Lists the last report's tables, so that stale ones go and a user's own files stay."""


def own_tables(store: Store) -> set[str]:
    """The files in ``tables/`` that the last report wrote."""
    present = {name.removeprefix(f"{TABLES}/") for name in store.sizes(TABLES)}
    return present & set((store.read(TABLE_LIST) or b"").decode().split())
