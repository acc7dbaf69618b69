"""A finished components sweep, read one seed at a time."""

from collections.abc import Iterable, Sequence

from orchestrator.results.predictions import SavedPredictions
from orchestrator.results.ranking import Candidate, Ranking
from orchestrator.store.folder import SweepFolder
from orchestrator.store.records import Record, StagePlan
from trainables.contest.objective import BASELINE, Objective
from trainables.metrics.names import with_shift_mean


class Exhaustive:
    def __init__(self, url: str) -> None:
        folder = SweepFolder.existing(url)
        self._records = folder.records()
        self._saved = SavedPredictions(folder)
        plan = folder.plans()["components"]
        if not plan.complete or plan.is_screened:
            raise SystemExit(f"The components sweep in {folder} is unfinished. Run it to its end, without --screen.")
        stage = plan.stages["sweep"]
        self.methods = list(stage.trials)
        self._calibrators = stage.calibrators
        names = {self._records[keys[0]].spec.identity: name for name, keys in stage.trials.items()}
        self._runs: dict[tuple[str, int], Record] = {
            (names[r.spec.identity], r.spec.seed): r
            for r in self._records.values()
            if r.stage == "sweep" and r.status == "finished" and r.spec.identity in names
        }

    def seeds(self) -> list[int]:
        """Those on which every subset was trained."""
        found = {seed for _, seed in self._runs}
        return sorted(seed for seed in found if all((name, seed) in self._runs for name in self.methods))

    def ranking(self, methods: Iterable[str], seed: int, rule: Objective) -> Ranking:
        trials = {method: (self._runs[method, seed].key,) for method in methods}
        return Ranking(StagePlan(calibrators=self._calibrators, trials=trials, size=0), self._records, rule)

    def winner(self, rule: Objective, finalists: int, first: int, second: int) -> Candidate:
        """Shortlisted on one seed, and confirmed on another with the product's own tie test."""
        shortlist = self.ranking(self.methods, first, rule).finalists(finalists)
        final = self.ranking([BASELINE, *shortlist], second, rule)
        winner, _ = self._saved.contest(final)
        return next(candidate for candidate in final.candidates if candidate.name == winner)

    def unseen(self, method: str, seen: Sequence[int]) -> list[tuple[Record, Record]]:
        """The method's full runs on the other seeds, each with the baseline's."""
        seeds = [s for name, s in self._runs if name == method and s not in seen]
        return [(self._runs[method, s], self._runs[BASELINE, s]) for s in seeds if (BASELINE, s) in self._runs]


def scores(record: Record, calibrator: str, metrics: Sequence[str] = ("accuracy", "ece")) -> list[float]:
    """On test, and then under shift."""
    by_split = with_shift_mean(record.scores(calibrator))
    return [by_split[split][metric] for split in ("test", "shift") for metric in metrics]
