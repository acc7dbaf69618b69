"""Downloads into a cache that other programs have partly filled, from a hub on loopback."""

import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

from tests.helpers import checkpoints
from trainables.errors import Unavailable
from trainables.views.backbone import Backbone

NAME = "someone/model"
COMMIT = "c" * 40
WEIGHTS = ["config.json", "model.safetensors"]
TOKENIZER = ["tokenizer.json", "tokenizer_config.json"]


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def do_HEAD(self):
        published = self.server.published
        if "/tree/" in self.path:
            paths = filter(lambda path: path.is_file(), published.rglob("*"))
            files = [{"path": str(path.relative_to(published)), "size": path.stat().st_size} for path in paths]
            body = json.dumps([{"type": "file", "oid": "0", **file} for file in files]).encode()
        elif "/resolve/" in self.path:
            body = (published / self.path.split("/", 5)[5]).read_bytes()
        else:
            body = json.dumps({"id": NAME, "sha": COMMIT}).encode()
        self.send_response(200)
        headers = {"Content-Length": len(body), "ETag": hashlib.sha256(body).hexdigest(), "X-Repo-Commit": COMMIT}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        return body

    def log_message(self, *_):
        pass


@pytest.fixture
def published(tmp_path, monkeypatch):
    """The folder that the hub serves. The machine is offline until a test says otherwise."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.published = tmp_path / "published"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        address = f"http://127.0.0.1:{server.server_port}"
        for name in ("HUGGINGFACE_CO_URL_TEMPLATE", "ENDPOINT"):  # the client made the first from the second
            monkeypatch.setattr(constants, name, getattr(constants, name).replace(constants.ENDPOINT, address))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        yield server.published
        server.shutdown()


def cache(published, files):
    home = published.parent / "hub/models--someone--model"
    (folder := home / "snapshots" / COMMIT).mkdir(parents=True)
    (home / "refs").mkdir()
    (home / "refs/main").write_text(COMMIT)
    for file in files:
        shutil.copy(published / file, folder)


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "family, files",
    [("bert", WEIGHTS), ("bert", [*WEIGHTS, "tokenizer.json"]), ("bert", TOKENIZER), ("swin", WEIGHTS), ("swin", [])],
)
def test_part_of_a_model_is_refused_offline_and_completed_online(published, monkeypatch, family, files):
    checkpoints.save(family, published)
    cache(published, files)
    with pytest.raises(Unavailable, match="on this machine, and cannot be downloaded"):
        Backbone(name=NAME).fetched(print)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    said = []
    backbone = Backbone(name=NAME).fetched(said.append)
    assert contents(backbone.folder()) == contents(published)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert Backbone(name=NAME).fetched(said.append) == backbone and len(said) == 1


def test_the_pooling_is_fetched_too_and_features_made_without_it_are_kept_apart(published, monkeypatch):
    checkpoints.save("bert", published)
    checkpoints.add_modules(published, Pooling={"pooling_mode": "cls"})
    cache(published, WEIGHTS + TOKENIZER)
    offline = Backbone(name=NAME).fetched(print)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    online = Backbone(name=NAME).fetched(print)
    assert online.key() != offline.key() and online.pooling.modes == ("cls",)
    assert offline.fetched(print) == offline

    (online.folder() / "modules.json").unlink()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(Unavailable, match=r"lacks modules\.json"):
        Backbone(name=NAME).fetched(print)
