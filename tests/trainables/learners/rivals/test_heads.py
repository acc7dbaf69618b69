"""The linear and kernel heads, against scikit-learn's solutions of the same problems."""

import pytest
import torch
from sklearn.kernel_approximation import Nystroem
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, Ridge
from torch.nn.functional import cross_entropy

from search_spaces.presets import read_preset
from search_spaces.settings import Settings
from tests.trainables.learners.rivals.test_table_learners import AWKWARD, noise, out_of_fold
from tests.trainables.learners.tables import encoded, info_of, plain
from trainables import InputError, Network, OneStepLearner, Weighter, register
from trainables.learners.one_step import load_model
from trainables.learners.rivals import kernel, linear
from trainables.learners.rivals.heads import descend
from trainables.learners.rivals.ridge import Link, centred_targets
from trainables.parts import registry
from trainables.parts.part import Part
from trainables.support.seeding import seeded
from trainables.support.tensor_files import from_bytes, to_bytes

HEADS = {"linear": ("linear", {}), "kernel": ("kernel", {}), "landmarks": ("kernel", {"rows": 20})}
each = pytest.mark.parametrize("head", HEADS)


def fit(head, table, **options):
    name, own = HEADS[head]
    with seeded(0):
        return OneStepLearner.named(name)(**own | options).fit_folds(table.rows, table.labels, table.folds, table.info)


def features(rows, labels):
    """As a backbone gives them."""
    return plain(rows, labels, 2)._replace(info=info_of(rows, labels, int(labels.max()) + 1, encoded="texts"))


def rings(count=300):
    rows = noise(count, 2)
    return features(rows, (rows.norm(dim=1) > 1.18).long())


def in_onnx(model, rows):
    """Exported at another batch size."""
    import onnxruntime

    batch = [{0: torch.export.Dim("batch")}]
    program = torch.onnx.export(model.eval(), (rows[:3],), input_names=["rows"], dynamic_shapes=batch, verbose=False)
    onnxruntime.disable_telemetry_events()
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString())
    return torch.from_numpy(session.run(None, {"rows": rows.numpy()})[0])


@pytest.mark.parametrize("penalty", [0.01, 1.0])
@pytest.mark.parametrize("width", [5, 200])
def test_logistic_regression_is_scikit_learns(penalty, width, monkeypatch):
    monkeypatch.setattr(linear, "_TOLERANCE", 1e-8)
    rows = noise(300, width) * torch.logspace(0, -2, width) + 3
    labels = (rows[:, :3] + 0.5 * noise(303, 3)[3:].flip(0)).argmax(1)
    with seeded(0):
        problem = linear.Regression(rows, labels, torch.zeros(3))
    weight, bias = problem.layer(problem.solve(torch.arange(200), penalty, problem.zeros()))
    scaled = (rows - rows.mean(0)) / rows.var(0, correction=0).sum().sqrt()
    scaled = torch.cat([scaled, torch.ones(300, 1)], 1).double()
    theirs = LogisticRegression(C=1 / penalty, fit_intercept=False, tol=1e-9, max_iter=5000)
    expected = theirs.fit(scaled[:200], labels[:200]).predict_proba(scaled)
    assert (rows @ weight.T + bias).softmax(1).numpy() == pytest.approx(expected, abs=0.01)


def test_the_exact_kernel_head_is_scikit_learns_in_each_fold():
    table = rings(90)
    targets = centred_targets(table.labels, torch.tensor([0.5, 0.5]))
    weights, scores = kernel._exact(table.rows, targets, table.folds, width=2, penalty=0.1)
    theirs = KernelRidge(alpha=0.1, kernel="rbf", gamma=1 / 8)
    assert weights[-1].numpy() == pytest.approx(theirs.fit(table.rows.double(), targets).dual_coef_, abs=2e-3)
    for rest, held in table.folds:
        expected = theirs.fit(table.rows[rest].double(), targets[rest]).predict(table.rows[held].double())
        assert scores[held].numpy() == pytest.approx(expected, abs=1e-4)


def test_the_approximate_kernel_head_is_scikit_learns_in_each_fold(monkeypatch):
    monkeypatch.setattr(kernel, "_JITTER", 0)
    monkeypatch.setattr(kernel, "_CHUNK_ROWS", 16)
    rows = noise(90, 6)
    table = features(rows, (rows.norm(dim=1) > 2.3).long())
    targets = centred_targets(table.labels, torch.tensor([0.5, 0.5]))
    weights, scores = kernel._nystrom(rows, rows[:15], targets, table.folds, width=2, penalty=0.1)
    mapped = Nystroem(gamma=1 / 8, n_components=15).fit(rows[:15].double()).transform(rows.double())
    theirs = Ridge(alpha=0.1, fit_intercept=False)
    whole = kernel.gaussian(rows, rows[:15], 2) @ weights[-1]
    assert whole.numpy() == pytest.approx(theirs.fit(mapped, targets).predict(mapped), abs=1e-4)
    for rest, held in table.folds:
        expected = theirs.fit(mapped[rest], targets[rest]).predict(mapped[held])
        assert scores[held].numpy() == pytest.approx(expected, abs=1e-4)


