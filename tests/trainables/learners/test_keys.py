"""A trial's key changes when its result would, and only then."""

from tests.helpers.tiny import trainer
from trainables.learners import corrections
from trainables.learners.network import Training
from trainables.learners.setup import Setup
from trainables.learners.trial import Ensemble, Trial
from trainables.losses.acls import ACLS
from trainables.networks.classifier import Anatomy
from trainables.parts.part import Habits, Part


def trial(components=("acls",), seed=0, **changes):
    made = trainer(components, **changes)
    return Setup(made.data.info, made.learner.model, Anatomy(True, (5,))).trial(made.learner, seed)


def test_a_changed_default_gives_a_new_key(monkeypatch):
    before = trial().key()
    stated = trial(options={"acls": {"margin": 3}}).key()

    class Options(ACLS.Options):
        margin: float = 3.0

    monkeypatch.setattr(ACLS, "Options", Options)
    assert trial().key() == stated != before
    assert trial(options={"acls": {"margin": 6}}).key() == before


def test_whatever_decides_the_result_is_in_the_key():
    plain = trial()
    tuned = plain.model_copy(update={"learner": plain.learner.finetuned(plain.learner.training)})
    others = [trial(seed=1), trial(["cpc"]), trial(lr=0.2), trial(model={"widths": [5]}), tuned]
    others += [plain.model_copy(update={"data": "other"}), Ensemble(members=(plain, trial(seed=1)))]
    assert len({spec.key() for spec in [plain, *others]}) == 1 + len(others)


def test_nothing_else_is():
    plain = trial()
    noisy = plain.learner.changed(model=plain.learner.model.model_copy(update={"habits": Habits(noisy=True)}))
    assert noisy == plain.learner and trial(options={"cpc": {"scale": 2}}).key() == plain.key()
    assert Part(name="a", options={"b": [1]}).identity == Part(name="a", options={"b": [1.0]}).identity


def test_a_stored_trial_is_the_same_trial_even_without_its_plugin():
    plain = trial()
    tuned = plain.model_copy(update={"learner": plain.learner.finetuned(Training(lr=1e-5))})
    unloaded = Trial(data="", learner={"name": "gone", "options": {"k": 1}, "source": "abc"}, seed=0)
    for spec in (plain, tuned, unloaded):
        stored = Trial.model_validate_json(spec.model_dump_json())
        assert (stored.key(), type(stored.learner)) == (spec.key(), type(spec.learner))
    assert (tuned.label("adats"), unloaded.label("none")) == ("acls+adats+finetune", "gone")


def test_a_correction_renames_only_the_trials_that_it_applies_to(monkeypatch):
    before = trial().key(), trial(["cpc"]).key()
    fix = corrections.Correction(99, "ACLS had a wrong sign", lambda use: use.part.name == "acls")
    monkeypatch.setattr(corrections, "CORRECTIONS", [*corrections.CORRECTIONS, fix])
    assert trial().key() != before[0] and trial(["cpc"]).key() == before[1]
