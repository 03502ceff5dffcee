from itertools import combinations

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from skda import ManifoldReconstructionClassifier
from skda.baselines import PoolSVM
from skda.plotting import plot_manifold


def fit_model(X, y, groups):
    return ManifoldReconstructionClassifier(adaptation="full", random_state=0).fit(X, y, groups)


def test_sources_with_the_class_and_the_new_domain_are_at_their_coordinates(make_shifted_domains):
    X, y, groups = make_shifted_domains(n_domains=5)
    kept = (groups < 4) & ((groups != 0) | (y == 0))
    model = fit_model(X[kept], y[kept], groups[kept]).adapt(X[groups == 4])
    ax = plot_manifold(model, label=1, ax=Figure().subplots())
    sources, new = (points.get_offsets() for points in ax.collections)
    assert_allclose(sources, model.source_coordinates_[1:, 1, :2])
    assert_allclose(new, model.coordinates_[1:, :2])
    assert [text.get_text() for text in ax.texts] == ["1", "2", "3"]


def test_the_names_of_thirty_domains_do_not_overlap(make_shifted_domains):
    X, y, groups = make_shifted_domains(n_domains=30, n_rows=20)
    ax = plot_manifold(fit_model(X, y, [f"$^${group}" for group in groups]))
    ax.figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in ax.texts]
    pyplot.close(ax.figure)
    assert len(boxes) == 30
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))


def test_two_sources_lie_on_a_line_and_one_is_rejected(make_shifted_domains):
    X, y, groups = make_shifted_domains(n_domains=2)
    model = fit_model(X, y, groups)
    assert not np.any(
        plot_manifold(model, ax=Figure().subplots()).collections[0].get_offsets().T[1]
    )
    with pytest.raises(ValueError, match="not a class"):
        plot_manifold(model, label=7)
    with pytest.raises(ValueError, match="One source"):
        plot_manifold(fit_model(X, y, 0))
    with pytest.raises(TypeError, match="PoolSVM has no manifold"):
        plot_manifold(PoolSVM().fit(X, y))
