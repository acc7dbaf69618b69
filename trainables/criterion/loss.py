"""The composed loss: ``base + sum(weight * scale * term)`` for any subset of components."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from trainables.criterion import mixing
from trainables.criterion.composition import OptionsByName, compose
from trainables.criterion.mixing import Shard
from trainables.criterion.recipe import PEACOCK, Recipe
from trainables.errors import InputError
from trainables.losses.base import BaseLoss, CrossEntropy, Loss, Term
from trainables.losses.rankmixup import RankMixup
from trainables.networks.calling import Inputs, can_mix, changed_rows, logits_in, run, without_labels
from trainables.networks.output_layer import head_of, intercept
from trainables.parts.registry import Method
from trainables.support import distributed
from trainables.support.seeding import derive, seeded
from trainables.weighters.base import Weighter
from trainables.weighters.equal import Equal
from trainables.weighters.gradients import HeadGradients

_FROM_LOGITS = tuple(name for name in PEACOCK if name != RankMixup.name)


class PeacockLoss(nn.Module):
    """Peacock's training loss, for any loop. It runs the model itself, because RankMixup mixes inputs.

    Args:
        class_counts: how many training samples each class has, in label order.
        components: the losses to combine. Empty is cross-entropy; the default is the paper's choice.
        weighter: how to balance the auxiliary terms.
        options: settings by component or weighter, such as ``{"acls": {"margin": 8}}``.
        seed: seeds the mixing and the weighter.

    It has no parameters for the model's optimiser. ``state_dict`` holds all that is needed to resume.
    """

    def __init__(
        self,
        class_counts: Sequence[float] | Tensor,
        components: Iterable[str] = PEACOCK,
        *,
        weighter: str = "attention",
        options: OptionsByName | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__()
        counts = torch.as_tensor(class_counts, dtype=torch.float64).cpu()
        if counts.ndim != 1 or len(counts) < 2 or not (counts >= 0).all() or not counts.any():
            raise InputError("class_counts needs one count for each of at least two classes: labels.bincount().")
        recipe = compose(components, weighter, options or {})
        prior = counts / counts.sum()
        for name in options or {}:
            Method.named(name)
        self._base, terms, self._weighter = build_modules(recipe, prior, seed)
        self._terms = nn.ModuleDict(terms)
        self._classes = len(counts)
        self._rng = np.random.default_rng(derive(seed, "mixing"))
        self._weights: Tensor = nn.Buffer(self._weighter.uniform[: len(terms)].clone())
        self._logged = [
            "loss/total",
            "loss/base",
            *(f"{kind}/{n}" for kind in ("loss", "weight") for n in terms),
        ]
        self._sums: Tensor = nn.Buffer(torch.zeros(len(self._logged), dtype=torch.float64))
        self._steps = 0

    def forward(
        self, model: nn.Module, inputs: Inputs, labels: Tensor, *, shard_sizes: Sequence[int] | None = None
    ) -> Tensor:
        """The loss of one batch. In ``eval`` mode nothing is mixed and no state changes.

        ``inputs`` are a tensor, or a dict of the model's keywords. Those that are not floating point, such as token
        ids, are mixed as features instead. The model returns logits, or something that has them as ``logits``.
        Under DDP every worker gets the loss of the global batch; pass ``shard_sizes`` if their shares differ.
        For segmentation, ``labels`` are N x H x W masks in which negative values are ignored.
        """
        shards = self._shards(labels, shard_sizes)
        return self._total(*self._run(model, without_labels(inputs), _own(shards)), labels, shards)

    def from_logits(self, logits: Any, labels: Tensor, *, shard_sizes: Sequence[int] | None = None) -> Tensor:
        """The same where your loop has run the model. RankMixup, GradNorm and MGDA must run it themselves."""
        if self._mixup:
            raise InputError(
                "rankmixup runs the model on mixed inputs, so it cannot start from logits. Call criterion(model, "
                f"inputs, labels), or leave it out, as in PeacockLoss(counts, {list(_FROM_LOGITS)})."
            )
        if self._weighter.needs_gradients:
            raise InputError(
                f"The weighter {self._weighter.name} reads the model's last layer, so it cannot start from logits. "
                "Call criterion(model, inputs, labels), or choose another weighter."
            )
        return self._total(logits_in(logits), [], None, labels, self._shards(labels, shard_sizes))

    def end_epoch(
        self, logits: Tensor | ArrayLike | None = None, labels: Tensor | ArrayLike | None = None
    ) -> dict[str, float]:
        """Adapt to the model's predictions on held-out data (AdaFocal needs them), and report the epoch.

        Returns the epoch's means, ``loss/<name>`` and ``weight/<name>``, and the new ``gamma/<bin>``.
        """
        held_out = [None if values is None else torch.as_tensor(values).detach() for values in (logits, labels)]
        report = dict(zip(self._logged, (self._sums / max(1, self._steps)).tolist(), strict=True))
        for loss in (self._base, *self._auxiliary()):
            report |= loss.end_epoch(*held_out)
        self._weighter.end_epoch()
        self._sums.zero_()
        self._steps = 0
        return report

    def get_extra_state(self) -> dict[str, Any]:
        return {"rng": self._rng.bit_generator.state, "steps": self._steps}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self._rng.bit_generator.state = state["rng"]
        self._steps = state["steps"]

    def _auxiliary(self) -> list[Term]:
        return [term for term in self._terms.values() if isinstance(term, Term)]

    @property
    def _mixup(self) -> RankMixup | None:
        return next((term for term in self._terms.values() if isinstance(term, RankMixup)), None)

    def _shards(self, labels: Tensor, shard_sizes: Sequence[int] | None) -> list[Shard]:
        sizes = shard_sizes or [len(labels)] * (distributed.world_size() if self.training else 1)
        if self.training and (mixup := self._mixup):
            return mixing.plan(mixup, sizes, self._rng, labels.device)
        return [Shard(size, size) for size in sizes]

    def _run(self, model: nn.Module, inputs: Inputs, shard: Shard) -> tuple[Tensor, list[Tensor], nn.Module | None]:
        """The logits of this worker's rows, and their features and the head if the weighter needs them."""
        features: list[Tensor] = []
        with ExitStack() as hooks:
            mixes_features = bool(shard.partners) and not can_mix(model, inputs, shard.size)
            head = None
            if mixes_features or self._weighter.needs_gradients:
                if isinstance(model, nn.DataParallel) and len(model.device_ids) > 1:
                    raise InputError(
                        "DataParallel hides the model's features from RankMixup, GradNorm and MGDA. Use one GPU, or "
                        "start the program with torchrun."
                    )
                if not torch.compiler.is_compiling():
                    hooks.enter_context(torch.compiler.set_stance("force_eager"))  # compiled code misses new hooks
                head = head_of(model, changed_rows(inputs, shard.size, lambda rows: rows[:2]))
            passes = [inputs]
            if head is not None and mixes_features:
                hooks.enter_context(intercept(head, shard.mix))
            elif shard.rows > shard.size:
                passes.append(changed_rows(inputs, shard.size, lambda rows: shard.mix(rows)[shard.size :]))
            elif shard.partners:
                passes = [changed_rows(inputs, shard.size, shard.mix)]
            if head is not None and self._weighter.needs_gradients:
                hooks.enter_context(intercept(head, features.append))
            outputs = [run(model, rows) for rows in passes]
        return outputs[0] if len(outputs) == 1 else torch.cat(outputs), features, head

    def _total(
        self, logits: Tensor, features: list[Tensor], head: nn.Module | None, labels: Tensor, shards: list[Shard]
    ) -> Tensor:
        if logits.shape != (_own(shards).rows, self._classes, *labels.shape[1:]):
            raise InputError(
                f"The model returned shape {tuple(logits.shape)} for {_own(shards).rows} rows of {self._classes} "
                "classes. It must return one raw logit for each class."
            )
        if self._sums.device != labels.device:
            self.to(labels.device)
        if labels.ndim > 1:
            check_pixelwise(self._terms)
            logits = logits.movedim(1, -1)[labels >= 0]
            labels = labels[labels >= 0]
            sizes = distributed.collect(len(labels)) if len(shards) > 1 else [len(labels)]
            shards = [Shard(size, size) for size in sizes]
            if not any(sizes):
                return logits.sum()

        with torch.autocast(logits.device.type, enabled=False):
            logits = logits.to(torch.promote_types(logits.dtype, torch.float32))
            rows = distributed.gather(logits, [shard.rows for shard in shards])
            batch = mixing.assemble(shards, rows, distributed.gather(labels, [shard.size for shard in shards]))
            supervised, shares = mixing.base_rows(batch, self._mixup)
            total = base = mixing.mean_of(self._base(supervised), shares)
            terms = [term(batch) * term.options.scale for term in self._auxiliary()]
            values = torch.stack(terms) if terms else logits.new_zeros(0)
            if terms:
                if self.training:
                    self._weights = self._weighter(values, HeadGradients(terms, logits, features, head))
                total = base + self._weights.to(values.dtype) @ values
        if self.training:
            self._sums += torch.cat([total[None], base[None], values, self._weights]).detach()
            self._steps += 1
        return total


