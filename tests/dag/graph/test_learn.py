import numpy as np
import pandas as pd
import pytest

from skda import AugmentedDAG, learn_augmented_dag
from skda._dag.graph import make_supernode_graph
from skda.datasets._figure1 import make_figure1


def make_noise(n_features, n_rows=900, n_domains=3):
    rng = np.random.default_rng(0)
    y, groups = rng.integers(2, size=n_rows), np.arange(n_rows) % n_domains
    return rng.normal(size=(n_rows, n_features)), y, groups


def make_names(indices):
    return tuple(f"x{i}" for i in indices)


def test_figure_1_blanket_and_changes():
    scores, changes = [], []
    for seed in range(100, 110):
        data = make_figure1(9, 300, random_state=seed)
        graph = learn_augmented_dag(data.X, data.y, data.groups)
        actual, true = set(graph.markov_blanket), set(data.graph.markov_blanket)
        scores.append(2 * len(actual & true) / (len(actual) + len(true)))
        changes += [(v in graph.changing) == (v in data.graph.changing) for v in {"y"} | true]
    assert np.mean(scores) > 0.9
    assert np.mean(changes) > 0.85


@pytest.mark.parametrize(("test", "n_rows"), [("features", 900), ("kci", 300)])
def test_child_spouse_and_grandchild(test, n_rows):
    X, y, groups = make_noise(4, n_rows)
    X[:, 0] += 3 * y + 1.5 * X[:, 1] + groups
    X[:, 2] += X[:, 0] / 2
    graph = learn_augmented_dag(X, y, groups, test=test, alpha=0.01)
    assert graph == AugmentedDAG([("y", "x0"), ("x1", "x0")], changing=["x0"])


def test_mixed_columns_and_a_feature_named_y():
    X, y, groups = make_noise(6)
    frame = pd.DataFrame(
        {
            "y": np.where(X[:, 0] > 1, np.nan, X[:, 1] + y + groups),
            "colour": np.array(["red", "green", "blue"])[np.digitize(X[:, 2] + y, [0, 1])],
            "flag": X[:, 3] + y > 0,
            "town": pd.Categorical(np.digitize(X[:, 4], [-1, 0, 1])),
            "missing": np.where(X[:, 5] > y, np.nan, 1.0),
            "constant": 1,
            "site": np.array(["north", "east", "south"])[groups],
        }
    )
    graph = learn_augmented_dag(frame, np.array(["no", "yes"])[y], domain_column="site", alpha=0.01)
    assert graph.label == "y_"
    assert graph.markov_blanket == ("colour", "flag", "missing", "y")
    assert graph.changing == ("y",)


@pytest.mark.parametrize("jitter", [0, 0.01])
def test_duplicate_features_are_all_kept(jitter):
    X, y, groups = make_noise(6)
    X[:, 0] += y
    X[:, 1:4] = X[:, [0]] + jitter * X[:, 1:4]
    assert learn_augmented_dag(X, y, groups).markov_blanket == make_names(range(4))


def test_a_copy_of_the_label_removes_no_other_neighbour():
    X, y, groups = make_noise(3)
    X[:, 0], X[:, 1] = y, X[:, 1] + y
    assert learn_augmented_dag(X, y, groups).markov_blanket == ("x0", "x1")


def test_exclusive_or():
    X, _, groups = make_noise(10)
    graph = learn_augmented_dag(X, X[:, 3] * X[:, 7] > 0, groups)
    assert graph.markov_blanket == graph.parents("y") == ("x3", "x7")


