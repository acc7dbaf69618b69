"""The report's opening: the answer in a sentence, and what to bear in mind."""

from orchestrator.report.findings import Findings
from orchestrator.report.verdict import advice
from orchestrator.results.warnings import NO_BACKBONE, weakness
from trainables.data.info import cut_note_in


def headline(found: Findings) -> str:
    return " ".join([*found.outcome.doubts[:1], advice(found.outcome)])


def caveats(found: Findings) -> list[str]:
    counts = found.outcome.counts
    winner = found.outcome.winner
    lines = [warning for warning in found.outcome.warnings if warning not in found.outcome.doubts[:1]]
    if (quoted := found.outcome.quoted) and (weak := weakness(found.outcome.identity, quoted)):
        lines.append(weak)
    lines += [note for note in found.data.notes if NO_BACKBONE in note]
    if (cut := cut_note_in(found.data.notes)) and not any(cut in line for line in found.outcome.doubts):
        lines.append(cut)
    if not found.plan.complete:
        lines.append(f"This sweep is unfinished: {counts['finished']} of {counts['total']} trials are done.")
    if winner and (baseline := found.outcome.baseline) and found.shifts:
        own, plain = (candidate.scores["test"]["ece"] for candidate in (winner, baseline))
        if found.saved.between(winner, baseline, "test")["ece"].low > 0:
            lines.append(
                f"On unshifted data the winner is worse calibrated than the baseline: ECE {own:.1%} against "
                f"{plain:.1%}. If you expect no shift, run the sweep again with --select-on val."
            )
    if note := found.outcome.screening_note:
        lines.append(f"{note} The leaders are no fair sample of the subsets, so they give no component effects.")
    if winner and len(winner.members or winner.records) == 1:
        lines.append(
            "With one seed, how much a result changes from one training to the next cannot be known. Intervals hold "
            "for these very networks, and are too narrow for their methods. Use --finalists, or --seeds 3."
        )
    return lines + [f"Failed: {line}" for line in found.outcome.failures]
