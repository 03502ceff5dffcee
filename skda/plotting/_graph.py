"""The augmented DAG. Features are in one column, so that no edge ever crosses a node."""

from __future__ import annotations

import math
from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from skda._dag.graph import AugmentedDAG
from skda._dag.graph.support import find_most_shifted
from skda._display.style import BLUE, ORANGE, get_or_create_axes, shorten_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

type Point = tuple[float, float]


@dataclass(frozen=True)
class LayoutOptions:
    """The sizes in a drawing. Lengths are in inches."""

    line_height: float = 0.17
    char_width: float = 0.085
    box_spacing: float = 0.13
    badge_width: float = 0.26
    stability_width: float = 0.34
    max_chars: int = 30
    max_lines: int = 6


OPTIONS = LayoutOptions()
BOX_STYLES: dict[str, dict[str, Any]] = {
    "label": {"facecolor": BLUE, "edgecolor": BLUE},
    "its Markov blanket": {"facecolor": "#D6EAF8", "edgecolor": BLUE},
    "outside the blanket": {"facecolor": "white", "edgecolor": "0.45", "linestyle": "--"},
}


def plot_graph(graph: Any, *, label_name: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw an augmented DAG, with the label's Markov blanket and the changing mechanisms marked.

    The label is on the left, and each feature is below its parents. A supernode is one box.
    In a learned graph each θ shows its stability, and so does each edge below 100%, which is also
    drawn fainter. A changing supernode starts with the members that shift most.

    Parameters
    ----------
    graph : AugmentedDAG, AugmentedDAGClassifier or AugmentedDAGRegressor
        A graph, or a fitted estimator whose `graph_` to draw.
    label_name : str, default=None
        What to call the label. By default, ``graph.label``.
    ax : matplotlib Axes, default=None
        Where to draw. By default, in a new figure whose size suits the graph.

    Returns
    -------
    ax : matplotlib Axes
        The drawing.

    Examples
    --------
    >>> from skda.datasets import make_figure1
    >>> ax = plot_graph(make_figure1().graph)
    """
    from matplotlib.lines import Line2D
    from matplotlib.patches import Patch, Rectangle

    graph = getattr(graph, "graph_", graph)
    if not isinstance(graph, AugmentedDAG):
        raise TypeError(
            f"{type(graph).__name__} has no graph. Pass an AugmentedDAG or a fitted "
            "AugmentedDAGClassifier or AugmentedDAGRegressor; in a Pipeline that is pipeline[-1]."
        )
    layout = Layout(graph, label_name)
    ax = get_or_create_axes(ax, layout.figure_size)
    changing, blanket = set(graph.changing), set(graph.markov_blanket)
    styles = list(BOX_STYLES.values())
    for node, (left, top, right, bottom) in layout.boxes.items():
        style = styles[0 if node == graph.label else 1 if node in blanket else 2]
        ax.add_patch(Rectangle((left, top), right - left, bottom - top, **style))
        font: Any = {"ha": "center", "va": "center", "size": 9, "parse_math": False}
        y, colour = (top + bottom) / 2, "white" if node == graph.label else "black"
        text_right = right - layout.margin
        ax.text((left + text_right) / 2, y, "\n".join(layout.lines[node]), c=colour, **font)
        if node in changing:
            badge = {"boxstyle": "circle,pad=0.15", "facecolor": ORANGE, "linewidth": 0}
            ax.text(text_right + OPTIONS.badge_width / 2, y, "θ", bbox=badge, **font)
            if (value := graph.theta_stability(node)) is not None:
                ax.text(right - 0.04, y, f"{value:.0%}", c=colour, ha="right", va="center", size=7)
    stabilities = {
        (parent, child): graph.edge_stability(parent, child)
        for child in layout.boxes
        for parent in filter(layout.boxes.__contains__, graph.parents(child))
    }
    occupied: list[Point] = []
    for edge, value in stabilities.items():
        _draw_edge(ax, layout.route_edge(*edge), 1 if value is None else value, occupied)

    n_styles = 3 if len(graph.nodes) > len(blanket) + 1 else 2
    handles = [Patch(label=name, **style) for name, style in BOX_STYLES.items()][:n_styles]
    theta = Line2D([], [], c=ORANGE, marker="o", ms=10, ls="", label="θ: changes between domains")
    title = "%: stability over halves of the sources. Unmarked edges have 100%."
    ax.legend(
        handles=[*handles, theta],
        title=title if any(value is not None for value in stabilities.values()) else None,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        ncols=2,
        fontsize=9,
        title_fontsize=8,
    )
    spacing = OPTIONS.box_spacing
    ax.set(xlim=(-spacing, layout.width + spacing), ylim=(layout.height, -spacing))
    ax.set_axis_off()
    return ax


class Layout:
    """The lines of text and the box (left, top, right, bottom) of each node.

    A supernode has one box, under the name of its first member.
    """

    def __init__(self, graph: AugmentedDAG, label_name: str | None) -> None:
        self.label = graph.label
        grouped = set().union(*graph.supernodes)
        singles = [(name,) for name in graph.nodes if name not in grouped]
        heads = {members[0]: members for members in (*singles, *graph.supernodes)}
        self.lines = {
            head: _wrap_members(heads[head], graph.member_shifts(head))
            for head in _sort_depth_first(graph, heads)
        }
        has_stability = any(graph.theta_stability(head) is not None for head in heads)
        self.margin = OPTIONS.badge_width + OPTIONS.stability_width * has_stability
        """The width of the margin on the right of each box."""
        label_lines = _wrap_members((label_name or graph.label,), {})
        label_right = _measure_width([label_lines]) + self.margin
        left = label_right + 1 + 0.04 * len(self.lines)
        right = left + _measure_width(list(self.lines.values())) + self.margin

        self.boxes, top, line_height = {}, 0.0, OPTIONS.line_height
        for node, lines in self.lines.items():
            self.boxes[node] = (left, top, right, top + line_height * len(lines) + 0.1)
            top = self.boxes[node][3] + OPTIONS.box_spacing
        self.height = max(top, 0.5)
        middle = (self.height - OPTIONS.box_spacing) / 2
        self.boxes[graph.label] = (0, middle - line_height, label_right, middle + line_height)
        self.lines[graph.label] = label_lines
        self.width = right + _compute_arc_width(self.height)
        self.figure_size = (max(self.width + 0.4, 4.6), self.height + 0.95)

    def route_edge(self, parent: str, child: str) -> list[Point]:
        """Return the control points of an edge: straight at the label, or an arc on the right."""
        start, end = self.boxes[parent], self.boxes[child]
        y0, y1 = (start[1] + start[3]) / 2, (end[1] + end[3]) / 2
        if parent == self.label:
            return [(start[2], y0), (end[0], y1)]
        if child == self.label:  # from above, clear of the edges that leave it
            centre = (end[0] + end[2]) / 2
            return [(start[0], y0), (centre, min(y0, end[1] - 0.3)), (centre, end[1])]
        x, x_control = start[2], start[2] + 4 / 3 * _compute_arc_width(y1 - y0)
        return [(x, y0 + 0.07), (x_control, y0 + 0.07), (x_control, y1 - 0.05), (x, y1 - 0.05)]


def _sort_depth_first(graph: AugmentedDAG, heads: Container[str]) -> list[str]:
    """Order the features with the label's parents first, and each close below its own parents."""
    order: dict[str, None] = {}

    def visit_node(name: str) -> None:
        if name in heads and name not in order:
            for parent in graph.parents(name):
                visit_node(parent)
            order[name] = None

    for name in (graph.label, *graph.children(graph.label), *graph.nodes):
        visit_node(name)
    return [name for name in order if name != graph.label]


def _wrap_members(members: tuple[str, ...], shifts: Mapping[str, float]) -> list[str]:
    """Return a line per most shifted member, then other members' names, then the omitted count."""
    shifted, width = find_most_shifted(shifts), OPTIONS.max_chars
    header = [f"{shorten_label(name, width)} shifts {sd:.2f} sd" for name, sd in shifted.items()]
    others = [shorten_label(name, width) for name in shifts or members if name not in shifted]
    lines: list[str] = []
    for i, name in enumerate(others):
        if lines and len(lines[-1]) + len(name) + 2 <= width:
            lines[-1] += f", {name}"
        elif len(header) + len(lines) < OPTIONS.max_lines:
            lines.append(name)
        else:
            return [*header, *lines, f"and {len(others) - i} more"]
    return header + lines


def _measure_width(texts: list[list[str]]) -> float:
    n_chars = max((len(line) for lines in texts for line in lines), default=0)
    return 0.29 + OPTIONS.char_width * n_chars


def _compute_arc_width(span: float) -> float:
    return 0.6 * np.sqrt(span)


def _draw_edge(ax: Axes, points: list[Point], stability: float, occupied: list[Point]) -> None:
    """Draw an edge. Label a `stability` below 1 away from `occupied`, and append the position."""
    from matplotlib.bezier import BezierSegment
    from matplotlib.patches import FancyArrowPatch
    from matplotlib.path import Path

    n_steps = len(points) - 1
    codes = [Path.MOVETO] + n_steps * [(Path.LINETO, Path.CURVE3, Path.CURVE4)[n_steps - 1]]
    style: Any = {"arrowstyle": "-|>", "mutation_scale": 11, "linewidth": 0.9}
    ax.add_patch(
        FancyArrowPatch(path=Path(points, codes), color=f"{0.8 - 0.55 * stability}", **style)
    )
    if stability < 1:
        positions = BezierSegment(np.array(points))([0.5, 0.62, 0.38, 0.74, 0.26])
        clearance = [min([0.3, *(math.dist(p, other) for other in occupied)]) for p in positions]
        occupied.append(tuple(positions[np.argmax(clearance)]))
        box = {"facecolor": "white", "linewidth": 0, "pad": 0.6}
        ax.text(*occupied[-1], f"{stability:.0%}", ha="center", va="center", size=7, bbox=box)
