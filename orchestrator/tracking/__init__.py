"""The Optuna and MLflow databases. Both are views that the records can rebuild."""

from pathlib import Path
from urllib.parse import quote


def sqlite_url(path: Path) -> str:
    """SQLAlchemy reads ``?`` and ``%`` as URL syntax, so a folder's name may need escaping."""
    return f"sqlite:///{quote(str(path), safe='/ ')}" if {"?", "%"} & set(str(path)) else f"sqlite:///{path}"
