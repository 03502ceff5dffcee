"""Recovery of simulated shifts, and preservation of class effects."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.svm import SVC

from skda import Harmonizer
from skda.preprocessing._class_model import ClassPosterior

CLASS_EFFECT = np.array([3.0, 2, 0, 0])
SHIFTS = np.array([[2, 0, -1, 0], [-1, 1, 0, 2], [-1, -1, 1, -2], [-2, 1, 2, 1]])
SCALES = np.array([[1.5, 1, 1, 0.5], [1 / 1.5, 0.8, 1, 2], [1, 1.25, 1, 1], [1.3, 0.7, 2, 1]])


def make_sites(prevalences, n=1500):
    """Return true and measured rows of four sites. The first three shifts average zero."""
    rng = np.random.default_rng(0)
    site = np.repeat(np.arange(4), n)
    prevalence = np.array(prevalences)[site]
    y = rng.random(4 * n) < prevalence
    clean = 10 + np.outer(y, CLASS_EFFECT) + rng.normal(size=(4 * n, 4))
    centre = 10 + np.outer(prevalence, CLASS_EFFECT)
    return clean, centre + SCALES[site] * (clean - centre) + SHIFTS[site], y, site


@pytest.mark.parametrize("prevalences", [(0.1, 0.5, 0.9, 0.8), (0.5, 0.5, 0.5, 0.9)], ids=str)
def test_simulated_shifts_and_scales_are_recovered(prevalences):
    clean, X, y, site = make_sites(prevalences)
    is_source = site < 3
    fitted = Harmonizer(random_state=0).fit(X[is_source], y[is_source], site[is_source])
    adapted = fitted.adapt(X[~is_source])
    actual = np.vstack([fitted.source_shifts_, adapted.shifts_]).reshape(4, 4, 2)
    assert fitted.correction_ == "columns"
    assert_allclose(actual[..., 0], SHIFTS, atol=0.15)
    assert_allclose(actual[..., 1] / actual[:3, :, 1].prod(axis=0) ** (1 / 3), SCALES, rtol=0.08)
    assert adapted.class_prior_[True] == pytest.approx(prevalences[3], abs=0.03)
    assert stats.pearsonr(fitted.transform(X, site), clean).statistic.min() > 0.997


def test_unlabelled_fit_equalizes_moments():
    _, X, _, site = make_sites((0.1, 0.5, 0.9, 0.8))
    harmonised = Harmonizer().fit(X[site < 3], groups=site[site < 3]).transform(X, site)
    by_site = harmonised.reshape(4, -1, 4)
    assert np.ptp(by_site.mean(axis=1), axis=0).max() < 0.03
    assert np.ptp(by_site.std(axis=1), axis=0).max() < 0.06


@pytest.mark.parametrize("is_integer", [False, True])
def test_shift_of_continuous_target_is_preserved(is_integer):
    rng = np.random.default_rng(0)
    site = np.repeat(np.arange(3), 600)
    age = rng.normal(np.array([35, 50, 65])[site], 12)
    clean = np.c_[age / 10, -age / 20] + rng.normal(scale=0.5, size=(1800, 2))
    X = clean + np.array([[1, 0], [0, -1], [-1, 1]])[site]
    harmonised = Harmonizer(random_state=0).fit_transform(
        X, age.round() if is_integer else age, site
    )
    assert np.abs((harmonised - clean).reshape(3, -1, 2).mean(axis=1)).max() < 0.15


def test_class_prior_resolves_unidentifiable_shift():
    rng = np.random.default_rng(0)
    site = np.repeat(np.arange(4), 1500)
    y = rng.random(6000) < np.array([0.5, 0.5, 0.5, 0.95])[site]
    X = (rng.normal(size=6000) + y + np.array([1, 0, -1, 0])[site])[:, None]
    fitted = Harmonizer(random_state=0).fit(X[site < 3], y[site < 3], site[site < 3])
    adapted = fitted.adapt(X[site == 3], class_prior={False: 0.05, True: 0.95})
    assert abs(adapted.shifts_["shift"].item()) < 0.1


@pytest.mark.parametrize(("prevalence", "expected"), [(0.7, 0.85), (1.0, 1.0)])
def test_clusters_refute_single_class_even_if_misspecified(prevalence, expected):
    """If the rows are bimodal, the probability of one class passes to the clusters' prior."""
    _, X, y, site = make_sites((0.5, 0.5, 0.5, prevalence), n=500)
    model = Harmonizer(random_state=0).fit(X[site < 3], y[site < 3], site[site < 3])._model_
    clusters = replace(model.cluster_model, fits_sources=False)
    posterior = ClassPosterior(np.tile([0.0, 1.0], (500, 1)), np.array([0.0, 1.0]), 0.5)
    refined = clusters.refine_posterior(posterior, X[site == 3], model.mean_prior)
    assert refined.prior[1] == pytest.approx(expected, abs=0.03)
    assert refined.single_class_probability == 0.5 * (prevalence == 1)


