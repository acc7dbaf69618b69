"""When two names, of labels, categories or columns, are the same."""

from collections import Counter
from collections.abc import Sequence
from unicodedata import normalize

from trainables.errors import InputError
from trainables.support.wording import listed

MISSING = {"na", "n/a", "#n/a", "nan", "null", "<na>", "?", "-"}


def fold(name: str) -> str:
    """Names that differ only in letter case, spacing or Unicode form are the same name."""
    return " ".join(normalize("NFKC", name).casefold().split())


def column_name(cell: str) -> str:
    return fold(cell.replace("_", " ").replace("-", " "))


def two_columns(where: str, title: str) -> InputError:
    return InputError(f"{where} has two columns called '{title}'. Rename one.")


def locate(columns: Sequence[str], header: Sequence[str], where: str) -> list[int]:
    """Where a model's features stand in another table."""
    exact = {cell: position for position, cell in enumerate(header)}
    similar = {column_name(cell): position for position, cell in enumerate(header)}
    if missing := [name for name in columns if column_name(name) not in similar]:
        raise InputError(f"{where} lacks the column {listed(missing)}, which the model reads. Add it.")
    same, alike = Counter(header), Counter(map(column_name, header))
    if repeated := [name for name in columns if (same[name] or alike[column_name(name)]) > 1]:
        raise two_columns(where, repeated[0])
    return [exact.get(name, similar[column_name(name)]) for name in columns]