def test_the_kernel_head_learns_what_no_line_can():
    table = rings()
    nll = {head: cross_entropy(out_of_fold(table, fit(head, table)[1]), table.labels) for head in HEADS}
    assert nll["kernel"] < 0.2 and nll["landmarks"] < 0.3 and nll["linear"] > 0.65


def test_the_kernel_head_keeps_a_bounded_number_of_rows(monkeypatch):
    assert [len(fit("kernel", rings(count), rows=60)[0].landmarks) for count in (60, 61, 300)] == [60, 30, 30]
    monkeypatch.setattr(kernel, "_MOST_STORED_VALUES", 100)
    assert fit("kernel", rings(60))[0].landmarks.numel() <= 100


@each
@pytest.mark.parametrize("case", AWKWARD)
def test_on_awkward_noise_it_is_out_of_fold_about_as_good_as_guessing(head, case):
    table = plain(*AWKWARD[case])
    model, by_fold = fit(head, table)
    assert model(table.new).isfinite().all()
    guessing = torch.special.entr(table.labels.bincount() / len(table.labels)).sum()
    assert 0.5 * guessing < cross_entropy(out_of_fold(table, by_fold), table.labels) < 1.15 * guessing + 0.15


@each
def test_the_units_of_a_users_features_do_not_matter(head):
    rows = noise(120, 3)
    labels = (rows.sum(1) > noise(121, 3)[1:, 0].flip(0)).long()
    other = rows * torch.tensor([1e4, 1, 1e-4]) + torch.tensor([1e5, -3, 0])
    first, second = (fit(head, plain(own, labels, 2))[0](own).softmax(1) for own in (rows, other))
    torch.testing.assert_close(first, second, atol=0.01, rtol=0)


@pytest.mark.slow
@pytest.mark.parametrize("head", ["linear", "kernel"])
def test_stored_and_in_onnx_it_gives_the_same_on_gaps_and_unseen_categories(head):
    table = encoded()
    model, _ = fit(head, table)
    loaded = OneStepLearner.named(head)().load(from_bytes(to_bytes(model.state_dict())), table.info)
    expected = model(table.new).softmax(1)
    torch.testing.assert_close(torch.cat([loaded(row[None]) for row in table.new]).softmax(1), expected)
    torch.testing.assert_close(in_onnx(loaded, table.new).softmax(1), expected)


def test_only_the_linear_head_enters_unasked_on_a_table_without_texts():
    table = encoded().info
    views = table, table.model_copy(update={"encoded": "texts"}), rings().info, plain(*AWKWARD["one column"]).info
    assert all(map(OneStepLearner.named("linear").suits, views))
    assert list(map(kernel.Kernel.suits, views)) == [False, True, True, True]


@pytest.mark.parametrize(("lowest", "found"), [(1, 1), (1 / 8, 1 / 8), (5, 4), (1e9, 16), (0, 1 / 16)])
def test_descending_finds_the_nearest_step_within_its_limit_and_tries_none_twice(lowest, found):
    tried = []

    def nll(value):
        tried.append(value)
        return abs(torch.tensor(value / (lowest or 1e-9)).log().item())

    assert descend(nll, 1, factor=2, steps=4) == found
    assert len(tried) == len(set(tried))


def test_the_link_keeps_the_order_and_is_tame_far_from_the_scores_it_saw():
    labels = torch.arange(300) % 3
    shares = torch.full((3,), 1 / 3)
    scores = 0.5 * centred_targets(labels, shares) + 0.2 * noise(300, 3)
    link = Link.fit(scores, labels, shares)
    assert torch.equal(link(scores).argsort(), scores.argsort())
    blunt, fitted, sharp = (cross_entropy(factor * link(scores), labels) for factor in (0.9, 1, 1.1))
    assert blunt > fitted < sharp
    assert link(100 * scores).abs().max() < 20 * link(scores).abs().max()


def test_the_weighter_linear_keeps_its_name_and_its_options():
    settings = Settings.checked(read_preset("digits") | {"preset": "digits", "options": {"linear": {"lr": 0.5}}})
    assert Weighter.named("linear")(3, **settings.options["linear"]).options.lr == 0.5
    assert settings.learner_part("linear") == Part.of(OneStepLearner.named("linear"), {})


def test_a_plugins_network_may_have_a_built_in_learners_name_and_its_learner_may_not(monkeypatch, tmp_path):
    registry.Method.registered()
    monkeypatch.setattr(registry, "_METHODS", dict(registry._METHODS))
    info = rings().info

    @register
    class Mine(Network):
        name = "kernel"

        def build(self, data):
            return torch.nn.Linear(2, 2)

    state = Mine().build(info).state_dict()
    assert torch.equal(load_model(Part.of(Mine, {}), state, info, tmp_path).weight, state["weight"])
    assert OneStepLearner.named("kernel") is kernel.Kernel
    with pytest.raises(InputError, match="'words' is taken"):
        register(type("Other", (OneStepLearner,), {"name": "words"}))
