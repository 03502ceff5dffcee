import numpy as np
import pytest
from matplotlib.figure import Figure

from skda.plotting import plot_images


@pytest.mark.parametrize("shape", [(2, 3), (2, 3, 1), (2, 3, 3)])
def test_each_image_is_in_the_cell_of_its_class_and_domain(shape):
    flat = np.outer([0, 2, 4, 6, 8], np.ones(np.prod(shape)))
    y, groups = ["b", "$^$", "b", "b", "b"], ["z", "z", "z", "$^$", "z"]
    ax = plot_images(flat, y, groups, image_shape=shape, n_per_cell=2, ax=Figure().subplots())
    ax.figure.draw_without_rendering()
    grid = ax.images[0].get_array()
    np.testing.assert_allclose(6 * grid[::2, ::3, 0], [[2, 0], [6, 4], [6, 6], [6, 6]])
    assert [text.get_text() for text in ax.get_xticklabels()] == ["$^$", "b"]
    assert [text.get_text() for text in ax.get_yticklabels()] == ["z", "$^$"]


def test_flat_rows_need_their_shape():
    with pytest.raises(ValueError, match="image_shape"):
        plot_images(np.zeros((2, 64)), [0, 1], "one")
