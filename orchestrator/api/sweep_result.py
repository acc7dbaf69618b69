"""``peacock.load_sweep``, and the result that it and ``peacock.sweep`` return."""

import os
import tempfile
from functools import cached_property
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Self

from orchestrator.report.summary import COLUMNS, result_rows
from orchestrator.report.terminal import format_findings, format_outcome
from orchestrator.results.outcome import Outcome
from orchestrator.results.ranking import Candidate
from orchestrator.store.files import LocalStore
from orchestrator.store.folder import BEST, SweepFolder
from trainables.errors import InputError
from trainables.shipping.manifest import MANIFEST

if TYPE_CHECKING:
    from pandas import DataFrame

    from trainables.shipping.bundle import Bundle


class SweepResult:
    """A sweep as it stood when this was made. Printed, it reads as the command's output does."""

    def __init__(self, outcome: Outcome, trust_plugins: bool) -> None:
        self._outcome = outcome
        self._trust_plugins = trust_plugins
        self._manifest = outcome.folder.store.read(f"{BEST}/{MANIFEST}")
        self.folder: str | None = outcome.folder.store.url

    @property
    def winner(self) -> Candidate | None:
        """``None`` while no method has finished all its seeds."""
        return self._outcome.winner

    @property
    def baseline(self) -> Candidate | None:
        """Cross-entropy with a temperature, on the winner's seeds."""
        return self._outcome.baseline

    @property
    def failures(self) -> list[str]:
        return list(self._outcome.failures)

    @cached_property
    def table(self) -> "DataFrame":
        """The rows and columns of ``results.csv``."""
        import pandas as pd

        outcome = self._outcome
        return pd.DataFrame(result_rows(outcome.identity.data, outcome.plan, outcome.records), columns=COLUMNS)

    @cached_property
    def bundle(self) -> "Bundle":
        """The winner, loaded from ``best/``."""
        from trainables.shipping.bundle import load_bundle

        folder = self._outcome.folder
        if self._manifest is None or not self._outcome.plan.complete:
            raise InputError(f"The sweep in {folder} has exported no winner yet. Run it again, with finalists.")
        if folder.store.read(f"{BEST}/{MANIFEST}") != self._manifest:
            raise InputError(f"A later sweep has replaced {folder}/{BEST}. Use its result, or call load_sweep again.")
        if isinstance(folder.store, LocalStore):
            return load_bundle(folder.store.root / BEST, trust_plugins=self._trust_plugins)
        with tempfile.TemporaryDirectory() as scratch:
            folder.store.copy(BEST, Path(scratch))
            return load_bundle(Path(scratch, BEST), trust_plugins=self._trust_plugins)

    def without_folder(self) -> Self:
        """Reads now all that it has to say, so that the folder can be deleted."""
        vars(self).update(table=self.table, bundle=self.bundle, folder=None, _text=format_findings(self._outcome))
        return self

    @cached_property
    def _text(self) -> str:
        return format_outcome(self._outcome)

    def __repr__(self) -> str:
        return self._text

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"


def load_sweep(path: str | os.PathLike[str], *, trust_plugins: bool = False) -> SweepResult:
    """Read a sweep's folder or ``s3://`` address, finished or not. ``trust_plugins`` is as for ``load_bundle``."""
    return SweepResult(Outcome.read(SweepFolder.existing(os.fspath(path))), trust_plugins)
