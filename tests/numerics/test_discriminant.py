import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp
from scipy.stats import norm

from skda._numerics.discriminant import Discriminant
from skda._numerics.ragged import concatenate_batches


@pytest.fixture(scope="module")
def model(make_shifted_domains):
    return Discriminant.fit(*make_shifted_domains(n_domains=8, n_rows=300), np.ones(4))


def sample_batch(model, positive_fraction, shift):
    rng = np.random.default_rng(0)
    y = (rng.random(2000) < positive_fraction).astype(int)
    return model.means[y] + rng.normal(size=(2000, 4)) + [shift, 0, 0, 0]


def test_fit_mixtures_recovers_proportions_under_shift_along_discriminant(model):
    layout, Z = concatenate_batches(
        [sample_batch(model, 0.2, 0.7), sample_batch(model, 0.6, -0.7)[:1500]]
    )
    fits = model.fit_mixtures(layout, Z, np.full((1, 2), 0.5), np.full((2, 1, 2), 0.5))
    assert_allclose(fits.proportions[:, 0, 1], [0.2, 0.6], atol=0.03)


def test_log_likelihood_differences_match_reference(model):
    Z, priors = sample_batch(model, 0.2, 0.7), np.array([[0.8, 0.2], [0.5, 0.5]])
    [actual] = model.fit_mixtures(
        *concatenate_batches([Z]), 1e12 * priors, priors[None]
    ).log_likelihood
    z, means = Z[:, :1], model.means[:, 0]
    expected = [
        logsumexp(norm.logpdf(z - z.mean() + prior @ means - means), b=prior, axis=1).mean()
        for prior in priors
    ]
    assert actual[0] - actual[1] == pytest.approx(expected[0] - expected[1], abs=0.005)


def test_single_class_batch_has_lower_spread_and_is_identified(model):
    batches = concatenate_batches([sample_batch(model, 0.5, 0.3), sample_batch(model, 1.0, 0.3)])
    whole, single = model.compute_spread(*batches)
    assert whole == pytest.approx(0, abs=0.1)
    assert single == pytest.approx(-np.log1p(model.separation[0]), abs=0.15)
    assert np.exp(model.compute_single_class_scores(*batches))[1, 1] > 0.99
