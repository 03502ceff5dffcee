import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.neighbors import KernelDensity

from skda.baselines import DistComb, DistWeight, SimpleAdapt, UniformComb


@pytest.fixture(scope="module")
def sources(make_shifted_domains):
    """Three sources of unequal size and class prior. The first lacks class 2."""
    X, y, groups = make_shifted_domains(n_domains=3, n_rows=150, n_classes=3, shift=1.0)
    keep = np.array([[1, 0.6, 0], [1, 0.3, 0.8], [0.4, 1, 1]])[groups, y]
    rows = np.random.default_rng(0).random(len(y)) < keep
    return X[rows], y[rows], groups[rows]


def fit_model(cls, sources, **params):
    return cls(random_state=0, **params).fit(*sources)


def test_uniform_is_the_mean_of_the_sources_classifiers(sources):
    model = fit_model(UniformComb, sources)
    probabilities = [svm.predict_proba(model._pack(sources[0]), 3) for svm in model._svms_]
    assert_allclose(model.predict_proba(sources[0]), np.mean(probabilities, axis=0))


def test_simple_adapt_weights_by_density_and_sample_weight(sources):
    X, y, groups = sources
    weight = np.random.default_rng(0).uniform(0.1, 1 + groups)
    weight /= (np.bincount(y, weight) / np.bincount(y))[y]  # so that no class is favoured
    model = fit_model(SimpleAdapt, (*sources, weight), bandwidth=0.7)
    Z = model._pack(X)
    scores = 0
    for i, svm in enumerate(model._svms_):
        in_source = groups == i
        density = KernelDensity(bandwidth=0.7).fit(Z[in_source], sample_weight=weight[in_source])
        row_weights = weight[in_source].mean() * np.exp(density.score_samples(Z))
        scores += row_weights[:, None] * svm.predict_proba(Z, 3)
    assert_allclose(model.predict_proba(X), scores / scores.sum(axis=1, keepdims=True), atol=1e-9)


@pytest.mark.parametrize("copied", [0, 1, 2])
def test_a_copy_of_a_source_gets_its_weights(sources, copied):
    X, y, groups = sources
    class_prior = np.bincount(y[groups == copied], minlength=3) / np.sum(groups == copied)
    by_source = fit_model(DistWeight, sources).adapt(X[groups == copied])
    by_class = fit_model(DistComb, sources).adapt(X[groups == copied])
    assert_allclose(by_source.weights_, np.eye(3)[copied], atol=0.01)
    assert_allclose(by_class.weights_, np.outer(np.eye(3)[copied], class_prior), atol=0.01)
    assert_allclose([by_source.class_prior_, by_class.class_prior_], [class_prior] * 2, atol=0.01)


def test_each_method_reduces_to_the_simpler_one(sources):
    comb, weight, simple = (fit_model(cls, sources) for cls in (DistComb, DistWeight, SimpleAdapt))
    Z, a = comb._pack(sources[0]), np.array([0.2, 0.7, 0.1])
    assert_allclose(comb._predict_rows(Z, a[:, None] * comb._priors_), weight._predict_rows(Z, a))
    assert_allclose(weight._predict_rows(Z, np.full(3, 1 / 3)), simple._predict_rows(Z, None))