def _own(shards: Sequence[Shard]) -> Shard:
    return shards[distributed.rank() if len(shards) > 1 else 0]


def build_modules(recipe: Recipe, prior: Tensor, seed: int) -> tuple[BaseLoss, dict[str, Term], Weighter]:
    """A recipe's base loss, its terms by name, and their weighter."""
    with seeded(seed, "loss"):
        losses = {part.name: Loss.named(part.name)(prior, **part.options) for part in recipe.losses}
        terms = {name: loss for name, loss in losses.items() if isinstance(loss, Term)}
        weighter: Weighter = Equal(max(1, len(terms)))
        if recipe.weighter:
            weighter = Weighter.named(recipe.weighter.name)(len(terms), **recipe.weighter.options)
    base = next((loss for loss in losses.values() if isinstance(loss, BaseLoss)), CrossEntropy(prior))
    if "dual" in losses:
        base.dual = losses["dual"]
    return base, terms, weighter


def build_loss(recipe: Recipe, class_counts: Sequence[float], seed: int = 0) -> PeacockLoss:
    weighter = recipe.weighter.name if recipe.weighter else Equal.name
    return PeacockLoss(class_counts, recipe.components, weighter=weighter, options=recipe.options, seed=seed)


def adapts(recipe: Recipe) -> bool:
    """Whether any of its losses reads held-out predictions after an epoch."""
    return any(Loss.named(part.name).adapts() for part in recipe.losses)


def check_pixelwise(names: Iterable[str]) -> None:
    """A segmentation network has no head that reads one vector of features."""
    methods = map(Method.named, names)
    if refused := [method.name for method in methods if not method.supports_pixels or method.reads_head("images")]:
        raise InputError(f"Segmentation does not support {', '.join(refused)}. Choose other components or methods.")
