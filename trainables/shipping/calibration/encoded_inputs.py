"""A site's inputs after a bundle's backbones have read them, once. The members can then be run on them many times."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Self

import torch
from torch import Tensor

from trainables.calibrators.base import Predictions
from trainables.data.base import Inputs, RowFile
from trainables.data.copies import marks_of
from trainables.shipping.contents import BATCH_SIZE, Contents, Watched, check_finite
from trainables.shipping.evidence.drift import Measures, joined
from trainables.shipping.manifest import INPUTS
from trainables.views.backbone import Backbone
from trainables.views.extraction import FeatureCache, content_keys
from trainables.views.features import EndToEnd


@dataclass(frozen=True)
class Encoded:
    stored: Inputs
    """The rows as the model reads them, on disk, since they may be many large images."""
    positions: Tensor
    """Of these rows in ``stored``."""
    hashes: Tensor
    views: Mapping[str, Tensor]

    def __len__(self) -> int:
        return len(self.positions)

    @classmethod
    def _of(cls, batches: Iterable[Tensor]) -> Self:
        """Without any view yet."""
        hashes = []
        stored = None
        count = 0
        with tempfile.NamedTemporaryFile() as file:
            for rows in (batch.cpu() for batch in batches):
                stored = stored or RowFile(Path(file.name), tuple(rows.shape[1:]), rows.dtype, writable=True)
                stored[torch.arange(count, count := count + len(rows))] = rows
                hashes.append(torch.from_numpy(marks_of(rows.numpy())))
        assert stored is not None
        return cls(stored, torch.arange(count), torch.cat(hashes), {})

    @classmethod
    @torch.no_grad()
    def by(cls, bundle: Contents, batches: Iterable[Tensor]) -> Self:
        """A frozen backbone encodes only those of the stored rows that this machine has no features of."""
        rows = cls._of(batches)
        with bundle.watching():  # for its full precision
            return replace(rows, views={name: _viewed(bundle, name, rows) for name in bundle.manifest.views})

    def rows(self, chosen: Tensor) -> Self:
        views = {name: features[chosen] for name, features in self.views.items()}
        return type(self)(self.stored, self.positions[chosen], self.hashes[chosen], views)

    def then(self, others: "Encoded") -> Self:
        views = {name: torch.cat([features, others.views[name]]) for name, features in self.views.items()}
        return replace(self._of(chain(self.batches(), others.batches())), views=views)

    def batches(self) -> Iterator[Tensor]:
        """Of the stored rows."""
        return (self.stored[own] for own in self.positions.split(BATCH_SIZE) if len(own))

    def predicted(self, bundle: Contents, with_features: bool) -> Predictions:
        """The members' logits, before the calibrator. Every label is 0."""
        return Predictions.join(predictions for predictions, _, _ in self._run(bundle, with_features))

    def measured(self, bundle: Contents, with_features: bool) -> tuple[Predictions, Measures, Tensor]:
        """Also what drift is judged by; and, if the bundle has no list of the rows that it has seen, whether each is
        among the training examples whose features it keeps."""
        parts, measures, known = [], [], []
        for predictions, rows, watched in self._run(bundle, with_features):
            parts.append(predictions)
            measures.append(bundle.measures(rows, watched))
            known.append(torch.zeros(len(rows), dtype=torch.bool))
            if bundle.seen is None and bundle.familiarity:
                known[-1] = bundle.familiarity.is_known(watched.features(len(rows)))
        return Predictions.join(parts), joined(measures), torch.cat(known)

    @torch.no_grad()
    def _run(self, bundle: Contents, with_features: bool) -> Iterator[tuple[Predictions, Tensor, Watched]]:
        for chosen, rows in zip(torch.arange(len(self)).split(BATCH_SIZE), self.batches(), strict=True):
            views = {INPUTS: rows} | {name: features[chosen] for name, features in self.views.items()}
            with bundle.watching() as watched:
                on_device = {name: own.to(bundle.device) for name, own in views.items()}
                logits, features = bundle.members.combined(on_device, with_features)
            features = None if features is None else features.float().cpu()
            yield Predictions(check_finite(logits).cpu(), torch.zeros_like(chosen), features), rows, watched


def _viewed(bundle: Contents, name: str, rows: Encoded) -> Tensor:
    view, info = bundle.members.views[name], bundle.manifest.inputs
    assert isinstance(view, EndToEnd) and info is not None

    def read(own: Tensor) -> Tensor:
        return bundle.members.normalise(own.to(bundle.device))

    if name not in bundle.manifest.frozen_views:
        return torch.cat([view(read(own)).cpu() for own in rows.batches()])
    keys = [key for own in rows.batches() for key in content_keys(info.for_backbone(own))]

    def through_cache(number: int, network: Backbone) -> Tensor:
        cache = FeatureCache(network)
        known = cache.find(set(keys))
        missing = list({key: row for row, key in enumerate(keys) if key not in known}.items())
        for start in range(0, len(missing), BATCH_SIZE):
            own_keys, chosen = zip(*missing[start : start + BATCH_SIZE], strict=True)
            features = view.network_features(read(rows.stored[rows.positions[list(chosen)]]), number).cpu()
            cache.add(own_keys, features)
            known.update(zip(own_keys, features, strict=True))
        return torch.stack([known[key] for key in keys])

    networks = bundle.manifest.views[name].backbone.encoding(is_held_out=True).networks
    raw = torch.cat([through_cache(number, network) for number, network in enumerate(networks)], 1)
    batches = zip(raw.split(BATCH_SIZE), rows.batches(), strict=True)
    return torch.cat(
        [view.after_backbone(own.to(bundle.device), stored.to(bundle.device)).cpu() for own, stored in batches]
    )
