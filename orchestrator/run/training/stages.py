"""From the sweep stage's leaders to the final stage. Whatever a finalist gets, the baseline gets too."""

from collections.abc import Callable, Sequence

from orchestrator.results.ranking import Verdict
from orchestrator.run.training.ensembles import add_ensembles
from orchestrator.run.training.queue import TrialQueue
from orchestrator.run.training.roster import Roster
from orchestrator.run.training.session import Workspace
from search_spaces.methods import Variant

Run = Callable[[TrialQueue], Roster]


def run_final_stage(work: Workspace, shortlist: Sequence[Variant], run: Run) -> None:
    """The ``shortlist`` starts with the baseline."""
    settings = work.settings
    plain = _with_twins(shortlist)
    variants = list(plain)
    if extra := _best_extra(work, plain, run):
        variants = _distinct([form for variant in plain for form in (variant, variant.with_extra(extra))])
    final = run(TrialQueue(work, "final", variants))
    if settings.finetune.enabled:
        trained = {candidate.method for candidate in final.ranking().candidates}
        tuned = [variant.finetuned(settings.finetune) for variant in plain if variant.name in trained]
        final = run(TrialQueue(work, "final", [*final.variants.values(), *tuned]))
    if work.launch.study.seeks_best and settings.members > 1:
        add_ensembles(work, final)


def _with_twins(shortlist: Sequence[Variant]) -> list[Variant]:
    """A finalist whose training was tuned is preceded by cross-entropy with that training."""
    baseline = shortlist[0]
    named = {variant.identity: variant for variant in shortlist}
    twins = [Variant(f"{baseline.name}-as-{v.name}", baseline.recipe, v.training) for v in shortlist]
    return _distinct([*(named.get(twin.identity, twin) for twin in twins), *shortlist])


def _best_extra(work: Workspace, plain: Sequence[Variant], run: Run) -> str | None:
    """Each is tried on the sweep stage's seeds. ``None`` unless one beats all that has been trained without."""
    tried = {
        variant.with_extra(extra).name: (variant.with_extra(extra), extra)
        for variant in plain
        for extra in work.launch.extras
        if extra not in variant.training.extras
    }
    if not tried:
        return None
    run(TrialQueue(work, "extras", _distinct([variant for variant, _ in tried.values()])))
    best = Verdict.of(work.plan, work.records).rankings["extras"].best
    return tried[best.method][1] if best and best.method in tried else None


def _distinct(variants: Sequence[Variant]) -> list[Variant]:
    first: dict[str, Variant] = {}
    for variant in variants:
        first.setdefault(variant.identity, variant)
    return list(first.values())
