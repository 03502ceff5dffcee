import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression

from skda import AugmentedDAG, AugmentedDAGClassifier
from skda._dag.cgan.divergences import compute_energy_score, compute_marginal_score
from skda._dag.cgan.neighbours import Neighbours
from skda._dag.cgan.networks import Generators, compute_class_scales, find_generated_nodes
from skda._dag.cgan.options import OPTIONS
from skda._data.columns import Columns
from skda._data.sources import Sources
from skda._data.targets import ClassificationTarget
from skda._nn.layers import draw_normal

GRAPH = AugmentedDAG([("y", "x0"), ("y", "x1")], changing=["y", "x0"])


def make_cgan(graph=GRAPH, **network_params):
    return AugmentedDAGClassifier(
        graph=graph,
        mechanism="cgan",
        estimator=LogisticRegression(),
        adaptation="full",
        device="cpu",
        network_params={"width": 16, "steps": 200, "batch_size": 64} | network_params,
        random_state=0,
    )


def make_domain(shift, size=300, prior=0.5, seed=0):
    """Both x0 and x1 follow the label, but only x0 moves. x2 is noise."""
    rng = np.random.default_rng(seed)
    y = (rng.random(size) < prior).astype(int)
    return np.outer(y, [4, 1, 0]) + rng.normal([shift, 0, 0], size=(size, 3)), y


@pytest.fixture(scope="module")
def sources():
    domains = [
        make_domain(-1.5, 300, 0.3, 1),
        make_domain(0, 300, 0.7, 2),
        make_domain(1.5, 300, 0.5, 3),
    ]
    return *map(np.concatenate, zip(*domains, strict=True)), np.repeat([0, 1, 2], 300)


@pytest.fixture(scope="module")
def fitted(sources):
    """θ needs this many steps to reach a target beyond every source."""
    return make_cgan(steps=400).fit(*sources)


@pytest.fixture(scope="module")
def adapted(fitted):
    return fitted.adapt(make_domain(3, prior=0.3)[0])


def test_a_simulated_shift_is_recovered(sources, adapted):
    X, y = make_domain(3, prior=0.3, seed=9)
    assert LogisticRegression().fit(*sources[:2]).score(X, y) < 0.6
    assert adapted.score(X, y) > 0.9
    assert_allclose(adapted.class_prior_, [0.7, 0.3], atol=0.08)


def test_samples_are_like_the_target(adapted):
    X, y = adapted.sample(2000, random_state=0)
    assert_allclose(
        [X[y == 0].mean(axis=0), X[y == 1].mean(axis=0)], [[3, 0, 0], [7, 1, 0]], atol=0.5
    )
    assert_allclose(X[y == 0].std(axis=0), 1, atol=0.35)
    assert_array_equal(adapted.sample(2000, random_state=0)[0], X)


def test_the_posterior_narrows_as_the_batch_grows(fitted, adapted):
    assert adapted.theta_std_.keys() == {"y", "x0"}
    few, subset = (fitted.adapt(make_domain(1, size)[0]) for size in (1, 20))
    widths = [model.theta_std_["x0"].min() for model in (few, subset, adapted)]
    assert widths[0] > 1.5 * widths[1] > 1.5**2 * widths[2]


def test_a_known_source_gets_its_own_theta(fitted):
    X, y = fitted.adapt(make_domain(-1.5, 10)[0], groups=0).sample(1000, random_state=0)
    assert X[y == 0, 0].mean() == pytest.approx(-1.5, abs=0.4)


@pytest.mark.parametrize(
    "option", [{"joint": True}, {"divergence": "discriminator", "steps": 500}], ids=str
)
def test_options_recover_the_shift_too(sources, option):
    model = make_cgan(**option).fit(*sources)
    before = [weights.clone() for weights in model._model_.method.generators.parameters()]
    adapted = model.adapt(make_domain(3)[0])
    # Pooling has 0.62. Adversarial training is chaotic, so rounding moves its score by over 0.1.
    assert adapted.score(*make_domain(3, seed=9)) > (0.85 if "joint" in option else 0.72)
    assert all(map(torch.equal, before, model._model_.method.generators.parameters(), strict=True))
    frozen = all(
        map(torch.equal, before, adapted._inferred_.theta.generators.parameters(), strict=True)
    )
    assert frozen != ("joint" in option)


def test_a_label_with_parents_and_no_children():
    X = np.random.default_rng(0).normal(size=(400, 2))
    model = make_cgan(AugmentedDAG([("x0", "y")]), steps=60).fit(X, X[:, 0] > 0, np.arange(400) % 2)
    X_new, y_new = model.adapt(X + 1).sample(500, random_state=0)
    assert np.mean(y_new == (X_new[:, 0] > 0)) > 0.9
    assert y_new.mean() > 0.7


