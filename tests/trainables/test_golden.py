"""Reference values from the methods' published code. `--golden FILE` checks another file of the format."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from trainables import AdaTS, Batch, PeacockLoss, TemperatureScaling, Weighter, evaluate
from trainables.calibrators.dirichlet import Dirichlet
from trainables.criterion import composition
from trainables.criterion.packed import PackedLoss, can_pack
from trainables.data.splitting import long_tail_counts
from trainables.losses.base import Loss, Mixes
from trainables.losses.cpc import binary_exclusion

pytestmark = pytest.mark.filterwarnings("ignore:.*MaxEnt multiplier is negative")
AUTHORS = {"maxent": {"symmetric": False}}


def pytest_generate_tests(metafunc):
    golden = json.loads(
        (metafunc.config.getoption("golden", None) or Path(__file__).parents[1] / "golden.json").read_text()
    )
    entries = golden.get("entries", []) + golden.get("spec_only", [])
    cases = [pytest.param(entry, golden["inputs"].get(entry["input"], {}), id=entry["id"]) for entry in entries]
    metafunc.parametrize("entry, data", cases)


def test_golden(entry, data):
    results = OPS[entry["op"]](data, dict(entry["params"]))
    for name, expected in entry["expected"].items():
        actual = torch.as_tensor(results[name], dtype=torch.float64).detach()
        torch.testing.assert_close(actual, real(expected), atol=entry["atol"], rtol=entry["rtol"])


def real(values):
    return torch.tensor(values, dtype=torch.float64)


def rows(data):
    return real(data["logits"]).requires_grad_(), torch.tensor(data["labels"])


def prior_of(params, classes):
    prior = params.pop("prior", "uniform")
    return real([1 / classes] * classes if prior == "uniform" else prior)


def with_gradient(value, logits):
    return {"value": value, "grad": torch.autograd.grad(value, logits)[0]}


def criterion_value(data, prior, components, options, gammas=None, edges=None, weights=None):
    """Through PeacockLoss, with a model that returns the entry's logits."""
    logits, labels = rows(data)
    if gammas:
        options = options | {"adafocal": {"bins": len(gammas)}}
    criterion = PeacockLoss(prior, components, weighter="equal", options=options)
    state = criterion.state_dict()
    if gammas:
        state |= {"_base.gammas": real(gammas), "_base.edges": real(edges)}
    if weights:
        state["_weighter.uniform"] = real(weights)
    criterion.load_state_dict(state)
    alone = with_gradient(criterion(lambda _: logits, torch.zeros(len(labels), 1), labels), logits)
    recipe = composition.compose(components, "equal", options)
    if can_pack(recipe, prior.tolist()):
        torch.testing.assert_close(in_a_pack(recipe, prior, criterion, logits, labels), alone, rtol=1e-12, atol=1e-12)
    return alone


def in_a_pack(recipe, prior, criterion, logits, labels):
    """As the second recipe of the second run, with the state of `criterion`."""
    other = composition.compose(["cpc", *{"rankmixup"} & set(recipe.components)], "equal", recipe.options)
    pack = PackedLoss([other, recipe], prior.tolist(), seeds=[5, 0])
    for own in (own for own in pack._all if own.numbers[-1] == 1):
        for name in set(dict(own.module.named_buffers())) & {"gammas", "edges", "uniform"}:
            getattr(own.module, name).copy_(
                getattr(criterion._weighter if name == "uniform" else criterion._base, name)
            )
    values = pack(lambda _: logits.expand(2, 2, -1, -1), [torch.zeros(len(labels), 1)] * 2, labels.expand(2, -1))
    return with_gradient(values[1, 1], logits)


def complete(*components, **routes):
    """A whole loss. `routes` sends an entry's parameter to `component.option`."""

    def run(data, params):
        options = {}
        for name, (route, default) in routes.items():
            component, option = route.split(".")
            options.setdefault(component, {})[option] = params.pop(name, default)
        return criterion_value(data, prior_of(params, len(data["logits"][0])), components, options, **params)

    return run


def compose(data, params):
    components = [name for name in params.pop("components") if name != "adats"]
    options = {
        **AUTHORS,
        "rankmixup": {"mixed_labels": False},
        "dual": {"inverse_dual_sign": params.pop("inverse_dual_sign", 1)},
        "focal": {"gamma": params.pop("gamma", 1)},
    }
    if "adafocal" not in components:
        params.pop("gammas", None)
    return criterion_value(data, prior_of(params, len(data["logits"][0])), components, options, **params)


def term(name):
    def run(data, params):
        logits, labels = rows(data)
        multipliers = params.pop("multipliers", None)
        params |= AUTHORS.get(name, {})
        loss = Loss.named(name)(prior_of(params, logits.shape[1]), **params)
        if multipliers:
            loss.multipliers.copy_(real(multipliers))
        packed = loss(Batch(logits.expand(2, 3, -1, -1), labels.expand(2, 3, -1)))
        return with_gradient(packed[1, 2], logits)

    return run


def bec(data, params):
    logits, labels = rows(data)
    return with_gradient(binary_exclusion(Batch(logits.expand(2, -1, -1), labels.expand(2, -1)))[1], logits)


