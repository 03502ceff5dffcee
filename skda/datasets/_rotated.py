"""Domains made by rotating images."""

import math
from collections.abc import Sequence
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage
from sklearn.datasets import load_digits
from sklearn.utils import Bunch, check_random_state

from skda._utils.params import Interval, validate_params
from skda._utils.typing import FloatArray, IntArray, Seed

MAX_CLASS_RATIO = 4
"""The largest ratio of class sizes in a domain: two classes have priors of 0.2 to 0.8."""


@validate_params(
    {
        "images": ["array-like"],
        "labels": ["array-like"],
        "classes": ["array-like", None],
        "target": [Interval(Integral, 0, None, closed="left")],
        "n_angles": [Interval(Integral, 2, None, closed="left")],
        "n_sources": [Interval(Integral, 1, None, closed="left")],
        "min_gap": [Interval(Real, 0, 180, closed="both")],
        "n_per_domain": [Interval(Integral, 1, None, closed="left")],
        "random_state": ["random_state"],
    },
    prefer_skip_nested_validation=True,
)
def make_rotated_domains(
    images: ArrayLike,
    labels: ArrayLike,
    *,
    classes: ArrayLike | None = None,
    target: int = 0,
    n_angles: int = 20,
    n_sources: int = 10,
    min_gap: float = 36.0,
    n_per_domain: int = 350,
    random_state: Seed = None,
) -> Bunch:
    """Make the rotation task of Stojanov et al. (2019, §4.2) from any labelled images.

    Each domain is one angle, with its own class prior. Two classes have priors between 0.2
    and 0.8; with more, no class outnumbers another by more than four to one.

    No image of the target appears in a source. The sources share images with each other, at
    their different angles, only once the images of a class have all been used. If there are too
    few to fill the target and one source without a repeat, it raises a ValueError.

    Parameters
    ----------
    images : array-like of shape (n_images, height, width[, n_channels])
        Upright images. Pixels rotated in from outside the image are zero.
    labels : array-like of shape (n_images,)
        Their classes.
    classes : array-like, default=None
        The classes to keep, such as ``(4, 9)``. By default, all.
    target : int, default=0
        Which of the angles is the target, from 0 to ``n_angles - 1``.
    n_angles : int, default=20
        The number of evenly spaced angles around the circle.
    n_sources : int, default=10
        The number of source angles, drawn at random.
    min_gap : float, default=36.0
        The minimum angle between the target and any source, in degrees.
    n_per_domain : int, default=350
        The number of rows in each domain.
    random_state : int, RandomState instance or None, default=None
        Seeds the choice of angles, class priors and images.

    Returns
    -------
    data : Bunch
        X : ndarray of shape (n_samples, n_pixels)
            The flattened images of the sources, then of the target.
        y : ndarray of shape (n_samples,)
            Their labels.
        groups : ndarray of shape (n_samples,)
            Each row's domain, from 0 to ``n_angles - 1``.
        angles : ndarray of shape (n_angles,)
            The anticlockwise angle of each domain, in degrees.
        target_domain : int
            The target's value in `groups`.
        image_shape : tuple
            The shape of one image.
        image_index : ndarray of shape (n_samples,)
            Each row's position in `images`.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skda.datasets import make_rotated_domains
    >>> digits = load_digits()
    >>> data = make_rotated_domains(digits.images, digits.target, classes=(4, 9), n_per_domain=50)
    >>> data.X.shape, data.X[data.groups == data.target_domain].shape
    ((550, 64), (50, 64))
    """
    images, labels = np.asarray(images), np.asarray(labels)
    if images.ndim not in {3, 4} or labels.shape != images.shape[:1]:
        raise ValueError(
            f"images has shape {images.shape} and labels {labels.shape}. Pass images of shape "
            "(n_images, height, width[, n_channels]), and one label for each."
        )
    rng = check_random_state(random_state)
    domains = np.append(_sample_source_angles(target, n_angles, n_sources, min_gap, rng), target)
    selected = np.unique(labels if classes is None else classes)
    per_class = _sample_class_counts(len(domains), len(selected), n_per_domain, rng).T
    index, groups = [], []
    for label, counts in zip(selected.tolist(), per_class, strict=True):
        candidates = rng.permutation(np.flatnonzero(labels == label))
        if len(candidates) < (n_required := counts[-1] + counts[:-1].max()):
            raise ValueError(
                f"Class {label!r} has {len(candidates)} images, and the target and one source need "
                f"{n_required}. Lower n_per_domain, pass more images, or change `classes`."
            )
        index += [np.resize(candidates[counts[-1] :], counts[:-1].sum()), candidates[: counts[-1]]]
        groups.append(np.repeat(domains, counts))
    rows, domain = np.concatenate(index), np.concatenate(groups)
    order = np.lexsort([rng.random(len(rows)), domain, domain == target])
    rows, domain = rows[order], domain[order]
    angles = np.arange(n_angles) * 360 / n_angles
    return Bunch(
        X=_rotate_images(images[rows], angles[domain]),
        y=labels[rows],
        groups=domain,
        angles=angles,
        target_domain=target,
        image_shape=images.shape[1:],
        image_index=rows,
    )


