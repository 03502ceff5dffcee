"""What the plots share: colours, a default figure, and users' names as labels."""

from __future__ import annotations

from typing import TYPE_CHECKING

from skda._display.markup import collapse_whitespace

if TYPE_CHECKING:
    from matplotlib.axes import Axes

COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#56B4E9", "#CC79A7", "#000000")
"""Okabe and Ito's palette for colour-blind readers, without its yellow."""
BLUE, ORANGE, _, RED = COLOURS[:4]


def get_or_create_axes(ax: Axes | None, size: tuple[float, float]) -> Axes:
    """Return `ax`, or else the axes of a new figure of that size in inches."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(figsize=size, layout="constrained")[1]


def shorten_label(name: object, width: int = 48) -> str:
    """Return a name on one short line. Draw it with ``parse_math=False``, so that $ stays $."""
    text = collapse_whitespace(str(name))
    return text if len(text) <= width else f"{text[: width // 2]}…{text[-width // 2 :]}"
