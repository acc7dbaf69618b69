"""How a table's one column of scores was read when a calibrator was fitted, so that later tables are read alike."""

from trainables.parts.options import Strict


class ScoreReading(Strict):
    column: str | None = None
    """Its title. There is none if the scores were arrays, or had a column for each class."""
    percent: bool = False
    """Whether a bare number in it was a percentage."""
    prediction: str | None = None
    """If it held the probability of the predicted class: the title of the column that names that class."""