def ranking(**options):
    def run(data, params):
        logits, labels = rows(data)
        mixed = real(data["mixed_logits"]).requires_grad_()
        partners = torch.tensor(data["partner_labels"]).view(-1, len(labels))
        mixes = Mixes(mixed.view(-1, *logits.shape), logits, labels, partners, tuple(data["betas"]))
        value = Loss.named("rankmixup")(None, **options, **params)(Batch(logits, labels, mixes))
        grad, grad_mixed = torch.autograd.grad(value, [logits, mixed])
        return {"value": value, "grad": grad, "grad_mixed": grad_mixed}

    return run


def multipliers(data, params):
    loss = Loss.named("maxent")(prior_of(params, params["K"]), form=params.get("form", "mean"), **AUTHORS["maxent"])
    return {"multipliers": loss.multipliers[params["classes"]]}


def adafocal_update(data, params):
    logits, labels = rows(data)
    gammas = params.pop("gammas")
    scales = params.pop("logit_scale_per_epoch")
    loss = Loss.named("adafocal")(None, bins=len(gammas), rate=params.pop("lam", 1), **params)
    loss.gammas.copy_(real(gammas))
    history = [list(loss.end_epoch(logits.detach() * scale, labels).values()) for scale in scales]
    return {"gammas_after_each_epoch": history, "final_edges": loss.edges}


def metrics(data, params):
    scores = evaluate(*rows(data), bins=params.pop("B", 15), **params)
    return scores | {"cece": scores["sce"]}


def temperature(data, params):
    calibrator = TemperatureScaling(grid="nll")
    calibrator.fit(*rows(data))
    return {"T": calibrator.temperature}


def adats(data, params):
    logits, labels = rows(data)
    features = real(data["features"])
    noise = real([data["eps1"], data["eps2"]])
    calibrator = AdaTS(
        logits.shape[1],
        features.shape[1],
        widths=[len(layer["bias"]) for layer in data["encoder"]],
        temperature_widths=[len(layer["bias"]) for layer in data["temperature"][:-1]],
        latent=noise.shape[2],
    ).double()
    for name in ("encoder", "mean_head", "scale_head", "decoder", "temperature"):
        layers = [m for m in getattr(calibrator, name).modules() if isinstance(m, torch.nn.Linear)]
        for layer, values in zip(layers, data[name], strict=True):
            layer.load_state_dict({key: real(value) for key, value in values.items()})
    for name in ("prior_mean", "prior_scale"):
        getattr(calibrator, name).load_state_dict({"weight": real(data[name])})
    mean, scale = calibrator.encode(features)
    temperatures = calibrator.temperature_at(mean + scale * noise[1])[:, 0]
    return with_gradient(calibrator.loss(logits, labels, features, noise), logits) | {"temperatures": temperatures}


def dirichlet(data, params):
    logits, labels = rows(data)
    calibrator = Dirichlet(logits.shape[1])
    calibrator.load_state_dict({"weight": real(params["W"]), "bias": real(params["b"])})
    return with_gradient(calibrator.objective(logits, labels, params["lam"], params["mu"]), logits)


def weighter(name):
    def run(data, params):
        losses = real(data["losses"])
        maps = [params.pop(key) for key in ("query_weight", "key_weight") if key in params]
        balance = Weighter.named(name)(losses.shape[1], **params)
        if maps:
            balance.maps[:2, :, :-1] = real(maps)
        if balance.packs:  # as the last of two, side by side
            for key, buffer in list(balance.named_buffers()):
                setattr(balance, key, torch.stack([buffer, buffer]))
            return {"weights": torch.stack([balance(torch.stack([-values, values]), None)[1] for values in losses])}
        weights = []
        for values, grads in zip(losses, real(data["grads"]), strict=True):
            gradients = SimpleNamespace(head_norms=lambda g=grads: g.norm(dim=1), feature_gram=lambda g=grads: g @ g.T)
            weights.append(balance(values, gradients))
            balance.end_epoch()
        return {"weights": torch.stack(weights)}

    return run


OPS = {
    "adafocal": complete("adafocal"),
    "dual": complete("dual", gamma=("focal.gamma", 5)),
    "focal": complete("focal", gamma=("focal.gamma", 3)),
    "flsd": complete("flsd", gamma=("flsd.gamma", 3)),
    "label_smoothing": complete("ls", alpha=("ls.alpha", 0.1)),
    "brier": complete("brier"),
    "fl_mdca": complete("focal", "mdca", gamma=("focal.gamma", 1), beta=("mdca.scale", 1)),
    "dca": complete("dca", beta=("dca.scale", 1)),
    "mmce": complete("mmce", beta=("mmce.scale", 4)),
    "compose": compose,
    **{f"{name}_term": term(name) for name in ("maxent", "cpc", "acls", "mdca")},
    "bec_term": bec,
    "mrl_term": ranking(),
    "mndcg_term": ranking(ranking="mndcg", mode="full"),
    "maxent_multipliers": multipliers,
    "adafocal_update": adafocal_update,
    "metrics": metrics,
    "temperature_scaling": temperature,
    "adats_loss": adats,
    "dirichlet_objective": dirichlet,
    "long_tail_counts": lambda data, p: {"counts": long_tail_counts(p["K"], p["n_max"], p["IF"])},
    **{name: weighter(name) for name in ("attention", "dwa", "cov", "gradnorm", "mgda")},
}
