"""How a table's one column of scores was read when a calibrator was fitted, so that later tables are read alike."""

from typing import Literal

from trainables.parts.options import Strict


class ScoreReading(Strict):
    column: str | None = None
    """Its title. There is none if the scores were arrays, or had a column for each class."""
    role: Literal["probability", "logit", "confidence"] = "probability"
    percent: bool = False
    """Whether a bare number in it was a percentage."""
    prediction: str | None = None
    """For a confidence, which is the probability of the predicted class: the title of the column of that class."""
