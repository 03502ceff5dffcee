"""Tests that the feature test and KCI must both pass, and those of the features' layout."""

import numpy as np
import pytest
from scipy.stats import gamma

from skda._dag.graph.independence import FeatureTest, compute_gamma_evidence
from skda._dag.graph.kci import KernelTest
from skda._dag.graph.variables import DOMAIN, LABEL, Strata, Variables

SIGNIFICANT = -np.log(0.05)
both_tests = pytest.mark.parametrize("make_test", [FeatureTest, KernelTest])


def make_variables(features, y, domain, categorical=False):
    values = np.vstack([features, y, domain]).astype(float)
    return Variables(values, np.array([categorical] * len(features) + [True, True]))


def get_evidence(test, a, b, *given):
    return test([a], [b], frozenset(given))[0, 0]


@pytest.mark.parametrize(("n_domains", "n_classes"), [(1, 2), (3, 2), (60, 5)])
@pytest.mark.parametrize("kind", ["normal", "binary", "counts", "categories", "missing"])
def test_noise_is_rejected_at_the_nominal_rate(kind, n_domains, n_classes):
    rng = np.random.default_rng(0)
    shape = 500, 400
    noise = {
        "normal": rng.normal(size=shape),
        "binary": rng.random(shape) < 0.3,
        "counts": rng.poisson(0.1, shape),
        "categories": rng.integers(7, size=shape),
        "missing": np.where(rng.random(shape) < 0.3, np.nan, rng.standard_cauchy(shape)),
    }[kind]
    y, domain = rng.integers(n_classes, size=400), np.arange(400) % n_domains
    test = FeatureTest(make_variables(noise, y, domain, kind == "categories"))
    rate = np.mean(test([LABEL], range(500), frozenset({DOMAIN})) > SIGNIFICANT)
    assert 0.015 < rate < 0.08


@pytest.mark.parametrize(
    ("make_test", "n_rows", "n_draws"), [(FeatureTest, 600, 200), (KernelTest, 150, 100)]
)
def test_nonlinear_common_cause_explains_dependence(make_test, n_rows, n_draws):
    rng = np.random.default_rng(0)
    domain, results = np.arange(n_rows) % 2, []
    for _ in range(n_draws):
        cause, first, second = rng.normal(size=(3, n_rows))
        effects = np.abs(cause) + 0.4 * first, (2 * domain - 1) * np.cos(cause) + 0.3 * second
        test = make_test(make_variables([*effects, cause], domain, domain))
        results.append([get_evidence(test, 0, 1, DOMAIN), get_evidence(test, 0, 1, DOMAIN, 2)])
    marginal, conditional = np.mean(np.array(results) > SIGNIFICANT, axis=0)
    assert marginal > 0.9
    assert 0 < conditional < 0.12


@both_tests
def test_finds_flipped_signs_and_changes_of_variance(make_test):
    rng = np.random.default_rng(0)
    y, domain = rng.integers(2, size=(2, 400))
    flipped = (y ^ domain) + rng.normal(size=400)
    relative_variance = (1 + 2 * y) * rng.normal(size=400)
    test = make_test(make_variables([flipped, relative_variance], y, domain))
    assert get_evidence(test, LABEL, 0) < SIGNIFICANT
    assert np.all(test([LABEL], [0, 1], frozenset({DOMAIN})) > 3 * SIGNIFICANT)


@both_tests
def test_constants_and_copies_of_a_condition_are_independent(make_test):
    y, domain = np.random.default_rng(0).integers(2, size=(2, 200))
    test = make_test(make_variables([np.ones(200), np.full(200, np.nan), domain], y, domain))
    np.testing.assert_array_equal(test([LABEL], [0, 1, 2], frozenset({DOMAIN})), 0)


@both_tests
def test_renaming_categories_changes_nothing(make_test):
    rng = np.random.default_rng(0)
    a, b, y, domain = rng.integers(3, size=(4, 300))
    results = [
        get_evidence(make_test(make_variables(codes, y, domain, True)), LABEL, 0, 1, DOMAIN)
        for codes in ([a, b], [(a + 1) % 3, 2 - b])
    ]
    assert results[0] == pytest.approx(results[1], abs=0.01)


def test_batches_equal_single_tests_and_ignore_monotone_transforms():
    rng = np.random.default_rng(0)
    features, (y, domain) = rng.normal(size=(40, 300)), rng.integers(3, size=(2, 300))
    given = frozenset({DOMAIN, 39})
    batch = FeatureTest(make_variables(features, y, domain))([LABEL, 0], range(1, 39), given)
    test = FeatureTest(make_variables(np.exp(features), y, domain))
    single = [[get_evidence(test, a, b, *given) for b in range(1, 39)] for a in (LABEL, 0)]
    np.testing.assert_allclose(batch, single, atol=1e-3)


@pytest.mark.parametrize("shape", [1, 2, 50])
def test_gamma_tail(shape):
    tails = np.array([0.5, 0.05, 0.005])
    actual = compute_gamma_evidence(gamma.isf(tails, shape), np.array(shape), np.array(shape))
    np.testing.assert_allclose(np.exp(-actual), tails, rtol=0.07)


def test_chunked_evidence_equals_per_feature_evidence():
    rng = np.random.default_rng(0)
    y, domain = rng.integers(2, size=(2, 300))
    features = np.where(rng.random((40, 300)) < 0.1, np.nan, rng.poisson(1 + y, (40, 300)))
    features[:2] = 0
    test = FeatureTest(make_variables(features, y, domain))
    separate = [get_evidence(test, LABEL, v, DOMAIN) for v in range(40)]
    np.testing.assert_allclose(
        test([LABEL], range(40), frozenset({DOMAIN}))[0], separate, rtol=1e-4
    )


def test_blocks_hold_every_row_once_with_little_padding():
    domain = np.repeat(np.arange(31), [2000] + [60] * 20 + [3] * 10)
    values = np.random.default_rng(0).normal(size=len(domain))
    strata = Strata(make_variables([values], domain, domain), frozenset({DOMAIN}))
    assert strata.mask.sum() == len(domain)
    assert strata.mask.size < 3 * len(domain)
    assert strata.dof.sum() == pytest.approx(len(domain) - 31)
    sizes = np.bincount(domain)
    expected = np.concatenate([np.cos(np.pi * (np.arange(n) + 0.5) / n) for n in sizes])
    actual = strata.compute_features(0, 1)[:, 0][strata.mask > 0]
    np.testing.assert_allclose(np.sort(actual), np.sort(expected), atol=1e-5)
