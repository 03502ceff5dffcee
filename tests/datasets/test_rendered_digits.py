import numpy as np
from numpy.testing import assert_array_equal
from sklearn.svm import SVC

from skda.datasets import make_rendered_digits


def test_a_seed_gives_the_same_images():
    first, again, other = (make_rendered_digits(3, random_state=seed)[0] for seed in (0, 0, 1))
    assert first.dtype == np.uint8
    assert_array_equal(first, again)
    assert (first != other).any()


def test_every_image_shows_its_label():
    X, y = make_rendered_digits(800, size=16, random_state=0)
    middle = X.reshape(-1, 16, 16, 3)[:, :, 4:12] @ [0.3, 0.59, 0.11]
    contrast = np.abs(middle - np.median(middle[:, [0, -1]], axis=(1, 2), keepdims=True)).reshape(
        800, -1
    )
    assert contrast.max(axis=1).min() > 12
    contrast /= contrast.max(axis=1, keepdims=True)
    assert SVC().fit(contrast[:600], y[:600]).score(contrast[600:], y[600:]) > 0.5
