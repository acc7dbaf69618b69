"""Which of the rows given to ``calibrate`` fit a calibrator, and which certify it."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from trainables.calibrators.base import Predictions
from trainables.contest.cross_validation import Evidence
from trainables.data.copies import copy_numbers, distinctive_scores, joined_groups, marks_of
from trainables.data.splitting import Folds
from trainables.errors import InputError
from trainables.shipping.evidence.seen import Seen
from trainables.support.seeding import generator
from trainables.support.wording import counted

_FEWEST_TO_RESERVE = 150
_PLENTY = 2000


@dataclass(frozen=True)
class Division:
    """Each picks rows: by a boolean for every row, or by their numbers if some are to stand several times."""

    fitting: Tensor
    certifying: Tensor
    is_cross_fitted: bool = False
    notes: tuple[str, ...] = ()


def divided(evidence: Evidence, division: Division) -> Evidence:
    """From evidence that has all its rows in ``val``."""
    whole = with_copies_together(evidence.val)
    return replace(
        evidence,
        val=whole.rows(division.fitting),
        test=whole.rows(division.certifying) if division.certifying.any() else None,
        notes=[*evidence.notes, *division.notes],
        is_cross_fitted=division.is_cross_fitted,
    )


def with_marks(scores: Predictions) -> Predictions:
    """Another model's scores stand for its inputs, so copies are known by them."""
    hashes = marks_of(scores.logits.contiguous().numpy())
    is_wrong = (scores.logits.argmax(1) != scores.labels).numpy()
    is_distinctive = distinctive_scores(hashes, scores.labels.numpy(), is_wrong)
    return replace(scores, marks=torch.from_numpy(hashes * is_distinctive))


def with_copies_together(rows: Predictions) -> Predictions:
    """In one group."""
    assert rows.marks is not None
    if not rows.marks.any():
        return rows
    copies = copy_numbers(rows.marks.numpy(), (rows.marks != 0).numpy())
    return replace(rows, groups=joined_groups(rows.sources, copies))


def as_given(rows: Predictions, is_test: Tensor, seen: Seen) -> Division:
    """The user's own split, less the test rows that cannot certify. Without two sides it is no split."""
    val, test = rows.rows(~is_test), rows.rows(is_test)
    assert val.marks is not None and test.marks is not None
    certifying = is_test.clone()
    certifying[is_test] = seen.plus(val.marks, val.groups).certifying(test.marks, test.groups)
    notes = []
    if not is_test.all() and (lost := int((is_test & ~certifying).sum())):
        notes.append(
            f"Of {counted(len(test.labels), 'test row')}, {lost:,} are left out: each is a copy of another row, or of "
            "one group with a row that trained or calibrated the model."
        )
    if is_test.all() or not certifying.any():
        division = reserved(rows, seen)
        return replace(division, notes=(*notes, *division.notes))
    return Division(~is_test, certifying, notes=tuple(notes))


def reserved(rows: Predictions, seen: Seen) -> Division:
    """Without a split: a third of the groups, or half of many, are kept from the fit, to set guarantees."""
    assert rows.marks is not None
    sources = with_copies_together(rows).sources
    if len(sources.unique()) < 2:
        raise InputError("All the examples are of one group, so none can check a fit to the others. Add more.")
    may_certify = seen.certifying(rows.marks, rows.groups)
    distinct = sources[may_certify].unique()
    notes = []
    if copies := int((~Seen().certifying(rows.marks, None)).sum()):
        notes.append(
            f"The data has {counted(copies, 'copy', 'copies')} of its other rows. Copies stay together, and count once."
        )
    if len(distinct) < _FEWEST_TO_RESERVE:
        notes.append(f"A guarantee needs {_FEWEST_TO_RESERVE} independent examples or a test split, so there is none.")
        return Division(torch.ones_like(may_certify), torch.zeros_like(may_certify), True, tuple(notes))
    count = 2 if len(distinct) >= _PLENTY else 3
    no_labels = torch.zeros_like(distinct)  # those of the rows that certify must decide nothing about the fit
    folds = Folds.deal(no_labels, distinct, count, generator("reserved"))
    is_kept = torch.isin(sources, distinct[folds.rows(count - 1)])
    return Division(~is_kept, is_kept & may_certify, True, tuple(notes))
