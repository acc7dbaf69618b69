"""The note on texts that a network does not read to their end. It needs no PyTorch, so that reports can quote it."""

from collections.abc import Iterable

_CUT = "texts are cut"


def cut_note(cut: int, total: int, limit: int, remedy: str) -> str:
    return (
        f"{cut:,} of {total:,} {_CUT}: the network reads only the first {limit:,} tokens, and misses whatever "
        f"comes later. {remedy}"
    )


def cut_note_in(notes: Iterable[str]) -> str | None:
    return next((note for note in notes if _CUT in note), None)