def test_samples_are_in_the_original_units(sources):
    X, y, groups = sources
    frame = pd.DataFrame(
        {"big": 1e6 + X[:, 0], "colour": np.where(y, "red", "blue"), "flag": 5 * y, "same": 7}
    )
    model = make_cgan("supernode", steps=100).fit(frame, np.array(["ill", "well"])[y], groups)
    with pytest.raises(ValueError, match=r"adapt\(X\).sample"):
        model.sample()
    generated, labels = model.adapt(frame[groups == 2]).sample(200, random_state=0)
    assert_array_equal(generated.columns, frame.columns)
    assert np.mean((generated.colour == "red") == (labels == "well")) > 0.9
    assert_allclose(np.unique(generated.flag), [0, 5], atol=1e-6)
    assert_allclose(generated.same, 7)
    assert generated.big.median() == pytest.approx(1e6 + 3.5, abs=2)


def test_networks_need_the_cgan_mechanism(sources):
    assert not hasattr(AugmentedDAGClassifier(), "sample")
    with pytest.raises(ValueError, match="mechanism='cgan'"):
        AugmentedDAGClassifier(network_params={"steps": 5}).fit(*sources)


def test_composition_follows_the_graph():
    edges = [("y", "a"), ("a", "b"), ("b", "c"), ("y", "c"), ("s", "c"), ("c", "after")]
    graph = AugmentedDAG(edges, changing=["c"], supernodes=[["c", "d"]])
    assert [node.members for node in find_generated_nodes(graph)] == [["a"], ["b"], ["c", "d"]]

    rng, names = np.random.default_rng(0), ("a", "b", "c", "d", "s", "after")
    columns, codes = Columns(names, np.arange(6), np.zeros(6, bool)), np.arange(8) % 2
    generators = Generators(
        graph,
        Sources(
            np.zeros((8, len(columns.names))),
            codes,
            codes,
            np.ones(8),
            ClassificationTarget(np.arange(2)),
            columns,
        ),
        4,
        rng,
    )
    for weights in generators.parameters():
        weights.data = draw_normal(rng, *weights.shape)
    rows = torch.nn.functional.pad(draw_normal(rng, 8, 5), (0, 1))
    y, noise = torch.tensor(codes), draw_normal(rng, *generators.get_noise_shape(8))
    theta, other = draw_normal(rng, 2, 2, generators.theta_size)

    expected = rows.clone()
    for node, members in enumerate([[0], [1], [2, 3]]):
        expected[:, members] = generators(expected, y, theta, y, noise)[node, :, : len(members)]
    assert torch.allclose(generators.generate_rows(rows, y, theta, y, noise), expected)
    moved = (generators.generate_rows(rows, y, other, y, noise) != expected).any(dim=0)
    assert_array_equal(moved, [False, False, True, True, False, False])


def test_the_energy_score_is_minimal_at_the_true_distribution():
    real, first, second = draw_normal(np.random.default_rng(0), 3, 1, 20_000, 1)
    scores = [
        compute_energy_score(real, shift + scale * first, shift + scale * second).item()
        for shift, scale in [(0, 1), (0.3, 1), (0, 0.6), (0, 1.5)]
    ]
    assert scores[0] == pytest.approx(2 / np.sqrt(np.pi), abs=0.02)
    assert scores[0] < min(scores[1:])


def test_the_marginal_score_matches_a_loop():
    rng = np.random.default_rng(0)
    real, fake, w = (
        draw_normal(rng, 5, 3),
        draw_normal(rng, 4, 3),
        draw_normal(rng, 4).softmax(dim=0),
    )

    def distance(a, b):
        return torch.log1p((a - b).square().sum() / (3 * OPTIONS.bandwidth))

    across = sum(w[j] * distance(a, fake[j]) for a in real for j in range(4)) / 5
    pairs = [(i, j) for i in range(4) for j in range(4) if i != j]
    within = sum(w[i] * w[j] * distance(fake[i], fake[j]) for i, j in pairs)
    expected = 2 * across - within / sum(w[i] * w[j] for i, j in pairs)
    assert compute_marginal_score(real, fake, w).item() == pytest.approx(expected.item(), rel=1e-4)


def test_a_class_offset_is_proportional_to_its_std():
    y = np.arange(2000) % 2
    X = np.random.default_rng(0).normal(size=(2000, 2)) * np.c_[y, 1 + 0 * y]
    scales = compute_class_scales(X, Sources.from_arrays(X, y, 0 * y))
    assert_allclose(scales**2, [[0.2 / 1.2, 1], [2.2 / 1.2, 1]], atol=0.06)


def test_neighbours_give_each_cluster_one_label():
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    X = np.c_[6 * y + rng.normal(size=200), 100 * rng.normal(size=200)]
    proba, scale = np.eye(2)[y ^ (rng.random(200) < 0.2)], np.array([1, 0.01])
    assert np.mean(Neighbours.fit(X, proba, scale).predict_proba(X).argmax(axis=1) == y) > 0.97
    assert Neighbours.fit(X[:20], proba[:20], scale) is None