@pytest.mark.parametrize("seed", [0, 6])
def test_misspecified_clusters_do_not_bias_class_prior(seed):
    """The last site lacks one kind of healthy cell, so a rescaling makes all resemble ill ones."""
    rng = np.random.default_rng(seed)
    site = np.repeat(np.arange(6), 250)
    ill = rng.random(1500) < rng.uniform(0.05, 0.25, 6)[site]
    other = ~ill & (rng.random(1500) < np.array([0.3, 0.5, 0.4, 0.6, 0.5, 0])[site])
    logs = rng.normal(size=(1500, 4)) * np.where(ill, 1, 0.6)[:, None]
    logs += np.outer(ill, [4, 4, 0, 0]) + np.outer(other, [0, 0, 3, 3])
    X, is_source = np.exp((logs + 0.3 * rng.normal(size=(6, 4))[site]) / 2), site < 5
    adapted = (
        Harmonizer(random_state=0)
        .fit(X[is_source], ill[is_source], site[is_source])
        .adapt(X[~is_source])
    )
    assert adapted.class_prior_[True] == pytest.approx(ill[~is_source].mean(), abs=0.05)


def test_single_source_removes_shift():
    clean, X, y, site = make_sites((0.5, 0.5, 0.5, 0.8))
    fitted = Harmonizer(random_state=0).fit(clean[site == 0], y[site == 0], site[site == 0])
    assert np.std(fitted.transform(X[site == 3]) - clean[site == 3]) < 0.15


def test_shift_beyond_source_range_is_removed(make_shifted_domains):
    X, y, site = make_shifted_domains(n_rows=400, shift=0)
    X_new = X[site == 3]
    fitted = Harmonizer(random_state=0).fit(X[site < 3], y[site < 3], site[site < 3])
    assert np.std(fitted.transform(X_new + np.array([6, 0, 0, -40])) - X_new) < 0.15


def test_rare_signal_column_is_a_measurement(make_shifted_domains):
    X, y, site = make_shifted_domains(n_rows=200)
    X[site < 3, 3] = 0
    X[:600:100, 3] = 1, 2, 7, 15, 40, 90
    X[site == 3, 3] = 100 + 30 * X[site == 3, 3]
    fitted = Harmonizer(random_state=0).fit(X[site < 3], y[site < 3], site[site < 3])
    assert abs(fitted.transform(X[site == 3])[:, 3].mean()) < 5


@pytest.mark.parametrize("correction", ["auto", "classes"])
def test_random_labels_preserve_false_positive_rate(correction):
    rng = np.random.default_rng(0)
    site = np.repeat(np.arange(4), 80)
    y = rng.random(320) < np.array([0.15, 0.3, 0.7, 0.85])[site]
    X = rng.normal(size=(320, 1000)) + rng.normal(size=(4, 1000))[site]
    harmonizer = Harmonizer(correction=correction, random_state=0)
    harmonised = harmonizer.fit_transform(X, y, site)
    design = np.c_[np.eye(4)[site], y]
    coef, squares, *_ = np.linalg.lstsq(design, harmonised)
    error = np.sqrt(squares / 315 * np.linalg.inv(design.T @ design)[-1, -1])
    assert 0.03 < np.mean(np.abs(coef[-1] / error) > stats.t.isf(0.025, 315)) < 0.07
    assert harmonizer.correction_ == ("columns" if correction == "auto" else "classes")


@pytest.fixture(scope="module")
def class_shifts():
    """Sixteen sites with independent shifts of each of six classes."""
    rng = np.random.default_rng(0)
    site, y = np.repeat(np.arange(16), 180), np.arange(2880) % 6
    centres = 3 * np.eye(6, 8) + rng.normal(scale=0.7, size=(16, 6, 8))
    return centres[site, y] + rng.normal(scale=0.5, size=(2880, 8)), y, site


def test_auto_removes_validated_class_shifts(class_shifts):
    X, y, site = class_shifts
    is_source, accuracy = site < 4, {}
    for correction in "columns", "auto":
        fitted = Harmonizer(correction=correction, random_state=0).fit(
            X[is_source], y[is_source], site[is_source]
        )
        harmonised = fitted.transform(X, site)
        accuracy[correction] = (
            SVC()
            .fit(harmonised[is_source], y[is_source])
            .score(harmonised[~is_source], y[~is_source])
        )
    assert fitted.correction_ == "classes"
    assert (fitted.validation_["classes"] < fitted.validation_["columns"]).all()
    assert 1 - accuracy["auto"] < min(0.05, 0.6 * (1 - accuracy["columns"]))


def test_class_correction_covers_all_sources():
    rng = np.random.default_rng(0)
    site, y = np.repeat(np.arange(60), 30), np.arange(1800) % 2
    X = (4 * np.eye(2, 3) + rng.normal(size=(60, 2, 3)))[site, y] + rng.normal(size=(1800, 3))
    fitted = Harmonizer(random_state=0).fit(X, y, site)
    assert fitted.correction_ == "classes"
    assert len(fitted.validation_) == 60


def test_row_correction_is_independent_of_its_label(class_shifts):
    X, y, site = (part[:720] for part in class_shifts)
    X = np.vstack([X[:1], X[:-1]])  # the first two rows are equal, and differ in their label
    harmonizer = Harmonizer(correction="classes", random_state=0)
    harmonised = harmonizer.fit_transform(X, np.r_[1, y[:-1]], np.r_[0, site[:-1]])
    assert_allclose(harmonised[0], harmonised[1])


def test_outlier_has_bounded_influence(class_shifts):
    X, y, site = class_shifts
    fitted = Harmonizer(random_state=0).fit(X[site < 4], y[site < 4], site[site < 4])
    X_new = X[site == 4]
    contaminated = X_new.copy()
    contaminated[0, 0] = 1e9
    changes = np.abs(fitted.transform(contaminated) - fitted.transform(X_new))
    assert changes[1:].mean() < 0.1
    assert changes[0, 1:].max() < 5