@validate_params(
    {"angles": ["array-like"], "classes": ["array-like", None], "random_state": ["random_state"]},
    prefer_skip_nested_validation=True,
)
def make_rotated_digits(
    angles: Sequence[float] = (0, 15, 30, 45, 60, 75),
    *,
    classes: ArrayLike | None = None,
    random_state: Seed = None,
) -> Bunch:
    """Split scikit-learn's 1,797 digits into domains, and rotate each domain by its own angle.

    Nothing is downloaded. Every image is used once, and each domain has the same class priors,
    so any domain can be held out.

    Parameters
    ----------
    angles : sequence of float, default=(0, 15, 30, 45, 60, 75)
        The anticlockwise angle of each domain, in degrees.
    classes : array-like, default=None
        The digits to keep. By default, all ten.
    random_state : int, RandomState instance or None, default=None
        Seeds the split.

    Returns
    -------
    data : Bunch
        X : ndarray of shape (n_samples, 64)
            The flattened images, with values from 0 to 16.
        y : ndarray of shape (n_samples,)
            The digits.
        groups : ndarray of shape (n_samples,)
            Each row's domain, as an index into `angles`.
        angles : ndarray of shape (n_domains,)
            The angle of each domain.
        image_shape : tuple
            The shape of one image, (8, 8).

    Examples
    --------
    >>> from skda.datasets import make_rotated_digits
    >>> data = make_rotated_digits(random_state=0)
    >>> data.X.shape, data.angles[data.groups[-1]].item()
    ((1797, 64), 75.0)
    """
    digits = load_digits()
    degrees = np.array(angles, dtype=float)
    if degrees.ndim != 1 or not degrees.size or not np.isfinite(degrees).all():
        raise ValueError(f"angles must list one number per domain. Got {angles!r}.")
    selected = digits.target_names if classes is None else np.unique(classes)
    if not selected.size or not np.isin(selected, digits.target_names).all():
        raise ValueError(f"classes must list digits from 0 to 9. Got {classes!r}.")
    rng = check_random_state(random_state)
    rows = np.concatenate([rng.permutation(np.flatnonzero(digits.target == c)) for c in selected])
    domain = np.arange(len(rows)) % len(degrees)
    order = np.lexsort([rng.random(len(rows)), domain])
    rows, domain = rows[order], domain[order]
    return Bunch(
        X=_rotate_images(digits.images[rows], degrees[domain]),
        y=digits.target[rows],
        groups=domain,
        angles=degrees,
        image_shape=digits.images.shape[1:],
    )


def _sample_source_angles(
    target: int, n_angles: int, n_sources: int, min_gap: float, rng: np.random.RandomState
) -> IntArray:
    if target >= n_angles:
        raise ValueError(f"target={target} must be an angle's index, from 0 to {n_angles - 1}.")
    min_steps = max(1, math.ceil(min_gap * n_angles / 360))
    allowed = (target + np.arange(min_steps, n_angles - min_steps + 1)) % n_angles
    if len(allowed) < n_sources:
        raise ValueError(
            f"Only {len(allowed)} of the {n_angles} angles are {min_gap}° or more from the "
            "target. Lower n_sources or min_gap."
        )
    return rng.choice(allowed, n_sources, replace=False)


def _sample_class_counts(
    n_domains: int, n_classes: int, n_rows: int, rng: np.random.RandomState
) -> IntArray:
    """Draw each domain's rows per class, of shape (n_domains, n_classes)."""
    if not 2 <= n_classes <= n_rows:
        raise ValueError(
            f"The task needs between 2 and n_per_domain={n_rows} classes; got {n_classes}."
        )
    weights = rng.uniform(1, MAX_CLASS_RATIO, (n_domains, n_classes))
    if n_classes == 2:  # so that the prior itself is uniform, as in the paper
        weights[:, 1] = 1 + MAX_CLASS_RATIO - weights[:, 0]
    bounds = np.cumsum(weights, axis=1) / weights.sum(axis=1, keepdims=True)
    return 1 + np.diff(np.rint(bounds * (n_rows - n_classes)).astype(int), prepend=0)


def _rotate_images(images: np.ndarray, angles: FloatArray) -> FloatArray:
    """Rotate each image by its angle, with bilinear interpolation, and flatten it."""
    rotated = images.astype(float)
    for angle in np.unique(angles):
        rotated[angles == angle] = ndimage.rotate(
            rotated[angles == angle], angle, (1, 2), reshape=False, order=1, mode="grid-constant"
        )
    return rotated.reshape(len(images), -1)
