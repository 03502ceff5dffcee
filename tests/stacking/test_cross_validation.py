"""Cross-validation over domains, with an expert that is known to be helpful or harmful."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

from skda._data.sources import Sources
from skda._numerics.softmax import compute_clipped_log
from skda._stacking.source_matching import SourceEmbeddings
from skda.base import BaseReplayClassifier, Expert


class CentringExpert(Expert):
    """A logistic regression on rows whose batch has been centred."""

    domain_counts = []

    def __init__(self, sign):
        self.sign = sign

    def fit(self, sources, rng):
        self.domain_counts.append(sources.n_domains)
        X, domain, self.prior = sources.X, sources.domain, sources.proportions
        self.means = np.array([X[domain == d].mean(axis=0) for d in range(sources.n_domains)])
        self.model = LogisticRegression().fit(X - self.means[domain], sources.y)
        return self

    def infer_state(self, batch):
        return batch.X.mean(axis=0)

    def get_source_state(self, source):
        return self.means[source]

    def predict(self, batch, state):
        proba = self.model.predict_proba(self.sign * (batch.X - state))
        return {"centred": compute_clipped_log(proba, self.prior)}

    def get_adapted_attributes(self, state):
        return {"centre_": state}


class CentringClassifier(BaseReplayClassifier):
    """With a negative `sign`, its adaptation is always wrong."""

    domain_column, require_groups, n_jobs, verbose, random_state = None, True, None, 0, 0
    estimator = LogisticRegression()

    def __init__(self, sign=1, adaptation="auto"):
        self.sign = sign
        self.adaptation = adaptation

    def _fit_expert(self, sources, rng):
        return CentringExpert(self.sign).fit(sources, rng)


def fit_sources(data, **params):
    X, y, groups = data
    is_target = groups == groups.max()
    return (
        CentringClassifier(**params).fit(X[~is_target], y[~is_target], groups[~is_target]),
        X[is_target],
        y[is_target],
    )


def test_helpful_expert_improves_validation_scores(make_shifted_domains):
    model, X, y = fit_sources(make_shifted_domains(n_domains=8, n_rows=100, shift=2.5, seed=1))
    scores = model.validation_.mean()
    assert scores.adapted_accuracy > scores.pooled_accuracy + 0.1
    assert scores.adapted_log_loss < scores.pooled_log_loss
    assert model.score(X, y) > 0.93


@pytest.mark.parametrize("n_domains", [3, 7])
def test_harmful_expert_is_ignored(make_shifted_domains, n_domains):
    data = make_shifted_domains(n_domains=n_domains, n_rows=100, shift=0.2)
    model, X, y = fit_sources(data, sign=-1)
    assert model.score(X, y) > 0.93
    assert fit_sources(data, sign=-1, adaptation="full")[0].score(X, y) < 0.1


def test_single_class_batch_is_not_treated_as_shift(make_shifted_domains):
    data = make_shifted_domains(n_domains=7, n_rows=200, n_classes=3, shift=0.4)
    model, X, y = fit_sources(data)
    assert fit_sources(data, adaptation="full")[0].score(X[y == 0], y[y == 0]) < 0.6
    assert model.score(X[y == 0], y[y == 0]) > 0.95
    assert model.adapt(X[y == 0]).class_prior_[0] > 0.9


def test_folds_exclude_held_out_sources(make_shifted_domains):
    CentringExpert.domain_counts.clear()
    model = fit_sources(make_shifted_domains(n_domains=8))[0]
    assert CentringExpert.domain_counts == [7, 7, 4, 5, 5]  # holdout, final fit, folds
    assert model.validation_.index.tolist() == list(range(7))


def test_validation_is_at_chance_for_random_labels():
    rng = np.random.default_rng(0)
    X, y, groups = rng.normal(size=(900, 60)), rng.integers(2, size=900), np.arange(900) % 6
    scores = CentringClassifier().fit(X, y, groups).validation_.mean()
    assert scores.adapted_accuracy < 0.54
    assert scores.adapted_log_loss > 0.685


def test_single_source_keeps_pooled_accuracy_with_harmful_expert(make_shifted_domains):
    model, X, y = fit_sources(make_shifted_domains(n_domains=2), sign=-1)
    assert model.validation_.empty
    assert (
        model.score(X, y)
        >= fit_sources(make_shifted_domains(n_domains=2), adaptation="none")[0].score(X, y)
        > 0.9
    )


def test_source_name_selects_source_state_unless_batch_differs(make_shifted_domains):
    X, y, groups = make_shifted_domains(n_domains=4, n_rows=150, shift=3)
    model = CentringClassifier().fit(X, y, groups)
    source_means = model._model_.method.means
    assert_allclose(model.adapt(X[:1], groups=0).centre_, source_means[0])
    assert_allclose(model.adapt(X[groups == 2], groups=0).centre_, source_means[2])


def test_source_embedding_matches_any_class_prior(make_shifted_domains):
    X, y, groups = make_shifted_domains(n_domains=2, n_rows=1000, shift=1)
    half = np.arange(2000) % 2 == 0
    sources = Sources.from_arrays(X[half], y[half], groups[half])
    embeddings = SourceEmbeddings.fit(sources, np.random.default_rng(0))
    assert embeddings.resembles(X[~half & (groups == 0)], 0)
    assert embeddings.resembles(X[~half & (groups == 0) & (y == 1)], 0)
    assert not embeddings.resembles(X[~half & (groups == 1)], 0)


def test_large_batch_is_sampled_to_validated_size(make_shifted_domains, monkeypatch):
    sizes = []

    def record_size(self, batch):
        sizes.append(len(batch.X))
        return batch.X.mean(axis=0)

    monkeypatch.setattr(CentringExpert, "infer_state", record_size)
    model, X, y = fit_sources(make_shifted_domains(n_domains=3, n_rows=9000))
    assert model.score(X, y) > 0.95
    assert max(sizes) == sizes[-1] == 700


def test_chunked_parallel_prediction_matches_serial(make_shifted_domains, monkeypatch):
    model, X, _ = fit_sources(make_shifted_domains())
    serial = model.predict_proba(X)
    monkeypatch.setattr("skda.base._estimator.CHUNK_CELLS", 1000)
    model.n_jobs = 2
    assert_allclose(model.predict_proba(X), serial)


@pytest.mark.parametrize("positive_fraction", [0.1, 0.9])
def test_known_source_class_prior_follows_batch(positive_fraction):
    rng = np.random.default_rng(0)
    y, groups = np.arange(1200) % 2, np.arange(1200) // 400
    model = CentringClassifier().fit(rng.normal(size=(1200, 2)) + y[:, None], y, groups)
    y_new = np.arange(600) < 600 * positive_fraction
    adapted = model.adapt(rng.normal(size=(600, 2)) + y_new[:, None], groups=0)
    assert_allclose(adapted.centre_, model._model_.method.means[0])
    assert adapted.class_prior_[1] == pytest.approx(positive_fraction, abs=0.08)
