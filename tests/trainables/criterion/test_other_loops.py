"""Logits that the user has computed, dicts of inputs, and the examples in docs/own-loop.md."""

import re
from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.utils.data import TensorDataset

from tests.helpers import ROOT
from trainables import InputError, PeacockLoss

LABELS = torch.arange(8) % 3
COUNTS = [1, 1, 1]


def example(heading):
    page = (ROOT / "docs/own-loop.md").read_text()
    return re.search(rf"## {heading}\n\n```python\n(.*?)```", page, re.DOTALL)[1]


class Keywords(nn.Module):
    def __init__(self, network, wrap):
        super().__init__()
        self.network, self.wrap = network, wrap

    def forward(self, rows, scale, labels=None):
        assert labels is None
        return self.wrap(logits=self.network(rows) * scale)


class WholeDict(Keywords):
    def forward(self, batch):
        return super().forward(**batch)


@pytest.mark.parametrize("weighter", ["attention", "dwa"])
def test_from_logits_is_the_same_loss_with_the_same_state(weighter):
    torch.manual_seed(0)
    components = ["adafocal", "dual", "maxent", "cpc", "acls"]
    usual, direct = (PeacockLoss(COUNTS, components, weighter=weighter) for _ in range(2))
    for _ in range(3):
        logits = torch.randn(8, 3, requires_grad=True)
        losses = usual(nn.Identity(), logits, LABELS), direct.from_logits(SimpleNamespace(logits=logits), LABELS)
        assert losses[0] == losses[1]
        assert torch.equal(*(torch.autograd.grad(loss, logits)[0] for loss in losses))
        assert usual.end_epoch(logits, LABELS) == direct.end_epoch(logits.detach().numpy(), LABELS.numpy())


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda z: PeacockLoss(COUNTS).from_logits(z, LABELS), r"rankmixup runs the model.*'maxent', 'cpc'\]"),
        (lambda z: PeacockLoss(COUNTS, ["cpc", "acls"], weighter="mgda").from_logits(z, LABELS), "weighter mgda"),
        (lambda z: PeacockLoss(COUNTS, []).from_logits(z[:, :2], LABELS), "one raw logit for each class"),
        (lambda z: PeacockLoss(COUNTS, [])(lambda rows: (rows, rows), z, LABELS), "returned a tuple"),
    ],
)
def test_misuse_is_explained(call, message):
    with pytest.raises(InputError, match=message):
        call(torch.zeros(8, 3))


@pytest.mark.parametrize("mode, weighter", [("fast", "gradnorm"), ("full", "attention")])
@pytest.mark.parametrize("kind, wrap", [(Keywords, dict), (WholeDict, SimpleNamespace)])
@pytest.mark.parametrize("are_tokens", [False, True])
def test_a_dict_gives_the_loss_of_its_tensor(are_tokens, kind, wrap, mode, weighter):
    torch.manual_seed(0)
    network = nn.Sequential(nn.EmbeddingBag(20, 5) if are_tokens else nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 3))
    rows = torch.randint(20, (8, 4)) if are_tokens else torch.randn(8, 4)
    plain, of_dict = (PeacockLoss(COUNTS, weighter=weighter, options={"rankmixup": {"mode": mode}}) for _ in range(2))
    batch = {"rows": rows, "scale": torch.ones(1), "labels": LABELS}
    assert of_dict(kind(network, wrap), batch, LABELS) == plain(network, rows, LABELS)


@pytest.mark.slow
def test_the_hugging_face_example(tmp_path):
    from transformers import BertConfig, BertForSequenceClassification, TrainingArguments

    torch.manual_seed(0)
    labels = torch.arange(192) % 3
    tokens = torch.randint(3, (192, 4)) + 3 * labels[:, None] + 1
    rows = [{"input_ids": t, "attention_mask": t > 0, "labels": y} for t, y in zip(tokens, labels, strict=True)]
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = BertForSequenceClassification(BertConfig(vocab_size=10, num_labels=3, **sizes))
    quiet = {"report_to": "none", "save_strategy": "no", "disable_tqdm": True, "use_cpu": True}
    arguments = TrainingArguments(tmp_path, learning_rate=0.01, gradient_accumulation_steps=2, **quiet)
    names = {"model": model, "arguments": arguments, "train": rows[:144], "calib": rows[144:], "counts": COUNTS}
    exec(example("Hugging Face"), names)

    assert (names["trainer"].predict(rows[144:]).predictions.argmax(1) == labels[144:].numpy()).mean() > 0.9
    assert (names["criterion"].state_dict()["_base.gammas"] != 1).any()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:::lightning")
def test_the_lightning_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    labels = torch.arange(900) % 3
    x = torch.randn(900, 3) + 3 * torch.eye(3)[labels]
    model = nn.Sequential(nn.Linear(3, 32), nn.ReLU(), nn.Linear(32, 3))
    train, calib = TensorDataset(x[:600], labels[:600]), TensorDataset(x[600:], labels[600:])
    exec(example("Lightning"), names := {"model": model, "train": train, "calib": calib, "counts": COUNTS})

    assert (model(x[600:]).argmax(1) == labels[600:]).float().mean() > 0.9
    (checkpoint,) = tmp_path.rglob("*.ckpt")
    gammas = torch.load(checkpoint)["state_dict"]["criterion._base.gammas"]
    assert torch.equal(gammas, names["classifier"].criterion.state_dict()["_base.gammas"]) and (gammas != 1).any()
