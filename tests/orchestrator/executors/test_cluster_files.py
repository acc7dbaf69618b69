import inspect
import json
import re
import shutil
import tomllib
from argparse import Namespace
from itertools import chain

import pytest
import yaml
from packaging.requirements import Requirement
from ray.autoscaler import sdk
from ray.autoscaler._private import commands
from ray.autoscaler._private.kuberay.autoscaling_config import _derive_autoscaling_config_from_ray_cr
from ray.autoscaler._private.util import prepare_config, validate_config

from orchestrator.executors.base import Context
from orchestrator.executors.capacity import Node, allocate, with_autoscaling
from orchestrator.executors.cluster import find_cluster
from orchestrator.executors.node import check_node
from orchestrator.store.folder import SweepFolder
from search_spaces.presets import preset_names
from search_spaces.schema import Run
from tests.helpers import ROOT
from trainables import DataSource, InputError
from trainables.parts.part import Part


def resolved(name):
    return prepare_config(yaml.safe_load((ROOT / name).read_text()))


@pytest.mark.parametrize("name", ["cluster.yaml", "cluster-onprem.yaml"])
def test_cluster_files_pass_rays_schema_and_open_nothing(name):
    config = resolved(name)
    validate_config(config)
    assert config["auth_mode"] == "token" and "--dashboard-host=127.0.0.1" in config["head_start_ray_commands"][-1]
    assert (
        re.search(r"PEACOCK_PRESET=([\w-]+)", " ".join(config["setup_commands"] + config["head_setup_commands"]))[1]
        in preset_names()
    )


def test_rays_autoscaler_reads_the_rayjob_as_gpu_workers_that_scale_from_zero():
    job = yaml.safe_load((ROOT / "examples/rayjob.yaml").read_text())["spec"]
    cluster = {"metadata": {"name": "peacock", "namespace": "default"}, "spec": job["rayClusterSpec"]}
    kinds = _derive_autoscaling_config_from_ray_cr(cluster)["available_node_types"]
    assert (kinds["headgroup"]["resources"]["CPU"], kinds["gpu"]["resources"]["GPU"]) == (0, 1)
    assert (kinds["gpu"]["min_workers"], kinds["gpu"]["max_workers"]) == (0, 4)
    assert f"ray=={job['rayClusterSpec']['rayVersion']}" in (ROOT / "requirements.lock").read_text()


def test_concurrency_counts_the_nodes_that_the_autoscaler_can_add():
    nodes = with_autoscaling([Node(0, 0)], resolved("cluster.yaml"))
    assert [allocate(Run(workers=workers), nodes).concurrency for workers in (1, 2, 3, 4)] == [4, 2, 1, 1]
    assert allocate(Run(trials_per_gpu=2), nodes).concurrency == 8
    with pytest.raises(InputError, match=r"4 GPU\(s\) on 5 node"):
        allocate(Run(workers=5), nodes)
    assert with_autoscaling([Node(8, 1)], resolved("cluster-onprem.yaml")) == [Node(8, 1)]


def test_a_worker_cannot_span_nodes():
    assert allocate(Run(cpus=2), [Node(3, 0)] * 2).concurrency == 2
    with pytest.raises(InputError, match="which fit 0"):
        allocate(Run(cpus=4), [Node(3, 0)] * 2)


def test_only_a_launched_cluster_is_used(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    shutil.copy(ROOT / "cluster.yaml", tmp_path)
    plain = Namespace(cluster=None, local=False)
    monkeypatch.setattr(sdk, "bootstrap_config", lambda config: config)  # the provider is never asked
    monkeypatch.setattr(sdk, "get_head_node_ip", lambda config: "127.0.0.1")
    assert find_cluster(plain) is None
    (tmp_path / "ray-config-1").write_text(json.dumps({"config": resolved("cluster-onprem.yaml")}))
    assert find_cluster(plain) is None
    (tmp_path / "ray-config-2").write_text(json.dumps({"config": resolved("cluster.yaml")}))
    assert find_cluster(plain) is not None
    assert find_cluster(Namespace(cluster=None, local=True)) is None

    def after_ray_down(config):
        raise RuntimeError("Head node of cluster (peacock) not found!")

    assert "Head node of cluster ({}) not found!" in inspect.getsource(commands)
    monkeypatch.setattr(sdk, "get_head_node_ip", after_ray_down)
    assert find_cluster(plain) is None
    monkeypatch.setattr(sdk, "get_head_node_ip", None)
    assert find_cluster(plain) is None


@pytest.mark.quick
def test_a_client_address_is_refused_with_the_way_to_go(run, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "ray://127.0.0.1:10001")
    assert "ray job submit" in run("sweep", "components", status=2)[1]


def test_the_aws_file_offers_several_gpus_in_a_node_and_the_docs_give_its_rights():
    assert (
        max(kind["resources"].get("GPU", 0) for kind in resolved("cluster.yaml")["available_node_types"].values()) > 1
    )
    page = (ROOT / "docs/clusters.md").read_text()
    assert all(text in page for text in ("ec2:RunInstances", "AWSServiceRoleForEC2Spot", "quota"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "fault, message", [({"url": "elsewhere"}, "does not see"), ({"fingerprint": "0"}, "data differs")]
)
def test_a_node_with_other_storage_or_data_says_so(finished_sweep, fault, message):
    identity = SweepFolder("sweeps/digits").identity()
    data = Part.of(DataSource.named("digits"), {"calib_size": 0.15, "val_size": 0.15, "generated_shift": False})
    context = Context(
        url="sweeps/digits",
        sweep_id=identity.id,
        data=data,
        fingerprint=identity.data.fingerprint,
        plugins=(),
        checkpoint_seconds=None,
    )
    check_node(context)
    with pytest.raises(InputError, match=message):
        check_node(context.model_copy(update=fault))


@pytest.mark.parametrize("name", ["cluster.yaml", "cluster-onprem.yaml", "Makefile"])
def test_every_install_obeys_the_lock(name):
    installs = [line for line in (ROOT / name).read_text().splitlines() if "pip install" in line]
    assert installs and all("requirements.lock" in line for line in installs)


def test_the_lock_has_a_version_that_each_requirement_allows():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    locked = dict(re.findall(r"^([\w.-]+)==(\S+)", (ROOT / "requirements.lock").read_text(), re.MULTILINE))
    for requirement in map(Requirement, chain(project["dependencies"], *project["optional-dependencies"].values())):
        assert requirement.name == project["name"] or locked[requirement.name.lower()] in requirement.specifier
