"""The model in ``best/``: its guarantees and, with two classes, its positive class."""

from collections.abc import Iterator

from orchestrator.report.decisions import decisions_section
from orchestrator.report.drawing import Section
from orchestrator.report.findings import Findings
from orchestrator.report.two_classes import two_classes_section
from orchestrator.store.folder import COPIES
from trainables.data.layouts.labels import positive_index
from trainables.support.tensor_files import from_bytes


def sections(found: Findings) -> Iterator[Section]:
    winner = found.outcome.winner
    classes = found.data.classes
    if winner is None or found.data.pixels:
        return
    shifts = {
        split: found.saved.predictions(found.outcome.shipped, winner.calibrator, split)
        for split in ("test", *found.shifts)
        if split not in found.saved.brief
    }
    test = shifts.pop("test")
    if len(classes) == 2:
        positive = positive_index(found.folder.config().get("positive"), classes)
        yield two_classes_section({"test": test, **shifts}, positive, classes[positive])
    left_out = from_bytes(found.folder.store.read(COPIES)).get("test")
    certifying = test if left_out is None else test.rows(~left_out)
    if len(certifying.labels):
        yield decisions_section(certifying, shifts, classes)