@pytest.mark.parametrize("n_features", [12, 90])
def test_the_order_of_the_columns_changes_nothing(n_features):
    X, y, groups = make_noise(n_features, 800, 5)
    rng = np.random.default_rng(1)
    X += X @ (rng.random((n_features, n_features)) < 2 / n_features)
    X += y[:, None] * rng.random(n_features) + 0.3 * rng.normal(size=(5, n_features))[groups]
    frame = pd.DataFrame(X).add_prefix("x")
    frame = frame.assign(copy=frame["x0"], sign=np.where(X[:, 1] > 0, "up", "down"), constant=1)
    graph = learn_augmented_dag(frame, y, groups)
    shuffled = frame[rng.permutation(frame.columns)]
    assert learn_augmented_dag(shuffled, y, groups).to_json() == graph.to_json()

    order = rng.permutation(n_features)
    edges = set(learn_augmented_dag(X, y, groups).edges)
    name = dict(zip(make_names(range(n_features)), make_names(order), strict=True)) | {"y": "y"}
    assert {
        (name[a], name[b]) for a, b in learn_augmented_dag(X[:, order], y, groups).edges
    } == edges


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_frames_with_two_domain_columns(library):
    X, y, groups = make_noise(2, n_domains=4)
    X[:, 0] += y + (groups == 3)
    columns = {"x0": X[:, 0], "x1": X[:, 1], "site": groups // 2, "year": groups % 2}
    module = pytest.importorskip(library)
    frame = module.table(columns) if library == "pyarrow" else module.DataFrame(columns)
    graph = learn_augmented_dag(frame, y, domain_column=["site", "year"])
    assert graph.to_json() == learn_augmented_dag(X, y, groups).to_json()
    assert graph.changing == ("x0",)


def test_densely_linked_children_keep_their_strongest_edges():
    X, y, _ = make_noise(11, 3000)
    graph = learn_augmented_dag(X[:, :10] + X[:, [10]] + (-1) ** np.arange(10) * y[:, None], y, 0)
    assert graph.children("y") == make_names(range(10))
    assert graph.supernodes == graph.changing == ()
    degrees = [len({*graph.parents(v), *graph.children(v)} - {"y"}) for v in make_names(range(10))]
    assert min(degrees) > 0
    assert max(degrees) == 4


def test_jointly_changing_children_merge_and_members_are_ranked_by_shift():
    X, y, groups = make_noise(3, 3000, 20)
    offset = np.random.default_rng(1).normal(size=20)[groups]
    X[:, 0] += y + 0.5 * offset
    X[:, 1] += y + 0.5 * X[:, 0] - 2 * offset
    X[:, 2] += y
    graph = learn_augmented_dag(X, y, groups)
    assert graph.supernodes == (("x0", "x1"),)
    assert list(graph.member_shifts("x0")) == ["x1", "x0"]
    assert graph.member_shifts("x2") == {}


def test_wide_table_keeps_changes_of_mean_and_variance_and_spouses():
    X, y, groups = make_noise(1500)
    X[:, 3] += 2 * y + X[:, 1400]
    X[:, 700] *= 1 + y
    assert learn_augmented_dag(X, y, groups, alpha=0.01).markov_blanket == ("x3", "x700", "x1400")


def test_noise_alone_gives_an_empty_graph():
    assert learn_augmented_dag(*make_noise(200)) == AugmentedDAG([])


@pytest.mark.parametrize("n_domains", [1, 3, 300, 10_000, 20_000])
def test_large_tables_with_any_number_of_domains(n_domains):
    X, y, groups = make_noise(3, 20_000, n_domains)
    X[:, 0] += y
    assert learn_augmented_dag(X, y, groups, alpha=0.01).markov_blanket == ("x0",)


def test_a_rare_class_is_kept_by_subsampling():
    X, _, groups = make_noise(3, 100_000)
    y = np.arange(len(X)) < 200
    X[:, 0] += 0.6 * y
    assert learn_augmented_dag(X, y, groups).markov_blanket == ("x0",)


def test_domains_of_one_class_each():
    X, _, groups = make_noise(3, n_domains=10)
    X[:, 0] += groups % 2
    assert learn_augmented_dag(X, groups % 2, groups) == make_supernode_graph(["x0"], "y")


@pytest.mark.parametrize("n_rows", [2, 3, 7, 20])
def test_tiny_tables(n_rows):
    X, _, groups = make_noise(3, n_rows, 2)
    graph = learn_augmented_dag(X, np.arange(n_rows) > 0, groups, required=[("y", "x0")])
    assert ("y", "x0") in graph.edges


@pytest.mark.parametrize("n_relevant", [5, 10, 40])
def test_constraints_hold(n_relevant):
    X, y, groups = make_noise(42)
    X[:, :n_relevant] += X[:, [40]] + (-1) ** np.arange(n_relevant) * y[:, None]
    required = [("x0", "y"), ("x41", "x1"), ("x1", "x2")]
    forbidden = [("y", "x3"), ("y", "x4"), ("x4", "y")]
    graph = learn_augmented_dag(X, y, groups, required=required, forbidden=forbidden)
    assert set(required) <= set(graph.edges)
    assert not set(forbidden) & set(graph.edges)
    assert {*make_names(range(n_relevant))} - {"x4"} <= set(graph.markov_blanket)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": None}, "Pass groups or domain_column"),
        ({"y": np.zeros(2001)}, "one class"),
        ({"test": "kci"}, "at most 2,000 rows.*test='features'"),
        ({"test": "exact"}, "'test' parameter"),
        ({"alpha": 0}, "'alpha' parameter"),
        ({"required": [("age", "y")]}, r"\['age'\], which X does not have"),
        ({"required": [("x0", "y"), ("y", "x0")]}, "cycle"),
        ({"required": [("x0", "y")], "forbidden": [("x0", "y")]}, "both required and forbidden"),
        ({"X": pd.DataFrame(np.eye(2001, 2), columns=["a", "a"])}, "named 'a'"),
    ],
)
def test_bad_input(options, message):
    X, y, groups = make_noise(2, 2001)
    with pytest.raises(ValueError, match=message):
        learn_augmented_dag(**{"X": X, "y": y, "groups": groups} | options)


def test_a_flipped_slope_is_a_change():
    X, y, groups = make_noise(2, n_domains=2)
    X[:, 0] += 2 * y + (2 * groups - 1) * X[:, 1]
    graph = learn_augmented_dag(X, y, groups, alpha=0.01)
    assert graph.mechanisms == ((("x0",), ("x1",), True),)
