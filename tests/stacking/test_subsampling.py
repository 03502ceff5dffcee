"""A rare class keeps its rows and its prior when the training set is subsampled."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from skda import AugmentedDAGClassifier, ManifoldReconstructionClassifier
from skda._data.sources import Sources
from skda._experts import pooled


def make_imbalanced_sources(n_rows, positive_fraction, seed=0):
    """Return two unit normal classes whose log-odds are 3 x - 4.5 + logit(positive_fraction)."""
    rng = np.random.default_rng(seed)
    y = (rng.random(n_rows) < positive_fraction).astype(int)
    X = rng.normal(size=(n_rows, 2)) + np.outer(y, [3, 0])
    return Sources.from_arrays(X, y, np.arange(n_rows) % 3)


def limit_training_rows(monkeypatch, n_rows):
    monkeypatch.setattr(pooled, "OPTIONS", replace(pooled.OPTIONS, max_rows=n_rows))


def test_thin_keeps_rare_class_rows_and_proportions():
    sources = make_imbalanced_sources(100_000, 0.002)
    sample = sources.thin(4000, np.random.default_rng(0))
    assert len(sample.y) < 4300
    assert_array_equal(sample.counts[:, 1], sources.counts[:, 1])
    assert_allclose(sample.proportions, sources.proportions, rtol=0.01)


def test_estimator_fitted_on_subsample_gives_true_posterior(monkeypatch):
    limit_training_rows(monkeypatch, 4000)
    sources, x = make_imbalanced_sources(100_000, 0.01), np.array([2.0, 3.0, 4.0])
    model = ManifoldReconstructionClassifier(
        estimator=LogisticRegression(), adaptation="none", require_groups=False, random_state=0
    )
    proba = model.fit(sources.X, sources.y).predict_proba(np.c_[x, 0 * x])[:, 1]
    assert_allclose(proba, expit(3 * x - 4.5 + np.log(0.01 / 0.99)), atol=0.04)


@pytest.mark.parametrize("cls", [AugmentedDAGClassifier, ManifoldReconstructionClassifier])
@pytest.mark.parametrize("adaptation", ["auto", "full"])
def test_subsampled_fit_predicts_true_class_prior(cls, adaptation, monkeypatch):
    limit_training_rows(monkeypatch, 2000)
    sources = make_imbalanced_sources(30_000, 0.01)
    X_new = make_imbalanced_sources(5000, 0.01, seed=1).X
    model = cls(adaptation=adaptation, random_state=0).fit(sources.X, sources.y, sources.domain)
    assert 0.005 < model.predict_proba(X_new)[:, 1].mean() < 0.02
    assert 0.005 < model.adapt(X_new).class_prior_[1] < 0.02
