from itertools import combinations
from pathlib import Path

import pytest
from matplotlib import pyplot
from matplotlib.patches import FancyArrowPatch, Rectangle
from matplotlib.text import Text

from skda import AugmentedDAG, AugmentedDAGClassifier
from skda._dag.graph import make_supernode_graph
from skda.datasets import make_figure1
from skda.plotting import plot_graph
from skda.plotting._graph import Layout

DENSE_GRAPH = AugmentedDAG(
    [("y", f"x{i}") for i in range(14)] + [("x0", "x13"), ("x5", "x2"), ("$^$ " * 20, "y")],
    changing=["x2"],
)
LEARNED_GRAPH = AugmentedDAG.load(Path(__file__).parents[1] / "stored" / "graph_2.json")


def draw_graph(graph, **options):
    ax = plot_graph(graph, **options)
    ax.figure.draw_without_rendering()
    pyplot.close(ax.figure)
    boxes = [patch for patch in ax.patches if isinstance(patch, Rectangle)]
    names = [text for text in ax.texts if not text.get_text().endswith(("θ", "%"))]
    return ax, dict(zip(names, boxes, strict=True))


def test_the_blanket_and_the_changes_are_marked():
    graph = make_figure1(1, 10).graph
    ax, boxes = draw_graph(graph)
    dashed = {text.get_text() for text, box in boxes.items() if box.get_linestyle() == "--"}
    badges = [text.get_position() for text in ax.texts if text.get_text() == "θ"]
    marked = {
        text.get_text()
        for text, box in boxes.items()
        if any(box.get_bbox().contains(*badge) for badge in badges)
    }
    assert dashed == {"x5", "x6"}
    assert marked == set(graph.changing)
    assert sum(isinstance(patch, FancyArrowPatch) for patch in ax.patches) == len(graph.edges)


def test_stability_and_shifts_are_shown():
    ax, boxes = draw_graph(LEARNED_GRAPH)
    position = {text.get_text(): text.get_position() for text in ax.texts}
    box = {text.get_text(): box.get_bbox() for text, box in boxes.items()}
    assert {text for text in position if text.endswith("%")} == {"43%", "97%", "88%", "50%"}
    assert box["y"].contains(*position["50%"])
    assert box["weight shifts 0.61 sd\ngröße shifts 0.12 sd"].contains(*position["88%"])
    assert box["y"].x1 < position["97%"][0] < box["pulse"].x0 < box["pulse"].x1 < position["43%"][0]
    assert not any(a.overlaps(b) for a, b in combinations(map(Text.get_window_extent, ax.texts), 2))


def test_each_edge_leads_from_its_parent_to_its_child():
    layout = Layout(DENSE_GRAPH, None)
    for edge in DENSE_GRAPH.edges:
        start, *_, end = layout.route_edge(*edge)
        for node, (x, y) in zip(edge, (start, end), strict=True):
            left, top, right, bottom = layout.boxes[node]
            assert left <= x <= right
            assert top <= y <= bottom


@pytest.mark.parametrize(
    "graph",
    [
        DENSE_GRAPH,
        LEARNED_GRAPH,
        make_supernode_graph([f"x{i}" for i in range(800)], "y"),
        AugmentedDAG([]),
    ],
)
def test_names_fit_in_boxes_that_do_not_overlap(graph):
    _, boxes = draw_graph(graph, label_name="outcome in $^$")
    extents = [box.get_window_extent() for box in boxes.values()]
    for text, extent in zip(boxes, extents, strict=True):
        assert all(extent.contains(*corner) for corner in text.get_window_extent().corners())
    assert not any(a.overlaps(b) for a, b in combinations(extents, 2))


def test_a_fitted_estimator_is_accepted_as_its_graph(make_shifted_domains):
    model = AugmentedDAGClassifier(graph="supernode", adaptation="full")
    with pytest.raises(TypeError, match="has no graph"):
        plot_graph(model)
    ax = plot_graph(model.fit(*make_shifted_domains()))
    assert "x0, x1, x2, x3" in [text.get_text() for text in ax.texts]
