"""The guarantees and the rule that a user asks for, as the flags of ``peacock predict``."""

from dataclasses import dataclass
from typing import Any

from trainables.data.layouts.labels import ByClass
from trainables.errors import InputError


@dataclass(frozen=True)
class Asked:
    max_error: float | None = None
    coverage: float | None = None
    by_class: bool = False
    unfamiliar: bool = False
    costs: ByClass | None = None
    threshold: float | None = None
    min_recall: float | None = None
    positive: Any = None

    def __post_init__(self) -> None:
        if self.by_class and self.coverage is None:
            raise InputError("--by-class changes the sets of --coverage. Add that, as in --coverage 0.9.")
        if sum(own is not None for own in (self.costs, self.threshold, self.min_recall)) > 1:
            raise InputError("Each of --costs, --threshold and --min-recall chooses the class. Give only one.")
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise InputError(f"The threshold must lie between 0 and 1, as 0.1 does for 10%. Got {self.threshold:g}.")
        if self.positive is not None and self.threshold is None and self.min_recall is None:
            raise InputError("--positive names the class that --threshold or --min-recall detects. Add one of those.")

    @property
    def chooses_the_class(self) -> bool:
        return any(own is not None for own in (self.costs, self.threshold, self.min_recall))

    @property
    def wants_a_guarantee(self) -> bool:
        return any(own is not None for own in (self.coverage, self.max_error, self.min_recall))
