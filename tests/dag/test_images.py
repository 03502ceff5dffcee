import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from skda import AugmentedDAGClassifier
from skda._dag.images.cgan import ImageCGAN
from skda._nn.images import shift_images
from skda.baselines import MDAN, PoolDANN, PoolNN

SHAPE = (8, 8)
SMALL = {"width": 16, "steps": 120, "batch_size": 16, "learning_rate": 0.01}


def make_bars(background, size=100, prior=0.5, seed=0):
    """Images whose top (class 0) or bottom (class 1) half is brighter than their background."""
    rng = np.random.default_rng(seed)
    y = (rng.random(size) < prior).astype(int)
    lit = np.arange(64) // 32 == y[:, None]
    return background + 100 * lit + rng.normal(0, 5, lit.shape), y


def make_cgan(image_shape=SHAPE, **network_params):
    return AugmentedDAGClassifier(
        mechanism="cgan",
        image_shape=image_shape,
        network_params=SMALL | network_params,
        random_state=0,
    )


@pytest.fixture(scope="module")
def sources():
    X, y = map(np.concatenate, zip(make_bars(0, seed=1), make_bars(150, seed=2), strict=True))
    return X, y, np.repeat(["dark", "light"], 100)


@pytest.fixture(scope="module")
def fitted(sources):
    return make_cgan().fit(*sources)


def test_the_generator_learns_the_targets_classes(fitted):
    X, y = make_bars(75, prior=0.2)
    before = fitted.predict_proba(X[:3])
    adapted = fitted.adapt(X)
    assert adapted.score(X, y) > 0.95
    assert adapted.class_prior_[1] < fitted.adapt(X[:3]).class_prior_[1] - 0.03
    generated, labels = adapted.sample(200, random_state=0)
    assert (
        np.mean((generated[:, 32:].mean(axis=1) > generated[:, :32].mean(axis=1)) == labels) > 0.95
    )
    assert generated.mean() == pytest.approx(X.mean(), abs=30)
    assert_array_equal(fitted.predict_proba(X[:3]), before)


def test_the_twin_learns_the_classes_of_generated_images(fitted, sources):
    generated, labels = fitted.adapt(sources[0][:100], "dark").sample(200, random_state=0)
    discriminator = fitted._model_.method.model.discriminator
    with torch.no_grad():
        logits = discriminator.twin(
            discriminator.trunk(torch.tensor(fitted._pack(generated), dtype=torch.float32))
        )
    assert logits.softmax(dim=1)[np.arange(200), labels].mean() > 0.8


def test_the_twin_opposes_the_classifier_and_the_kl_term_shrinks_theta():
    rng = np.random.default_rng(0)
    model = ImageCGAN((*SHAPE, 1), np.ones((2, 2)), 8, rng).eval()
    fake, y = torch.tensor(rng.random((6, 64)), dtype=torch.float32), torch.arange(6) % 2
    loss = model.compute_generator_loss(fake, y, domain=y, n_rows=50)
    loss.backward()
    discriminator, theta = model.discriminator, model.posterior
    features = discriminator.trunk(fake)
    # The slope of a cross-entropy in a head's bias is its mean probability less the labels' prior.
    for head, weight in (discriminator.classifier, 1 / 4), (discriminator.twin, -1 / 8):
        slope = head(features).softmax(dim=1).mean(dim=0) - 0.5
        torch.testing.assert_close(head.bias.grad, weight * slope)
    torch.testing.assert_close(theta.mean.grad, theta.mean / 50)


def test_a_domain_with_no_images_moves_towards_the_prior(fitted):
    assert torch.all(fitted._model_.method.model.posterior.log_scale[-1] > -2.25)


def test_low_weight_images_with_wrong_labels_have_little_effect(sources):
    X, y, groups = sources
    wrong = np.arange(len(y)) % 5 < 3
    model = make_cgan().set_params(adaptation="none")
    assert model.fit(X, y ^ wrong, groups, np.where(wrong, 0.01, 1)).score(*make_bars(75)) > 0.95


def test_small_batches_and_known_sources_are_not_trained_on(fitted, sources):
    X = sources[0][:100]
    assert_allclose(
        fitted.predict_proba(X, groups="dark")[:3], fitted.predict_proba(X[:3]), atol=1e-3
    )
    assert fitted.validation_.empty


@pytest.mark.parametrize("cls", [PoolNN, PoolDANN, MDAN])
def test_the_baselines_learn_images(cls, sources):
    model = cls(image_shape=SHAPE, network_params=SMALL | {"steps": 25}, random_state=0)
    assert model.fit(*sources).score(*make_bars(75)) > 0.95


def test_odd_shapes_missing_values_and_global_state():
    X = np.random.default_rng(0).random((20, 9 * 13 * 2))
    X[0, 0], state = np.nan, torch.get_rng_state()
    adapted = make_cgan((9, 13, 2), steps=2).fit(X, np.arange(20) % 2, np.arange(20) // 10).adapt(X)
    assert np.isfinite(pickle.loads(pickle.dumps(adapted)).predict_proba(1e9 * X)).all()
    assert adapted.sample(1)[0].shape == (1, X.shape[1])
    assert_array_equal(torch.get_rng_state(), state)


def test_checkpoints_give_the_same_model(sources, tmp_path):
    model, X = make_cgan(steps=4, checkpoint_dir=tmp_path), make_bars(75)[0]
    expected = model.fit(*sources).predict_proba(X)
    assert_allclose(clone(model).fit(*sources).predict_proba(X), expected)
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"image_shape": (8, 9)}, "64 columns"),
        ({"image_shape": (64,)}, "height, width"),
        ({"image_shape": (1, 8, 8)}, "channels last"),
        ({"mechanism": "likelihood"}, "mechanism='cgan'"),
        ({"graph": "learn"}, "one supernode"),
    ],
)
def test_invalid_parameters_raise(sources, params, message):
    with pytest.raises(ValueError, match=message):
        make_cgan().set_params(**params).fit(*sources)


def test_shift_moves_whole_pixels_and_repeats_the_edge():
    image = np.arange(200.0).reshape(10, 10, 2)
    moved = shift_images(torch.tensor(image).view(1, -1), image.shape, torch.tensor([[0.99, 0.0]]))
    expected = np.pad(image, [(0, 1), (1, 0), (0, 0)], mode="edge")[1:, :-1]
    assert_array_equal(moved.view(image.shape), expected)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_model_from_a_gpu_loads_on_a_cpu(sources, tmp_path):
    X, y = make_bars(75)
    models = [make_cgan(), MDAN(image_shape=SHAPE, network_params=SMALL), make_cgan(None, steps=50)]
    models = [model.set_params(device="cuda").fit(*sources).adapt(X) for model in models]
    path = tmp_path / "models.pkl"
    path.write_bytes(pickle.dumps([(model, X, model.predict_proba(X), y) for model in models]))
    code = """if True:
        import pickle, sys, torch
        assert not torch.cuda.is_available()
        for model, X, proba, y in pickle.load(open(sys.argv[1], "rb")):
            assert abs(model.predict_proba(X) - proba).max() < 0.01
            assert model.adapt(X).score(X, y) > 0.95
    """
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    subprocess.run([sys.executable, "-c", code, path], check=True, env=hidden)


def test_labels_and_a_class_prior_are_rejected(fitted):
    X, y = make_bars(50)
    for known in ({"y": y}, {"class_prior": [0.5, 0.5]}):
        with pytest.raises(ValueError, match="takes neither y nor class_prior"):
            fitted.adapt(X, **known)
