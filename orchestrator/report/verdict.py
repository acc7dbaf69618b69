"""The answer in plain words, for the terminal and for the top of a page. It needs no PyTorch."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from shlex import quote
from statistics import fmean

from orchestrator.report.names import (
    calibrator_name,
    capitalised,
    counted_sites,
    joined,
    model_name,
    real_sites,
    site_name,
)
from orchestrator.report.rare_class import finding
from orchestrator.report.table import shown
from orchestrator.results.outcome import Outcome
from orchestrator.results.ranking import Candidate
from orchestrator.results.warnings import NO_BACKBONE, weakness
from orchestrator.store.folder import BEST
from trainables.data.info import cut_note_in
from trainables.learners.trial import Blend
from trainables.metrics.names import FLOOR
from trainables.support.wording import counted

HOW_GOOD = "How good is it?"
ELSEWHERE = "Is it safe elsewhere?"
_LEAST_GAP = 0.05
_LEAST_FALL = 0.05
_WORSE_NLL = 1.5


@dataclass(frozen=True)
class Verdict:
    headline: str
    next_step: str
    command: str = ""
    """That of the next step, quoted for a shell."""
    answers: Mapping[str, str] = field(default_factory=dict)
    """By question."""
    makeup: str = ""
    """What the model consists of, and what it costs."""
    warnings: Sequence[str] = ()

    def __str__(self) -> str:
        answers = (f"{question} {answer}" for question, answer in self.answers.items())
        return "\n".join(filter(None, [self.headline, self.makeup, *answers]))


def verdict_of(outcome: Outcome) -> Verdict:
    """A doubt about the whole comparison takes the headline, and its remedy is the next step."""
    winner = outcome.winner
    if winner is None:
        headline = "No method has finished all its seeds yet, so there is no verdict."
        return Verdict(headline, *_next_step(outcome), warnings=list(_warnings(outcome)))
    headline, makeup = _advice(outcome, winner), " ".join(_makeup(outcome, winner))
    answers = {HOW_GOOD: " ".join(_quality(outcome, winner)), ELSEWHERE: _elsewhere(outcome)}
    next_step, command = _next_step(outcome)
    if outcome.doubts:
        doubt, _, remedy = outcome.doubts[0].partition(". ")
        headline, makeup = f"{doubt.removesuffix('.')}.", f"{headline} {makeup}".strip()
        if remedy and outcome.has_bundle and not _is_remote(outcome):
            next_step, command = f"{remedy} To try the model as it is:", predict_command(bundle_of(outcome))
        elif remedy:
            next_step = f"{remedy} {next_step}"
    return Verdict(headline, next_step, command, answers, makeup, list(_warnings(outcome)))


def bundle_of(outcome: Outcome) -> str:
    """For a command. That of a sweep on S3 is where ``peacock fetch`` puts it."""
    folder = f"sweeps/{PurePath(outcome.identity.name).name}" if _is_remote(outcome) else outcome.folder
    return quote(f"{folder}/{BEST}")


def _is_remote(outcome: Outcome) -> bool:
    return "://" in str(outcome.folder)


def predict_command(bundle: str, flags: str = "") -> str:
    return " ".join(filter(None, ["peacock predict", bundle, "INPUT", flags, "--out predictions.csv"]))


def adapt_command(bundle: str) -> str:
    return f"peacock calibrate {bundle} --unlabelled SITE --data LABELLED"


def gap(scores: Mapping[str, float], classes: int) -> float:
    """How far the probabilities are off. With two classes, the ECE of the likeliest one can hide a biased risk."""
    return scores["sce" if classes == 2 else "ece"]


def is_miscalibrated(scores: Mapping[str, float], classes: int) -> bool:
    """By enough to matter, and by far more than chance would give."""
    return gap(scores, classes) > max(scores[FLOOR] + _LEAST_GAP, 2 * scores[FLOOR])


def worst_first(scores: Mapping[str, Mapping[str, float]], classes: int) -> list[str]:
    """The miscalibrated by their gap, and then the others by NLL."""

    def badness(name: str) -> tuple[float, float]:
        return is_miscalibrated(scores[name], classes) * gap(scores[name], classes), scores[name]["nll"]

    return sorted(scores, key=badness, reverse=True)


def points(share: float) -> str:
    return f"{100 * share:.1f} points"


def _advice(outcome: Outcome, winner: Candidate) -> str:
    calibrator = calibrator_name(winner.calibrator)
    text = f"ship {model_name(winner)}, with {calibrator}."
    if winner is outcome.baseline:
        text = f"keep cross-entropy with {calibrator}: nothing else that was tried can be expected to do better."
    return capitalised(text if outcome.plan.complete else f"so far, {text}")


def _makeup(outcome: Outcome, winner: Candidate) -> Iterator[str]:
    members = list(dict.fromkeys(map(model_name, winner.members)))
    if isinstance(winner.spec, Blend):
        yield f"It blends {joined(members)}, the heaviest first."
    elif len(members) > 1:
        yield f"They are of {len(members)} kinds: {'; '.join(members)}."
    if outcome.has_bundle and (serving := outcome.plan.serving):
        size = f"{serving.megabytes:,.1f} MB" if serving.megabytes >= 1 else f"{1000 * serving.megabytes:.0f} kB"
        yield f"The bundle takes {size}, and {serving.milliseconds:,g} ms for one input on the sweep's processor."


def _quality(outcome: Outcome, winner: Candidate) -> Iterator[str]:
    own = _scores(outcome)["test"]
    if detection := outcome.plan.detection:
        name = next(iter(detection))
        yield finding(name, detection[name]["test"])
    else:
        rows = counted(outcome.data.rows("test"), "test pixel" if outcome.data.pixels else "test example")
        yield f"It is right on {own['accuracy']:.1%} of {rows}."
    yield (
        f"Its confidence is off by {points(own['ece'])} on average (ECE), where chance alone gives "
        f"{100 * own[FLOOR]:.1f}."
    )
    if (baseline := outcome.baseline) and baseline is not winner:
        whose = "Its" if len(winner.records) == 1 else f"Over {len(winner.records)} seeds, its method's"
        nll, other = (shown(candidate.scores["test"]["nll"], "nll") for candidate in (winner, baseline))
        yield (
            f"{whose} log loss (NLL) is {nll}, against {other} for a plain network with temperature scaling"
            f"{sureness(outcome, 'test', 'nll')}."
        )


def sureness(outcome: Outcome, split: str, metric: str) -> str:
    """Of the winner's difference from the baseline, in brackets. It is empty until that has been measured."""
    assert outcome.winner is not None
    assert outcome.baseline is not None
    difference = outcome.winner.scores[split][metric] - outcome.baseline.scores[split][metric]
    margin = outcome.plan.margins.get(split, {}).get(metric)
    if margin is None:
        return " (too few groups to tell)" * (split in outcome.plan.margins)
    if abs(difference) <= margin:
        return " (could be chance)"
    return f" (clearly {'better' if (difference > 0) == (metric == 'accuracy') else 'worse'})"


