import json
import pickle
from pathlib import Path

import networkx
import pytest

from skda._dag.graph import AugmentedDAG, choose_label_name, make_supernode_graph

EDGES = [("age", "y"), ("y", "a"), ("drug", "b"), ("y", "größe"), ("b", "größe"), ("a", "late")]
GRAPH = AugmentedDAG(EDGES, changing=["b", "y"], supernodes=[{"a", "b"}])
FORMAT_2 = Path(__file__).parents[2] / "stored" / "graph_2.json"
VERSION_1 = """{"version": 1, "label": "y", "changing": ["a", "y"], "supernodes": [["a", "b"]],
"edges": [["age", "y"], ["drug", "a"], ["y", "a"], ["a", "größe"], ["y", "größe"], ["a", "late"]]}
"""


def test_members_of_a_supernode_share_edges_and_change():
    assert GRAPH.parents("a") == GRAPH.parents("b") == ("drug", "y")
    assert GRAPH.children("a") == GRAPH.children("b") == ("größe", "late")
    assert GRAPH.changing == ("a", "b", "y")
    assert GRAPH.markov_blanket == ("a", "age", "b", "drug", "größe")
    assert GRAPH.mechanisms == ((("a", "b"), ("drug",), True), (("größe",), ("a", "b"), False))


def test_networkx_export_agrees_on_order_and_blanket():
    exported = GRAPH.to_networkx()
    assert set(exported.edges) == set(GRAPH.edges)
    assert all(GRAPH.nodes.index(a) < GRAPH.nodes.index(b) for a, b in exported.edges)
    assert set(networkx.moral_graph(exported)["y"]) == set(GRAPH.markov_blanket)
    assert exported.nodes["b"] == {"changing": True, "in_blanket": True, "supernode": 0}
    assert exported.nodes["late"] == {"changing": False, "in_blanket": False, "supernode": -1}


def test_equality_is_that_of_the_model():
    same = AugmentedDAG(GRAPH.edges[::-1], changing=["y", "a"], supernodes=[["b", "a"], ["age"]])
    assert same == GRAPH
    assert hash(same) == hash(GRAPH)
    assert AugmentedDAG(EDGES, changing=["b"], supernodes=[{"a", "b"}]) != GRAPH
    with pytest.raises(AttributeError):
        GRAPH.changing = ()


@pytest.mark.parametrize("graph", [GRAPH, AugmentedDAG([]), make_supernode_graph("pq", "y_")])
def test_round_trips(graph, tmp_path):
    graph.save(tmp_path / "graph.json")
    assert AugmentedDAG.load(tmp_path / "graph.json") == graph
    assert pickle.loads(pickle.dumps(graph)) == graph
    assert eval(repr(graph)) == graph


def test_opens_a_version_1_file(tmp_path):
    (tmp_path / "graph.json").write_text(VERSION_1, encoding="utf-8")
    assert AugmentedDAG.load(tmp_path / "graph.json") == GRAPH


def test_a_stored_graph_of_format_2_keeps_its_stability():
    graph = AugmentedDAG.load(FORMAT_2)
    assert str(graph).splitlines() == [
        "dose",
        "y <- dose (100%), θ (50%)",
        "{größe, weight} <- y (97%), θ (88%)",
        "    shifts most: weight (0.61 sd), größe (0.12 sd)",
        "pulse <- dose (43%), y (100%)",
    ]
    assert graph.edge_stability("y", "weight") == 0.97
    assert graph.edge_stability("pulse", "y") is graph.theta_stability("dose") is None
    assert graph.to_json() + "\n" == FORMAT_2.read_text(encoding="utf-8")
    assert str(pickle.loads(pickle.dumps(graph))) == str(graph)


def test_equality_ignores_stability():
    graph = AugmentedDAG.load(FORMAT_2)
    plain = eval(repr(graph))
    assert plain == graph
    assert plain.edge_stability("dose", "y") is None
    assert json.loads(plain.to_json())["version"] == 1


@pytest.mark.parametrize(
    ("text", "message"), [('{"version": 3, "edges": []}', "Upgrade"), ("[]", "not a graph")]
)
def test_rejects_other_json(text, message):
    with pytest.raises(ValueError, match=message):
        AugmentedDAG.from_json(text)


def test_wide_supernode_stays_small():
    names = tuple(f"x{i}" for i in range(2000))
    graph = make_supernode_graph(names[::-1], "y")
    assert graph.mechanisms == ((names, (), True),)
    assert str(graph) == "y <- θ\n{x0, x1, x2, x3, x4, x5, and 1994 more} <- y, θ"


@pytest.mark.parametrize(
    ("edges", "options", "message"),
    [
        ([("a", "b"), ("b", "y"), ("y", "a")], {}, "cycle a -> b -> y -> a"),
        ([("a", "a")], {}, "cycle a -> a"),
        ([("a", "y"), ("y", "b")], {"supernodes": [["a", "b"]]}, r"cycle \{a, b\} -> y"),
        ([], {"supernodes": [["a", "y"]]}, "label 'y' cannot be in a supernode"),
        ([], {"supernodes": [["a", "b"], ["b", "c"]]}, "'b' is in two supernodes"),
        (("ab", "y"), {}, "must be a pair"),
        ([(0, "y")], {}, "'x0', 'x1'"),
        ([], {"changing": "age"}, r"Write \['age'\]"),
    ],
)
def test_bad_graphs(edges, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        AugmentedDAG(edges, **options)


def test_unknown_node():
    with pytest.raises(ValueError, match="no node 'z'"):
        GRAPH.parents("z")


def test_label_name_avoids_the_features():
    assert choose_label_name(["x"]) == "y"
    assert choose_label_name(["x", "y", "y_"]) == "y__"
