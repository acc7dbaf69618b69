"""What makes a step fast on a GPU, as far as a CPU can show it."""

from functools import partial

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from tests.helpers import tiny
from trainables import InputError, Weighter
from trainables.criterion.recipe import PEACOCK
from trainables.learners.training.trainer import Trainer
from trainables.support.hardware import check_compiler

EVERYTHING = [*PEACOCK, "acls", "mdca"]


class ReadBack(Exception):
    pass


class NoValues(TorchDispatchMode):
    """Refuses the operators whose result, or its shape, the host would have to wait for."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        is_masked = operator is torch.ops.aten.index.Tensor and any(
            index is not None and index.dtype == torch.bool for index in args[1]
        )
        waits = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(operator.tags)
        if is_masked or (waits and operator is not torch.ops.aten.index.Tensor):
            raise ReadBack(operator)
        return operator(*args, **kwargs or {})


class NoCopies(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function in (torch.Tensor.tolist, torch.Tensor.numpy, torch.Tensor.cpu):
            raise ReadBack(function)
        return function(*args, **kwargs or {})


@pytest.mark.parametrize("read", [float, bool, torch.Tensor.tolist, torch.Tensor.nonzero, lambda x: x[x > 0]])
def test_the_guards_notice_a_read(read):
    with NoValues(), NoCopies(), pytest.raises(ReadBack):
        read(torch.ones(1))


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
@pytest.mark.parametrize("weighter", Weighter.registered())
def test_whole_steps_in_bfloat16_read_nothing_back_and_stay_finite(weighter, optimizer):
    options = {"optimizer": optimizer, "precision": "bfloat16", "clip_norm": 1, "model": {"widths": [4]}}
    trainer = tiny.trainer(EVERYTHING, weighter, **options)
    with NoValues(), NoCopies():
        for step in trainer.steps():
            trainer.step(step)
    assert all(value.isfinite().all() for value in trainer.model.state_dict().values())
    assert 0 < trainer.criterion.end_epoch(torch.randn(30, 5), torch.arange(30) % 5)["loss/base"] < 10


@pytest.mark.slow
def test_a_process_compiles_once_whatever_the_recipe_and_trains_alike(monkeypatch):
    graphs = []
    monkeypatch.setattr(
        torch, "compile", partial(torch.compile, backend=lambda graph, _: graphs.append(graph) or graph.forward)
    )
    torch.compiler.reset()
    for seed, (components, weighter) in enumerate([([], "equal"), (PEACOCK, "attention"), (PEACOCK, "gradnorm")]):
        eager = tiny.trainer(components, weighter, seed=seed, epochs=2, model={"widths": [4]})
        compiled = Trainer(eager.learner, eager.data, seed, eager.device, compiled=True)
        torch.testing.assert_close(tiny.finish(compiled), tiny.finish(eager))
        assert len(graphs) == 1


def test_compiling_without_a_compiler_is_refused(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(InputError, match=r"Install g\+\+"):
        check_compiler()