def _elsewhere(outcome: Outcome) -> str:
    scores, classes = _scores(outcome), len(outcome.data.classes)
    sites = worst_first({split: scores[split] for split in real_sites(outcome)}, classes)
    if not outcome.shifts:
        return "That is not known, since the sweep had no data from another site. To test one, give it --shift PATH."
    if not sites:
        return (
            "That is not known, since no real site was tested. Under generated noise, blur, contrast and brightness, "
            f"{_figures(outcome, 'shift')}."
        )
    tested = f"the {counted_sites(outcome)}"
    if off := sum(is_miscalibrated(scores[split], classes) for split in sites):
        some = "" if len(sites) == 1 else "each of " if off == len(sites) else f"{off} of "
        answer = f"No. Its probabilities are far off at {some}{tested} tested."
    elif worse := _weaker_sites(outcome):
        answer, sites = "Only with care. Its probabilities are not far off, but it does worse than at home.", worse
    else:
        answer = f"It held up at {tested} tested, which promises nothing for others."
    worst = f"On {site_name(sites[0])}{', the worst' * (len(sites) > 1)}"
    return f"{answer} {worst}, {_figures(outcome, sites[0])}."


def _weaker_sites(outcome: Outcome) -> list[str]:
    """Those where it is miscalibrated, or much worse than on ``test``. The worst is first."""
    scores, classes = _scores(outcome), len(outcome.data.classes)
    home = scores["test"]
    weaker = {
        split: own
        for split in real_sites(outcome)
        if is_miscalibrated(own := scores[split], classes)
        or own["accuracy"] < home["accuracy"] - _LEAST_FALL
        or own["nll"] > _WORSE_NLL * home["nll"]
    }
    return worst_first(weaker, classes)


