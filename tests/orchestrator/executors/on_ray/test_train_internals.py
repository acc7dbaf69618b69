"""What train_internals.py takes from Ray Train's private parts. test_ray_train.py runs them."""

import inspect

from ray.train.torch import TorchConfig
from ray.train.torch.config import _TorchBackend
from ray.tune.integration.ray_train import TuneReportCallback


def test_the_backend_starts_its_process_group_where_it_is_overridden():
    assert TorchConfig().backend_cls is _TorchBackend
    assert list(inspect.signature(_TorchBackend.on_start).parameters) == ["self", "worker_group", "backend_config"]


def test_reports_pass_through_the_queue_that_is_drained():
    assert "self._training_actor_item_queue.put(" in inspect.getsource(TuneReportCallback)
