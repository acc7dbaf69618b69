"""A bundle's predictions for the files, or texts, that a user names."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from trainables.data.layouts.listing import LayoutOptions
from trainables.shipping.loading import Contents
from trainables.shipping.predicting import Predicted, from_inputs, from_scores
from trainables.shipping.score_columns import ScoreOptions
from trainables.shipping.unlabelled import read_scores, read_unlabelled, row_names


def predict_files(
    contents: Contents, inputs: Sequence[str], options: Mapping[str, Any], batch_size: int, note: Callable[[str], None]
) -> tuple[list[str], Predicted]:
    """With a name for each row."""
    info = contents.manifest.inputs
    if info is None:
        names = []
        parts = []
        for path in map(Path, inputs):
            scores, notes = read_scores(path, contents.manifest, ScoreOptions.parse(options, "data"))
            for text in notes:
                note(text)
            parts.append(from_scores(contents, **scores).probabilities)
            names += row_names(path, len(parts[-1]))
        return names, Predicted(np.concatenate(parts))
    assert contents.preprocess is not None
    layout = contents.preprocess.layout(LayoutOptions.parse(options, "data"))
    batches = [read_unlabelled(argument, info, layout) for argument in inputs]
    for text in (text for batch in batches for text in batch.notes):
        note(text)
    predicted = from_inputs(contents, [item for batch in batches for item in batch.items], batch_size)
    return [name for batch in batches for name in batch.names], predicted
