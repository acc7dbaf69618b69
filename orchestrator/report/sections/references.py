"""The winner beside a few lines of scikit-learn."""

from collections.abc import Iterator

from orchestrator.report.drawing import Section
from orchestrator.report.findings import Findings
from orchestrator.report.table import Cell, Figure, Table
from orchestrator.results.warnings import weakness


def sections(found: Findings) -> Iterator[Section]:
    identity = found.outcome.identity
    winner = found.outcome.quoted
    if winner is None or not identity.references:
        return
    own = winner.scores["test"]
    models = [(f"The winner: {winner.method} with {winner.calibrator}", own["accuracy"], own["nll"], own["ece"])]
    models += [
        (model.name[0].upper() + model.name[1:], model.accuracy, model.nll, model.ece) for model in identity.references
    ]
    rows: list[list[Cell]] = [
        [name, Figure([100 * accuracy]), Figure([nll], 3), Figure([100 * ece])] for name, accuracy, nll, ece in models
    ]
    text = (
        "No calibration method makes up for a weak network. These scikit-learn models were fitted on train, calib and "
        "val, and played no part in the choice."
    )
    table = Table("references", "Scores on test.", ["Model", "Accuracy (%)", "NLL", "ECE (%)"], rows, labels=1)
    yield Section(
        "Is the network good enough?",
        [text, weakness(identity, winner) or "None of them is much better than the winner."],
        tables=[table],
    )
