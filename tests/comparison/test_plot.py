from itertools import pairwise

import numpy as np
from matplotlib import pyplot
from matplotlib.figure import Figure

from skda.plotting import plot_comparison
from tests.comparison.test_result import make_comparison


def test_plot_shows_scores_means_and_distinct_markers():
    ax = Figure().subplots()
    assert (
        plot_comparison(make_comparison({"a": [0.5, 0.7], "_b": [0.9, np.nan]}, "xy"), ax=ax) is ax
    )
    a, b = ax.lines[:2]
    np.testing.assert_allclose([a.get_xdata(), b.get_xdata()], [[50, 70, 60], [90, np.nan, np.nan]])
    assert a.get_marker() != b.get_marker()
    assert [text.get_text() for text in ax.get_yticklabels()] == ["x", "y", "mean"]
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["a", "_b (failed on 1)"]


def test_thirty_domain_labels_do_not_overlap():
    ax = plot_comparison(make_comparison({"a": np.linspace(0.5, 1, 30)}))
    ax.figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in ax.get_yticklabels()]
    pyplot.close(ax.figure)
    assert len(boxes) == 31
    assert not any(upper.overlaps(lower) for upper, lower in pairwise(boxes))
