"""Which rows go through the network in one step, and how their logits become a batch."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from trainables.losses.base import Batch, Mixes
from trainables.losses.rankmixup import RankMixup


@dataclass(frozen=True)
class Shard:
    """One worker's ``size`` samples. Its rows are the first ``originals`` samples, then the mixes."""

    size: int
    originals: int
    betas: tuple[float | Tensor, ...] = ()
    partners: tuple[slice | Tensor, ...] = ()

    @property
    def anchors(self) -> int:
        """How many samples, from the first on, each round mixes with a partner."""
        return self.size - self.originals or (self.size if self.partners else 0)

    @property
    def rows(self) -> int:
        return self.originals + self.anchors * len(self.partners)

    def mix(self, samples: Tensor) -> Tensor:
        """The rows, from inputs or from features."""
        if not self.partners:
            return samples
        anchors = samples[: self.anchors]
        if self.rows == self.size:  # keeps the strides, so that compiled code serves mixed and plain batches alike
            rows = samples.clone()
            rows[self.originals :].lerp_(anchors, self.betas[0])
            return rows
        mixes = [samples[order].lerp(anchors, beta) for order, beta in zip(self.partners, self.betas, strict=True)]
        return torch.cat([samples, *mixes])


def plan(mixup: RankMixup, sizes: Sequence[int], rng: np.random.Generator, device: torch.device) -> list[Shard]:
    """Every worker draws the same plan for all workers, which keeps their generators in step."""
    betas = tuple(rng.beta(mixup.options.alpha, mixup.options.alpha, mixup.rounds).tolist())
    shards = []
    for size in sizes:
        if size < 2:
            shards.append(Shard(size, size))
        elif mixup.options.mode == "fast":
            originals = size - size // 2
            shards.append(Shard(size, originals, betas, (slice(originals, size),)))
        else:
            orders = (torch.from_numpy(rng.permutation(size)).to(device, non_blocking=True) for _ in betas)
            shards.append(Shard(size, size, betas, tuple(orders)))
    return shards


def assemble(shards: Sequence[Shard], logits: Sequence[Tensor], labels: Sequence[Tensor]) -> Batch:
    """Join each worker's row logits and sample labels into the global batch."""
    workers = list(zip(shards, logits, labels, strict=True))
    mixed = [(shard, z, y) for shard, z, y in workers if shard.partners]
    mixes = None
    if mixed:
        mixes = Mixes(
            _join([z[..., s.originals :, :].unflatten(-2, (len(s.partners), s.anchors)) for s, z, _ in mixed], -2),
            _join([z[..., : s.anchors, :] for s, z, _ in mixed], -2),
            _join([y[..., : s.anchors] for s, _, y in mixed], -1),
            _join([torch.stack([y[..., rows] for rows in s.partners], -2) for s, _, y in mixed], -1),
            mixed[0][0].betas,
        )
    return Batch(
        _join([z[..., : s.originals, :] for s, z, _ in workers], -2),
        _join([y[..., : s.originals] for s, _, y in workers], -1),
        mixes,
    )


def base_rows(batch: Batch, mixup: RankMixup | None) -> tuple[Batch, Tensor | None]:
    """The rows that the base loss reads, and each one's share of its mean unless they count alike.

    If the mixes are among them, each is there twice: once under each label.
    """
    mixes = batch.mixes
    if mixes is None or mixup is None or not mixup.supervises_mixes:
        return batch, None
    rounds, anchors = mixes.partner_labels.shape[-2:]
    originals = batch.labels.shape[-1]
    mixed = mixes.logits.flatten(-3, -2)
    labels = torch.cat([batch.labels, *[mixes.anchor_labels] * rounds, mixes.partner_labels.flatten(-2)], -1)
    blocks: list[tuple[int, float | Tensor]] = [(originals, 1.0)]
    blocks += [(anchors, beta) for beta in mixes.betas] + [(anchors, 1 - beta) for beta in mixes.betas]
    rows = originals + rounds * anchors
    shares = torch.cat([mixed.new_ones(*labels.shape[:-1], count) * (share / rows) for count, share in blocks], -1)
    return Batch(torch.cat([batch.logits, mixed, mixed], -2), labels), shares


def mean_of(values: Tensor, shares: Tensor | None) -> Tensor:
    return values.mean(-1) if shares is None else torch.linalg.vecdot(values, shares)


def _join(parts: list[Tensor], dim: int) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts, dim)
