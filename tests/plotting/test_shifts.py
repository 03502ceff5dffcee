import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.linear_model import LinearRegression

from skda import AugmentedDAGClassifier
from skda.baselines import PoolSVM
from skda.plotting import plot_shifts


def get_shift_table(*arguments, **options):
    ax = plot_shifts(*arguments, ax=Figure().subplots(), **options)
    ax.figure.draw_without_rendering()
    names = [text.get_text() for text in ax.get_yticklabels()]
    return pd.DataFrame(ax.images[0].get_array().filled(np.nan), names)


def test_a_shift_of_one_class_in_one_feature_comes_first(make_shifted_domains):
    X, y, _ = make_shifted_domains(n_domains=1, n_rows=400)
    new = X + np.outer(y == 1, [0, 0, -1, 0])
    shifts = get_shift_table(
        PoolSVM(random_state=0).fit(X, y).adapt(new), X, y, new, max_features=3
    )
    assert shifts.index[0] == "x2"
    np.testing.assert_allclose(shifts, [[0, -1], [0, 0], [0, 0]], atol=0.15)


def test_a_sparse_matrix_is_shown_like_its_dense_form(make_shifted_domains):
    X, y, _ = make_shifted_domains(n_domains=1)
    model, new = PoolSVM(random_state=0).fit(X, y), X + np.arange(4) / 4
    shifts = get_shift_table(model, sparse.csr_array(X), y, sparse.csr_array(new))
    pd.testing.assert_frame_equal(shifts, get_shift_table(model, X, y, new))


def test_a_change_of_class_prior_is_no_shift(make_shifted_domains):
    X, y, _ = make_shifted_domains(n_domains=1, n_rows=400)
    X[:, 0] += 5 * (y == 0)
    new = np.vstack([X, X[y == 1], X[y == 1]])
    assert get_shift_table(PoolSVM(random_state=0).fit(X, y), X, y, new).abs().max(axis=None) < 0.1


def test_raw_tables_show_categories_and_missing_values_but_not_the_domains(site_table):
    frame, y = site_table
    frame = frame.assign(fee=np.resize(["$^$", "none"], len(y)), constant=1.0)
    labels = np.array(["$^$", "well"])[y]
    model = PoolSVM(domain_column="site", random_state=0).fit(frame, labels)
    new = frame.assign(site="west", fee="$^$", d=np.nan)
    shifts = get_shift_table(model.adapt(new), frame, labels, new)
    assert set(shifts.index) == {*"abcd", "constant", "fee_$^$", "fee_none"}
    assert shifts.loc["fee_$^$"].min() > 0.5
    assert shifts.loc["d"].isna().all()
    with pytest.raises(ValueError, match="other classes"):
        plot_shifts(model, frame, y, new)


def test_ticks_show_the_class_prior_regardless_of_class_weights(make_shifted_domains):
    X, y, groups = make_shifted_domains(n_domains=3)
    X += np.random.default_rng(0).normal(0, 2, X.shape)
    model = AugmentedDAGClassifier(class_weight={0: 1, 1: 20}, random_state=0).fit(X, y, groups)
    adapted = model.adapt(X[:60])
    for estimator in (model, adapted):
        ticks = plot_shifts(estimator, X, y, X[:60], ax=Figure().subplots()).get_xticklabels()
        actual = [tick.get_text().split()[-1] for tick in ticks]
        assert actual == [f"{fraction:.0%}" for fraction in adapted.class_prior_]


def test_a_regressors_shifts_are_per_quintile_and_not_its_shrinkage():
    first, second, noise = np.random.default_rng(0).normal(size=(3, 3000))
    X, y = np.c_[first, second], first + noise
    shifts = get_shift_table(LinearRegression().fit(X, y), X, y, X + np.array([0, 1]))
    np.testing.assert_allclose(shifts, [[1] * 5, [0] * 5], atol=0.1)
