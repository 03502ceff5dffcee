"""A grid of images, by class and domain."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from skda._data.validation import check_domains
from skda._display.style import get_or_create_axes, shorten_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_images(
    images: ArrayLike,
    y: ArrayLike,
    groups: ArrayLike,
    *,
    image_shape: Sequence[int] | None = None,
    n_per_cell: int = 1,
    ax: Axes | None = None,
) -> Axes:
    """Show real or generated images, with a column per class and rows per domain.

    Parameters
    ----------
    images : array-like of shape (n_images, height, width) or (n_images, height, width, channels)
        Grey or RGB images with one range of values, or flat rows with `image_shape`.
    y : array-like of shape (n_images,)
        Their classes.
    groups : array-like of shape (n_images,) or one name
        Their domains, which are shown in order of appearance.
    image_shape : tuple of int, default=None
        The shape of one image, if they are flat.
    n_per_cell : int, default=1
        How many images to show of each class in each domain. They are the first ones.
    ax : matplotlib Axes, default=None
        Where to draw. By default, in a new figure whose size suits the grid.

    Returns
    -------
    ax : matplotlib Axes
        The grid, which is blank where a domain lacks images of a class.

    Examples
    --------
    >>> from skda.datasets import make_rotated_digits
    >>> data = make_rotated_digits(random_state=0)
    >>> ax = plot_images(data.X, data.y, data.groups, image_shape=data.image_shape)
    """
    pixels = np.asarray(images)
    if image_shape is not None:
        pixels = pixels.reshape(len(pixels), *image_shape)
    if pixels.ndim < 3 or pixels.shape[3:] not in {(), (1,), (3,)}:
        raise ValueError(
            f"images has shape {pixels.shape}. Give image_shape for flat rows, and put the one or "
            "three channels last."
        )
    if n_per_cell < 1:
        raise ValueError(f"n_per_cell must be at least 1; got {n_per_cell}.")
    class_index, classes = pd.factorize(check_domains(y, len(pixels), "y"), sort=True)
    domain_index, domains = pd.factorize(check_domains(groups, len(pixels)))
    rank = pd.Series(class_index).groupby([domain_index, class_index]).cumcount().to_numpy()
    is_shown = rank < n_per_cell

    height, width = pixels.shape[1:3]
    tiles = pixels[is_shown].reshape(is_shown.sum(), height, width, -1).astype(float)
    tiles = (tiles - np.nanmin(tiles)) / (np.nanmax(tiles) - np.nanmin(tiles) or 1)
    n_rows, n_columns = len(domains) * n_per_cell, len(classes)
    grid = np.ones((n_rows, height, n_columns, width, 3))
    grid[(domain_index * n_per_cell + rank)[is_shown], :, class_index[is_shown]] = np.nan_to_num(
        tiles
    )

    ax = get_or_create_axes(ax, (2 + 0.45 * n_columns, 0.8 + 0.45 * n_rows * height / width))
    ax.imshow(
        grid.reshape(n_rows * height, n_columns * width, 3),
        extent=(-0.5, n_columns - 0.5, len(domains) - 0.5, -0.5),
        aspect=n_per_cell * height / width,
        interpolation="nearest",
    )
    ax.set_xticks(np.arange(1, n_columns) - 0.5, minor=True)
    ax.set_yticks(np.arange(1, n_rows) / n_per_cell - 0.5, minor=True)
    ax.grid(which="minor", color="white", linewidth=1)
    ax.hlines(np.arange(1, len(domains)) - 0.5, -0.5, n_columns - 0.5, "white", linewidth=3)
    names = [shorten_label(name, 20) for name in classes]
    rotation = 90 if max(map(len, names)) > 4 else 0
    ax.set_xticks(range(n_columns), names, rotation=rotation, parse_math=False)
    ax.set_yticks(
        range(len(domains)), [shorten_label(name, 20) for name in domains], parse_math=False
    )
    ax.set(xlabel="class", ylabel="domain", frame_on=False)
    ax.tick_params(which="both", length=0)
    return ax
