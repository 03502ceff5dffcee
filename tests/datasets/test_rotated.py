import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits

from skda.datasets import make_rotated_digits, make_rotated_domains


def make_images(n_images, n_classes=2, shape=(3, 3)):
    return np.random.default_rng(0).random((n_images, *shape)), np.arange(n_images) % n_classes


@pytest.mark.parametrize("target", [0, 7, 19])
def test_the_papers_protocol(target):
    images, labels = make_images(6200)
    data = make_rotated_domains(images, labels, target=target, random_state=target)
    domains, sizes = np.unique(data.groups, return_counts=True)
    assert_array_equal(sizes, [350] * 11)
    assert_array_equal(data.groups[-350:], data.target_domain)
    distances = (data.angles[domains[domains != target]] - 18 * target) % 360
    assert np.all((distances >= 36) & (distances <= 324))
    class_priors = [data.y[data.groups == domain].mean() for domain in domains]
    assert 0.2 <= min(class_priors) < max(class_priors) - 0.2 <= 0.6
    assert len(set(data.image_index)) == len(data.X)
    assert_array_equal(data.y, labels[data.image_index])


@pytest.mark.parametrize("shape", [(4, 4), (4, 4, 3)])
def test_images_turn_anticlockwise(shape):
    images, labels = make_images(99, shape=shape)
    data = make_rotated_domains(images, labels, n_angles=4, n_sources=3, n_per_domain=6)
    for row, index, quarter_turns in zip(data.X, data.image_index, data.groups, strict=True):
        assert_allclose(row.reshape(data.image_shape), np.rot90(images[index], quarter_turns))


def test_images_repeat_only_between_sources():
    data = make_rotated_domains(*make_images(200), n_per_domain=60, random_state=0)
    assert not set(data.image_index[:-60]) & set(data.image_index[-60:])
    assert all(len(set(domain)) == 60 for domain in data.image_index.reshape(11, 60))


def test_chosen_classes_keep_their_names_and_bounded_priors():
    images, labels = make_images(900, n_classes=6)
    names = np.array(list("abcdef"))[labels]
    data = make_rotated_domains(images, names, classes=list("abce"), n_per_domain=99)
    for domain in data.y.reshape(11, 99):
        actual, counts = np.unique(domain, return_counts=True)
        assert_array_equal(actual, list("abce"))
        assert counts.max() <= 4 * counts.min()


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"n_per_domain": 350}, "Class 0 has 50 images"),
        ({"classes": [0, "1"]}, "Class '0' has 0 images"),
        ({"classes": [1]}, "between 2 and"),
        ({"target": 20}, "from 0 to 19"),
        ({"n_sources": 18}, "Only 17 of the 20 angles"),
        ({"images": np.zeros((100, 9))}, "height, width"),
    ],
)
def test_impossible_tasks_raise(params, message):
    images, labels = make_images(100)
    with pytest.raises(ValueError, match=message):
        make_rotated_domains(**{"images": images, "labels": labels, "n_per_domain": 9, **params})


def test_rotated_digits_use_each_image_once():
    data = make_rotated_digits([0, 90], classes=[3, 8], random_state=0)
    upright = [
        (np.rot90(row.reshape(8, 8), -turns).round().ravel().tolist(), label)
        for row, label, turns in zip(data.X, data.y, data.groups, strict=True)
    ]
    X, y = load_digits(return_X_y=True)
    assert sorted(upright) == sorted(
        (r.tolist(), c) for r, c in zip(X, y, strict=True) if c in {3, 8}
    )
    assert np.ptp(np.bincount(data.groups[data.y == 3])) <= 1


@pytest.mark.parametrize("params", [{"angles": []}, {"angles": [np.nan]}, {"classes": [10]}])
def test_rotated_digits_name_the_invalid_parameter(params):
    with pytest.raises(ValueError, match=f"{next(iter(params))} must list"):
        make_rotated_digits(**params)


def test_seeds():
    for make in (
        lambda seed: make_rotated_digits(classes=[0, 1], random_state=seed),
        lambda seed: make_rotated_domains(*make_images(99), n_per_domain=9, random_state=seed),
    ):
        assert_array_equal(make(0).X, make(0).X)
        assert not np.array_equal(make(0).X, make(1).X)