def _figures(outcome: Outcome, split: str) -> str:
    own, classes = _scores(outcome)[split], len(outcome.data.classes)
    first = f"its NLL is {own['nll']:.3f}" if outcome.plan.detection else f"it is right on {own['accuracy']:.1%}"
    return f"{first}, and its {'risk' if classes == 2 else 'confidence'} is off by {points(gap(own, classes))}"


def _scores(outcome: Outcome) -> Mapping[str, Mapping[str, float]]:
    """Of the one model that ships, and not of its method."""
    return outcome.shipped_alone.scores


def _next_step(outcome: Outcome) -> tuple[str, str]:
    folder = quote(str(outcome.folder))
    if not outcome.has_bundle:
        text = "Let the sweep finish, or run its command again to resume it. To see where it stands:"
        return text, f"peacock status {folder}"
    if _is_remote(outcome):
        return "Bring the sweep and its model to your machine:", f"peacock fetch {folder}"
    if (weaker := _weaker_sites(outcome)) and not outcome.data.pixels:
        text = "Trust it only on data like its training data. To use it at another site, label a few dozen of that "
        text += "site's inputs, and adapt it."
        if tried := next((split for split in weaker if outcome.plan.site_gains.get(split)), None):
            text += f" On the rest of {site_name(tried)}, that took {_gain(outcome, tried)}."
        return text, adapt_command(bundle_of(outcome))
    text = "Predict with it, on inputs like those it was trained on."
    if detection := outcome.plan.detection:
        name = next(iter(detection))
        which = f" --positive {quote(name)}" * (len(outcome.data.classes) > 2)
        text += f" To find more of '{name}', add --min-recall 0.9{which}, --threshold or --costs."
    return text, predict_command(bundle_of(outcome))


def _gain(outcome: Outcome, split: str) -> str:
    draws = outcome.plan.site_gains[split]

    def change(metric: str) -> str:
        before, after = fmean(own.before[metric] for own in draws), fmean(own.after[metric] for own in draws)
        return f"from {shown(before, metric)} to {shown(after, metric)}"

    first = f"NLL {change('nll')}" if outcome.plan.detection else f"accuracy {change('accuracy')}"
    return f"{first}, and ECE {change('ece')}"


def _warnings(outcome: Outcome) -> Iterator[str]:
    """Without the one that is the headline."""
    yield from outcome.warnings[bool(outcome.doubts) :]
    if (quoted := outcome.quoted) and (weak := weakness(outcome.identity, quoted)):
        yield weak
    yield from (note for note in outcome.data.notes if NO_BACKBONE in note)
    if (cut := cut_note_in(outcome.data.notes)) and not any(cut in line for line in outcome.doubts):
        yield cut
    if (winner := outcome.winner) and (baseline := outcome.baseline) and outcome.shifts:
        own, plain = (candidate.scores["test"]["ece"] for candidate in (winner, baseline))
        if own - plain > outcome.plan.margins.get("test", {}).get("ece", 1):
            yield (
                f"On unshifted data the winner is worse calibrated than the baseline: ECE {own:.1%} against "
                f"{plain:.1%}. If you expect no shift, run the sweep again with --select-on val."
            )
