"""Between a backbone and the heads: puts the features on one scale, and adds a text's topics."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from trainables.data.info import DataInfo

_MOST_WORDS = 16_384
_CHUNK_ROWS = 256


class Topics(nn.Module):
    """Latent semantic analysis of token ids: sublinear TF-IDF, projected on its leading directions."""

    def __init__(self, vocabulary: int, topics: int) -> None:
        super().__init__()
        words = min(vocabulary, _MOST_WORDS) + 1
        self.slots: Tensor = nn.Buffer(torch.zeros(vocabulary, dtype=torch.long))
        """Each token's column. The first column is for padding and rare tokens, and has no weight."""
        self.idf: Tensor = nn.Buffer(torch.zeros(words))
        self.directions: Tensor = nn.Buffer(torch.zeros(words, topics))

    def fit(self, tokens: Tensor, padding_id: int) -> None:
        from scipy.sparse import csr_array, vstack
        from sklearn.utils.extmath import randomized_svd

        texts_with = torch.cat([row.unique() for row in tokens]).bincount(minlength=len(self.slots))
        texts_with[padding_id] = 0
        kept = texts_with.argsort(descending=True, stable=True)[: len(self.idf) - 1]
        kept = kept[texts_with[kept] > 1]
        self.slots[kept] = torch.arange(1, len(kept) + 1)
        self.idf[self.slots[kept]] = ((1 + len(tokens)) / (1 + texts_with[kept])).log() + 1
        weights = vstack([csr_array(self._weights(chunk).numpy()) for chunk in tokens.split(_CHUNK_ROWS)])
        # Far fewer directions than texts: each text's own would give it features that no new text has.
        if rank := min(self.directions.shape[1], len(kept), len(tokens) // 20):
            directions = randomized_svd(weights, rank, random_state=0)[2]
            self.directions[:, :rank] = torch.from_numpy(np.ascontiguousarray(directions.T))

    def forward(self, tokens: Tensor) -> Tensor:
        return self._weights(tokens) @ self.directions

    def _weights(self, tokens: Tensor) -> Tensor:
        columns = self.slots[tokens.long()]
        counts = self.idf.new_zeros(tokens.shape[0], len(self.idf)).scatter_add(
            1, columns, self.idf.new_ones(columns.shape)
        )
        return normalize(torch.where(counts > 0, counts.clamp(min=1).log() + 1, 0) * self.idf)


class Adapter(nn.Module):
    """Centres the features and scales them to a mean squared length of one, so that one recipe suits any backbone.

    Each network's are scaled on their own, and so are a text's topics. It is fitted on ``train``, and sees no label.
    """

    def __init__(self, inputs: DataInfo, width: int, topics: int) -> None:
        """``width`` counts the topics too."""
        super().__init__()
        self._padding_id = inputs.padding_id
        self.topics = Topics(inputs.vocabulary, topics) if topics else None
        self.centre: Tensor = nn.Buffer(torch.zeros(width))
        self.scale: Tensor = nn.Buffer(torch.ones(width))

    def fit(self, features: Sequence[Tensor], rows: Tensor | None) -> None:
        """From each network's features, and from the texts' tokens."""
        blocks = [own for own in features if own.shape[1]]
        if self.topics and rows is not None:
            self.topics.fit(rows, self._padding_id)
            blocks.append(torch.cat([self.topics(chunk) for chunk in rows.split(_CHUNK_ROWS)]))
        self.centre.copy_(torch.cat([block.mean(0) for block in blocks]))
        lengths = [block.var(0, correction=0).sum().sqrt().expand(block.shape[1]) for block in blocks]
        self.scale.copy_(torch.cat([torch.where(length > 1e-6, 1 / length, 0) for length in lengths]))

    def forward(self, features: Tensor, rows: Tensor | None) -> Tensor:
        blocks = [features] if features.shape[1] else []
        blocks += [self.topics(rows)] if self.topics else []
        return (torch.cat(blocks, 1) - self.centre) * self.scale
