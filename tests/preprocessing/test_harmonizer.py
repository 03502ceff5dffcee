"""The transformer's contract."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import LeaveOneGroupOut, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import skda
from skda import Harmonizer

pytestmark = pytest.mark.filterwarnings("ignore::skda.ShiftWarning")


@estimator_checks.parametrize_with_checks(
    [Harmonizer(require_groups=False, random_state=0)],
    expected_failed_checks=lambda _: {
        "check_methods_subset_invariance": "the rows of a batch influence each other"
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X .* feature names")
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_set_output_transform_polars,
    ],
)
def test_scikit_learn_checks_of_names_and_output(check):
    check("Harmonizer", Harmonizer(require_groups=False, random_state=0))


@pytest.fixture(scope="module")
def dataset(make_shifted_domains):
    X, y, groups = make_shifted_domains(shift=2)
    is_source = groups < 3
    return X[is_source], y[is_source], groups[is_source], X[~is_source], y[~is_source]


@pytest.fixture(scope="module", params=["columns", "classes"])
def fitted(request, dataset):
    return Harmonizer(correction=request.param, random_state=0).fit(*dataset[:3])


def test_inverse_transform_restores_source_and_adapted_domain(fitted, dataset):
    X, _, groups, X_new, _ = dataset
    assert_allclose(fitted.inverse_transform(fitted.transform(X, groups), groups), X, atol=1e-9)
    X_new = np.where(np.eye(*X_new.shape), np.nan, X_new)
    assert_allclose(
        fitted.adapt(X_new).inverse_transform(fitted.transform(X_new)), X_new, atol=1e-9
    )
    with pytest.raises(ValueError, match=r"adapt\(X_new\)"):
        fitted.inverse_transform(X_new)


def test_adapted_copy_transforms_row_by_row(fitted, dataset):
    X_new = dataset[3]
    adapted = pickle.loads(pickle.dumps(fitted.adapt(X_new)))
    assert_allclose([adapted.transform(row[None])[0] for row in X_new], fitted.transform(X_new))


def test_transform_is_equivariant_to_units_and_row_order(fitted, dataset):
    X, y, groups, X_new, _ = dataset
    units = np.array([1e-8, 1, 1e8, 3])
    other = sklearn.clone(fitted).fit(X * units, y, groups)
    assert_allclose(
        other.transform(X_new[::-1] * units)[::-1] / units, fitted.transform(X_new), atol=1e-3
    )


@pytest.mark.parametrize("factor", [1e-3, 0.1, 10])
def test_transform_converts_column_unit(dataset, factor):
    X, y, groups, X_new, _ = dataset
    fitted = Harmonizer(random_state=0).fit(X + 50, y, groups)
    X_new = np.where(np.eye(*X_new.shape), np.nan, X_new + 50)
    X_input = X_new * [factor, 1, 1, 1]
    with pytest.warns(skda.ShiftWarning, match="x0: .* another unit"):
        adapted = fitted.adapt(X_input)
    assert_allclose(adapted.transform(X_input), fitted.transform(X_new), atol=0.05)
    assert_allclose(adapted.inverse_transform(adapted.transform(X_input)), X_input)


def test_transform_preserves_constant_column(fitted, dataset):
    X_input = np.c_[dataset[3][:, :3], np.full(len(dataset[3]), -999)]
    with pytest.warns(skda.ShiftWarning, match="x3: .* left out"):
        assert_allclose(fitted.transform(X_input)[:, 3], -999)


def test_model_stores_no_source_row(fitted, dataset):
    payload = pickle.dumps(fitted)
    for X in (
        dataset[0],
        fitted._encoder_.transform(dataset[0]),
        fitted.transform(dataset[0], dataset[2]),
    ):
        assert (
            np.mean([value.tobytes() in payload for value in X.ravel()]) < 0.03
        )  # extremes and medians


@pytest.mark.parametrize(
    "make_batch",
    [
        lambda X: X[:1],
        lambda X: np.repeat(X[:1], 30, axis=0),
        lambda X: X + 1e6,
        lambda X: X * np.nan,
    ],
)
def test_degenerate_batch_gives_finite_output(fitted, dataset, make_batch):
    X_new = make_batch(dataset[3])
    assert_array_equal(np.isfinite(fitted.transform(X_new)), np.isfinite(X_new))


@pytest.mark.parametrize(
    "select_rows",
    [
        lambda y, groups: groups == 0,
        lambda y, groups: (groups == 0) | (y == 0),
        lambda y, groups: y == groups,
        lambda y, groups: np.arange(len(y)) > 58,
    ],
    ids=["one source", "a class in one source", "one class per source", "a source of one row"],
)
def test_degenerate_sources_preserve_class_separation(dataset, select_rows):
    X, y, groups = (part[select_rows(*dataset[1:3])] for part in dataset[:3])
    harmonised = Harmonizer(correction="classes", random_state=0).fit_transform(X, y, groups)
    assert LogisticRegression().fit(harmonised, y).score(harmonised, y) > 0.9


@pytest.mark.parametrize("labelled", [True, False])
def test_only_measurements_change(site_table, labelled):
    frame, y = site_table
    rng = np.random.default_rng(0)
    others = pd.DataFrame(
        {
            "colour": rng.choice(["red", "blue", None], 120),
            "note": [f"row {i}" for i in range(120)],
            "grade": rng.integers(5, size=120),
            "flag": y == 1,
            "day": pd.date_range("2020-01-01", periods=120),
            "dose": [f"{dose:.1f} mg" for dose in rng.uniform(1, 9, 120)],
            "constant": 7,
            "empty": np.nan,
        }
    )
    frame = pd.concat([others, frame], axis=1).assign(
        a=frame["a"].astype("float32"),
        b=(100 * frame["b"]).round().astype("Int64").mask(rng.random(120) < 0.2),
        c=np.where(rng.random(120) < 0.2, 0, 50 + frame["c"]),
    )
    frame.index = others.index = np.arange(120) // 2
    before = frame.copy()
    result = Harmonizer(domain_column="site").fit_transform(frame, y if labelled else None)
    assert_frame_equal(frame, before)
    assert list(result) == list(frame.drop(columns="site"))
    assert_frame_equal(result[others.columns], others)
    assert result.dtypes[list("abc")].tolist() == ["float32", "Float64", "float64"]
    assert result["b"].isna().equals(frame["b"].isna())
    assert (result["c"] == 0).equals(frame["c"] == 0)
    assert (result[["a", "d"]] != frame[["a", "d"]]).mean().min() > 0.5


def test_transform_preserves_sentinel_among_decimal_commas(site_table):
    frame, y = site_table
    is_sentinel = np.arange(120) % 5 == 0
    text = [f"{value:.2f}".replace(".", ",") for value in np.where(is_sentinel, 0, 50 + frame["c"])]
    result = Harmonizer(domain_column="site").fit_transform(frame.assign(c=text), y)
    assert_array_equal(result["c"] == 0, is_sentinel)
    assert result["c"][~is_sentinel].between(40, 60).all()


def test_input_is_neither_modified_nor_aliased(fitted, dataset):
    X, _, groups = dataset[:3]
    X_input = X.copy()
    for method in fitted.transform, fitted.inverse_transform:
        assert not np.shares_memory(method(X_input, groups[0]), X_input)
    assert_array_equal(X_input, X)


def test_domain_column_accepts_list(site_table):
    frame, y = site_table
    frame = frame.assign(year=np.arange(120) % 2)
    fitted = Harmonizer(domain_column=["site", "year"], random_state=0).fit(frame, y)
    assert list(fitted.transform(frame)) == list("abcd")
    assert fitted.source_shifts_.index[0] == (("north", 0), "a")


@pytest.mark.filterwarnings("error")
def test_table_without_measurements_is_unchanged(site_table):
    frame, y = site_table
    table = frame[["site"]].assign(colour=np.array(["red", "blue"])[y])
    assert_frame_equal(Harmonizer(domain_column="site").fit_transform(table, y), table[["colour"]])


@pytest.mark.parametrize("library", ["polars", "pyarrow"])
def test_transform_preserves_table_type(site_table, library):
    frame, y = site_table
    frame = frame.assign(a=frame["a"].mask(frame["b"] > 3), note="text")
    module = pytest.importorskip(library)
    table = module.from_pandas(frame) if library == "polars" else module.table(frame)
    harmonizer = Harmonizer(domain_column="site", random_state=0)
    result = harmonizer.fit_transform(table, y)
    assert type(result) is type(table)
    assert_frame_equal(result.to_pandas(), harmonizer.fit_transform(frame, y), check_dtype=False)


@pytest.mark.parametrize("n_empty", [2, 20_000])
def test_transform_preserves_sparsity(dataset, n_empty):
    X, _, groups = dataset[:3]
    matrix = sparse.hstack([sparse.csr_array((len(X), n_empty)), X], format="csr")
    result = Harmonizer().fit_transform(matrix, groups=groups)
    assert type(result) is type(matrix)
    assert result.nnz == matrix.nnz
    assert_allclose(result[:, n_empty:].toarray(), Harmonizer().fit_transform(X, groups=groups))


def test_pipeline_routes_groups(dataset):
    X, y, groups, X_new, y_new = dataset
    model = make_pipeline(Harmonizer(random_state=0), LogisticRegression())
    expected = model.fit(X, y, harmonizer__groups=groups).predict_proba(X_new)
    assert model.score(X_new, y_new) > 0.9
    assert_allclose(skda.adapt(model, X_new).predict_proba(X_new[:1]), expected[:1])
    with sklearn.config_context(enable_metadata_routing=True):
        assert_allclose(model.fit(X, y, groups=groups).predict_proba(X_new, groups="new"), expected)
        scores = cross_val_score(model, X, y, cv=LeaveOneGroupOut(), params={"groups": groups})
    assert scores.min() >= 0.9

    frame = pd.DataFrame(X, columns=list("abcd")).assign(site=groups.astype(str))
    model.set_params(harmonizer__domain_column="site").set_output(transform="pandas").fit(frame, y)
    assert_allclose(model.predict_proba(pd.DataFrame(X_new, columns=list("abcd"))), expected)
    assert list(model[:-1].get_feature_names_out(frame.columns)) == list("abcd")


BAD_INPUT = {
    "needs the domain of each row": lambda X, y, g: (X, y),
    "one per row": lambda X, y, g: (X, y[1:], g),
    "one domain per row": lambda X, y, g: (X, y, g[1:]),
    "one class only": lambda X, y, g: (X, 0 * y, g),
    "'x0' contains infinity": lambda X, y, g: (np.where(X > 2, np.inf, X)[:, :1], y, g),
    "y is missing": lambda X, y, g: (X, [None, *y[1:]], g),
    "groups is missing": lambda X, y, g: (X, y, [np.nan, *g[1:]]),
}


@pytest.mark.parametrize("message", BAD_INPUT)
def test_invalid_input_raises_and_preserves_fit(fitted, dataset, message):
    before = fitted.transform(dataset[3])
    with pytest.raises(ValueError, match=message):
        fitted.fit(*BAD_INPUT[message](*dataset[:3]))
    assert_array_equal(fitted.transform(dataset[3]), before)


def test_adapt_rejects_unsupported_arguments(fitted, dataset):
    X, _, groups, X_new, y_new = dataset
    with pytest.raises(ValueError, match="pass them as class_prior"):
        fitted.adapt(X_new, y=y_new)
    with pytest.raises(ValueError, match="fitted on classes"):
        Harmonizer().fit(X, groups=groups).adapt(X_new, class_prior=[1])


def test_transform_accepts_record_batch(site_table):
    frame, y = site_table
    batch = pytest.importorskip("pyarrow").RecordBatch.from_pandas(frame)
    harmonizer = Harmonizer(domain_column="site", random_state=0)
    actual = harmonizer.fit_transform(batch, y).to_pandas()
    assert_frame_equal(actual, harmonizer.fit_transform(frame, y))
