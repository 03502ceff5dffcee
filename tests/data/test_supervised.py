"""What the encoder learns from labels."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import Ridge

from skda import AugmentedDAGClassifier, ManifoldReconstructionClassifier
from skda._data.encoding import Labels, TableEncoder, infer_column_kinds
from skda._data.encoding.ridge import solve_ridge
from skda._data.targets import ClassificationTarget

N_ROWS = 1200
DOMAIN = np.arange(N_ROWS) % 4


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def fit(X, y, domain=DOMAIN):
    outcome, codes = ClassificationTarget.read(y, len(y))
    encoder = TableEncoder()
    X = X if sparse.issparse(X) or isinstance(X, pd.DataFrame) else pd.DataFrame({"a": X})
    return encoder, encoder.fit_pack(X, Labels(codes, outcome, domain))


def make_many_levels(rng, y):
    noisy = np.where(rng.random(len(y)) < 0.04, rng.permutation(y), y)
    return pd.DataFrame({"a": [f"c{3 * rng.integers(20) + label}" for label in noisy]})


def make_free_text(rng, y):
    filler = rng.integers(200, size=(len(y), 4))
    notes = [
        f"w{a} w{b}, Sign{label}! w{c} w{d}" for label, (a, b, c, d) in zip(y, filler, strict=True)
    ]
    return pd.DataFrame({"a": notes})


def make_wide_matrix(rng, y):
    rare = np.arange(len(y)), 200 * y + rng.integers(120, size=len(y))
    signal = sparse.csr_array((np.ones(len(y)), rare), shape=(len(y), 600))
    return sparse.hstack([signal, sparse.random(len(y), 3000, 0.001, random_state=rng)]).tocsr()


def make_missing_values(rng, y):
    return pd.DataFrame({"a": np.where(y == 1, np.nan, rng.normal(size=len(y)))})


def make_presence_column(rng, y):
    return pd.DataFrame({"a": np.where(y == 1, 1, np.nan)})


def make_genotypes(rng, y):
    return pd.DataFrame({"a": np.where(y == 1, "aa", rng.choice(["AA", "Aa", "AB"], len(y)))})


SCORED = [make_many_levels, make_free_text, make_wide_matrix]


@pytest.mark.parametrize("model", [AugmentedDAGClassifier, ManifoldReconstructionClassifier])
@pytest.mark.parametrize(
    ("make", "n_classes"),
    [
        (make_many_levels, 3),
        (make_free_text, 3),
        (make_wide_matrix, 2),
        (make_missing_values, 2),
        (make_presence_column, 2),
        (make_genotypes, 2),
    ],
)
def test_classifier_learns_from_encoded_column(rng, model, make, n_classes):
    y = rng.integers(n_classes, size=N_ROWS + 200)
    X = make(rng, y)
    fitted = model(random_state=0).fit(X[:N_ROWS], y[:N_ROWS], DOMAIN)
    assert fitted.score(X[N_ROWS:], y[N_ROWS:]) > 0.9


@pytest.mark.parametrize("make", SCORED)
@pytest.mark.parametrize("domain", [DOMAIN, 0 * DOMAIN], ids=["sources", "one source"])
def test_training_scores_do_not_leak_labels(rng, make, domain):
    X, y = make(rng, rng.integers(2, size=N_ROWS)), rng.integers(2, size=N_ROWS)
    encoder, packed = fit(X, y, domain)
    assert abs(np.corrcoef(np.nan_to_num(packed[:, -1]), y)[0, 1]) < 0.1
    assert np.corrcoef(np.nan_to_num(encoder.pack(X)[:, -1]), y)[0, 1] > 0.15


def test_solve_ridge_matches_scikit_learn(rng):
    design = sparse.random(300, 50, 0.2, format="csr", random_state=rng)
    targets = rng.normal(size=(300, 3))
    expected = Ridge(8, fit_intercept=False).fit(design.toarray(), targets).coef_.T
    assert_allclose(solve_ridge(design, targets, 8), expected, atol=0.005)


@pytest.mark.parametrize(
    ("rates", "is_evidence"),
    [
        ([(0.1, 0.5)] * 4, True),
        ([(0.1, 0.5)] * 3 + [(1, 1)], True),
        ([(0.3, 0.3)] * 4, False),
        ([(0.1, 0.5)] * 3 + [(0.5, 0.1)], False),
        ([(0, 0)] * 3 + [(0.1, 0.9)], False),
        ([(0, 0)] * 3 + [(1, 1)], False),
        ([(0.1, 0.1)] * 3 + [(0.7, 0.7)], False),
    ],
)
def test_missing_indicator_requires_consistent_association(rng, rates, is_evidence):
    y = (rng.random(N_ROWS) < np.array([0.3, 0.3, 0.3, 0.8])[DOMAIN]).astype(int)
    is_missing = rng.random(N_ROWS) < np.array(rates)[DOMAIN, y]
    X = pd.DataFrame({"a": np.where(is_missing, np.nan, rng.normal(size=N_ROWS))})
    encoder = fit(X, y)[0]
    assert encoder.get_column_names() == ["a", "a_missing"][: 1 + is_evidence]
    assert_array_equal(encoder.columns.plain, [True, False][: 1 + is_evidence])
    assert_array_equal(encoder.find_unknown(encoder.pack(X))[:, 0], is_missing)


@pytest.mark.filterwarnings("ignore::skda.ShiftWarning")
@pytest.mark.parametrize("values", [["p", "q"], [1.0, np.nan], np.linspace(0, 1, 99)])
def test_unmeasured_column_does_not_leak_source_prior(rng, values):
    column = pd.Series(rng.choice(values, N_ROWS)).mask(DOMAIN == 3)
    y = (rng.random(N_ROWS) < np.array([0.3, 0.3, 0.3, 0.9])[DOMAIN]).astype(int)
    X = pd.DataFrame({"a": column, "b": rng.normal(y / 2)})
    model = ManifoldReconstructionClassifier(adaptation="none", random_state=0).fit(X, y, DOMAIN)
    new = pd.DataFrame({"a": np.nan, "b": rng.normal(size=300)})
    assert model.predict_proba(new)[:, 1].mean() < 0.6


def test_uninformative_missing_values_are_kept(rng):
    column = np.where(DOMAIN == 3, np.nan, rng.normal(size=N_ROWS))
    encoder, packed = fit(column, rng.integers(2, size=N_ROWS))
    assert_array_equal(encoder.find_unknown(packed)[:, 0], DOMAIN == 3)


def test_case_variants_across_sources_are_one_category(rng):
    y = rng.integers(2, size=N_ROWS)
    clean = np.array(["No", "Yes"])[y]
    assert_array_equal(fit(np.where(DOMAIN, clean, np.char.upper(clean)), y)[1], fit(clean, y)[1])


def test_layout_of_features_with_several_variables(rng):
    y = rng.integers(3, size=N_ROWS)
    X = pd.DataFrame(
        {
            "code": make_many_levels(rng, y)["a"],
            "sex": rng.choice(["f", "m"], N_ROWS),
            "dose": make_missing_values(rng, y)["a"],
            "day": pd.to_datetime(rng.integers(999, size=N_ROWS), unit="D"),
            "box": make_presence_column(rng, y)["a"],
        }
    )
    encoder, packed = fit(X, y)
    columns = encoder.columns
    assert_array_equal(columns.origin, [0, 0, 0, 1, 2, 2, 3, 4])
    assert_array_equal(np.flatnonzero(columns.plain), [4])
    assert_array_equal(columns.get_indices(["sex", "dose"]), [3, 4, 5, 6])
    assert columns.pack(columns.unpack(packed)).shape == X.shape
    decoded = encoder.inverse_transform(encoder.transform(X))
    pd.testing.assert_frame_equal(decoded[["sex", "dose", "box"]], X[["sex", "dose", "box"]])
    assert_allclose(encoder.pack(X.assign(code=decoded["code"])), encoder.pack(X), atol=1e-9)
    unknown = encoder.find_unknown(encoder.pack(X[:1].assign(code="new", sex="x", dose=1)))
    assert_array_equal(unknown[0], columns.origin < 2)


def test_sample_returns_original_columns_and_categories(rng):
    y = rng.integers(2, size=N_ROWS)
    X = make_many_levels(rng, y).assign(
        dose=make_missing_values(rng, y)["a"], note=make_free_text(rng, y)["a"]
    )
    settings = {"width": 8, "steps": 4, "batch_size": 32}
    model = AugmentedDAGClassifier(
        graph="supernode", mechanism="cgan", adaptation="full", network_params=settings
    )
    rows = model.set_params(random_state=0).fit(X, y, DOMAIN).adapt(X[:99]).sample(20, 0)[0]
    assert list(rows) == list(X)
    assert set(rows["a"]) <= set(X["a"])


def test_encoder_stores_no_text_or_unique_identifier(rng):
    y = rng.integers(2, size=N_ROWS)
    X = make_free_text(rng, y).assign(id=[f"patient{i}" for i in range(N_ROWS)])
    assert infer_column_kinds(X) == {"a": "text", "id": "category"}
    stored = pickle.dumps(fit(X, y)[0])
    assert b"patient" not in stored
    assert b"sign" not in stored.lower()


def test_encoder_ignores_zero_weight_rows(rng):
    y = rng.integers(2, size=N_ROWS)
    X, kept = make_many_levels(rng, y), rng.random(N_ROWS) < 0.5
    kept[:4] = True
    model = ManifoldReconstructionClassifier(random_state=0)
    expected = model.fit(X[kept], y[kept], DOMAIN[kept]).predict_proba(X)
    assert_allclose(model.fit(X, np.where(kept, y, 1 - y), DOMAIN, kept).predict_proba(X), expected)


def test_sparse_and_dense_input_encode_identically(rng):
    y = rng.integers(2, size=N_ROWS)
    narrow, wide = (
        sparse.random(N_ROWS, 20, 0.3, random_state=rng),
        make_wide_matrix(rng, y)[:, :600],
    )
    assert_array_equal(fit(narrow, y)[1], fit(pd.DataFrame(narrow.toarray()), y)[1])
    encoder = fit(wide, y)[0]
    frame = pd.DataFrame(wide.toarray()).astype(pd.SparseDtype(float, 0))
    for other in (wide.toarray(), sparse.coo_matrix(wide), frame):
        assert_allclose(encoder.pack(other), encoder.pack(wide))


def test_wide_sparse_matrix_is_not_densified(rng):
    X = sparse.random(N_ROWS, 50_000, 0.001, format="csr", random_state=rng)
    tracemalloc.start()
    fit(X, rng.integers(2, size=N_ROWS))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * N_ROWS * 50_000 / 20
