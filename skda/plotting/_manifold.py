"""The sources and a new domain on one class's manifold."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skda._display.style import BLUE, RED, get_or_create_axes, shorten_label
from skda._utils.typing import FloatArray

if TYPE_CHECKING:
    from matplotlib.axes import Axes

DIRECTIONS = np.array([(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, 1), (1, -1), (-1, -1)])


def plot_manifold(model: Any, *, label: Any = None, ax: Axes | None = None) -> Axes:
    """Plot the domains on the first two components of one class's manifold.

    Parameters
    ----------
    model : ManifoldReconstructionClassifier
        Fitted on two or more sources. A copy from `adapt` also shows its new domain.
    label : object, default=None
        The class, each of which has a manifold of its own. By default, ``model.classes_[0]``.
    ax : matplotlib Axes, default=None
        Where to draw. By default, in a new figure.

    Returns
    -------
    ax : matplotlib Axes
        The plot, with a point per source that has the class.
    """
    check_is_fitted(model)
    if not hasattr(model, "source_coordinates_"):
        raise TypeError(
            f"{type(model).__name__} has no manifold. Pass a ManifoldReconstructionClassifier; "
            "in a Pipeline that is pipeline[-1]."
        )
    classes = model.classes_.tolist()
    label = classes[0] if label is None else label
    if label not in classes:
        raise ValueError(f"label={label!r} is not a class. Choose one of {classes}.")
    coordinates = model.source_coordinates_[:, classes.index(label)]
    if len(coordinates) < 2:
        raise ValueError("One source defines no manifold. Fit on two or more.")
    has_class = ~np.isnan(coordinates).any(axis=1)
    sources = points = _take_two_components(coordinates[has_class])

    side = 4.5 + 0.08 * min(len(sources), 60)
    ax = get_or_create_axes(ax, (1.25 * side, side))
    ax.scatter(sources[:, 0], sources[:, 1], color=BLUE, label="sources")
    if hasattr(model, "coordinates_"):
        target = _take_two_components(model.coordinates_[[classes.index(label)]])
        ax.scatter(target[:, 0], target[:, 1], color=RED, marker="*", s=220, label="new domain")
        points = np.vstack([sources, target])
    names = [shorten_label(name, 20) for name in model.domains_[has_class]]
    style: Any = {"ha": "center", "va": "center", "size": 9, "parse_math": False}
    offsets = _compute_label_offsets(points, names, 45 * side)
    for name, point, offset in zip(names, sources, offsets, strict=True):
        ax.annotate(name, tuple(point), tuple(offset), textcoords="offset points", **style)
    ax.margins(0.2)
    ax.set(xlabel="first component", ylabel="second component")
    ax.set_title(f"class {shorten_label(label)}", parse_math=False)
    ax.legend()
    return ax


def _take_two_components(coordinates: FloatArray) -> FloatArray:
    """Return the first two columns. Two sources span one, and the other is then zero."""
    return np.pad(coordinates, [(0, 0), (0, 2)])[:, :2]


def _compute_label_offsets(points: FloatArray, names: list[str], side: float) -> list[FloatArray]:
    """Greedily offset each name from its point, in the direction with the most clearance.

    `side` is about the length that the points will span on the page, in the unit of the result.
    """
    centres = side * points / (np.ptp(points, axis=0) + 1e-12)
    occupied, half_sizes = list(centres), [np.array([3.0, 3.0])] * len(centres)
    for centre, name in zip(centres, names, strict=False):
        half_size = np.array([2.9 * len(name), 5])
        positions = centre + DIRECTIONS * (half_size + 5)
        distances = np.abs(positions[:, None] - occupied) - half_size - half_sizes
        occupied.append(positions[distances.max(axis=2).min(axis=1).argmax()])
        half_sizes.append(half_size)
    return list(occupied[len(centres) :] - centres[: len(names)])
