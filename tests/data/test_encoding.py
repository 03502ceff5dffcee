import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import OneHotEncoder

from skda._data.encoding import TableEncoder
from skda._data.encoding.scaling import Scaling
from skda._numerics.sampling import sample_by_content, sample_strata

VALUES = np.random.default_rng(0).integers(20, size=200)


def encode(X):
    return TableEncoder().fit(X).transform(X)


@pytest.mark.parametrize(
    "column",
    [
        VALUES * 1e-8,
        VALUES * 1e8 + 5,
        VALUES.astype(np.float32),
        VALUES.astype(np.uint8),
        VALUES.astype(object),
        pd.array(VALUES, dtype="Int64"),
        pd.array(VALUES, dtype="int32[pyarrow]"),
        pd.to_timedelta(VALUES, "h"),
        pd.to_datetime(VALUES, unit="D"),
        pd.to_datetime(VALUES, unit="D", utc=True),
        pd.to_datetime(VALUES, unit="D").date,
    ],
    ids=lambda column: str(column.dtype),
)
def test_encoding_is_invariant_to_unit_and_dtype(column):
    assert_allclose(encode(pd.DataFrame({"a": column})), encode(VALUES[:, None]), atol=1e-9)


def test_scaling_compresses_only_heavy_tails():
    normal = np.random.default_rng(0).normal(size=2000)
    light, heavy, contaminated = encode(np.c_[normal, normal**5, np.r_[normal[1:], 1e12]]).T
    assert np.corrcoef(light, normal)[0, 1] > 0.999
    assert np.abs(heavy).max() < 8
    assert contaminated[:-1].std() > 0.5


def test_scaling_keeps_zero_inflated_values_distinct():
    encoded = encode(np.r_[np.zeros(190), np.arange(1, 11)][:, None])
    assert len(np.unique(encoded)) == 11


def test_infrequent_and_unseen_categories_share_a_code():
    frame = pd.DataFrame(
        {"colour": ["red", "red", "blue", "blue", None, None, "rare"], "x": np.arange(7.0)}
    )
    encoder = TableEncoder().fit(frame)
    assert_array_equal(encoder.columns.feature_names_by_column, ["colour"] * 4 + ["x"])
    assert_array_equal(encoder.columns.discrete, [True] * 4 + [False])
    new = encoder.transform(pd.DataFrame({"colour": ["unseen", "rare", "red"], "x": np.nan}))
    assert_array_equal(new[0], new[1])
    assert not np.array_equal(new[1, :4], new[2, :4])
    assert np.isnan(new[:, 4]).all()


def test_unique_strings_encode_as_constant_column():
    assert_array_equal(
        encode(pd.DataFrame({"id": [f"p{i}" for i in range(50)]})), np.zeros((50, 1))
    )


def test_missing_value_does_not_rename_integer_categories():
    encoder = TableEncoder().fit(pd.DataFrame({"grade": pd.Categorical([1, 1, 2, 2])}))
    assert_array_equal(encoder.transform(pd.DataFrame({"grade": [2, np.nan]})), [[0, 1], [0, 0]])


def test_sample_by_content_ignores_order_and_keeps_fractions():
    X = np.repeat([[0.0, 1.0], [1.0, 0.0]], [900, 100], axis=0)
    shuffled = np.random.default_rng(0).permutation(X)
    sample = X[sample_by_content(X, 50)]
    assert_array_equal(sample, shuffled[sample_by_content(shuffled, 50)])
    assert sample[:, 0].sum() == 5


def test_sample_strata_keeps_singleton_stratum():
    strata = np.r_[np.zeros(999, dtype=int), 2]
    rows = sample_strata(strata, 10, np.random.default_rng(0))
    assert_array_equal(np.bincount(strata[rows]), [10, 0, 1])


def test_sample_strata_is_uniform_with_exact_sizes():
    rng = np.random.default_rng(0)
    strata = rng.permutation(np.repeat([0, 1, 2], [800, 190, 10]))
    samples = [sample_strata(strata, 125, rng) for _ in range(400)]
    assert {tuple(np.bincount(strata[rows])) for rows in samples} == {(100, 24, 2)}
    counts = np.bincount(np.concatenate(samples))[strata == 0]
    assert counts.var() == pytest.approx(400 / 8 * 7 / 8, rel=0.15)


@pytest.mark.parametrize("dtype", [object, "string[pyarrow]", "category"])
@pytest.mark.parametrize("n_values", [5, 80])
def test_indicators_match_one_hot_encoder(dtype, n_values):
    rng = np.random.default_rng(0)
    words = np.array([f"w{i}" for i in range(n_values)])
    old = pd.DataFrame({"word": np.repeat(words, rng.permutation(n_values) + 1)})
    new = pd.DataFrame({"word": [*words, "unseen"]})
    reference = OneHotEncoder(
        min_frequency=2, max_categories=32, handle_unknown="infrequent_if_exist"
    ).fit(old)
    encoded = TableEncoder().fit(old.astype(dtype)).transform(new.astype(dtype))
    assert_array_equal(encoded, reference.transform(new).toarray())


def test_packed_table_round_trip():
    frame = pd.DataFrame(
        {"a": [f"w{v}" if v else None for v in VALUES], "x": VALUES**2.0, "b": ["p", "q"] * 100}
    )
    encoder = TableEncoder().fit(frame)
    packed, encoded = encoder.pack(frame), encoder.transform(frame)
    assert (packed.shape, encoded.shape) == ((200, 3), (200, 23))
    assert_array_equal(encoder.columns.pack(encoded), packed)
    assert encoder.get_column_names()[-3:] == ["x", "b_p", "b_q"]
    pd.testing.assert_frame_equal(encoder.inverse_transform(encoded), frame, check_dtype=False)


def test_log_scaling_applies_to_log_normal_but_not_bimodal_column():
    rng = np.random.default_rng(0)
    is_detected = rng.random(2000) < 0.4
    signal = np.where(is_detected, rng.normal(0.6, 0.15, 2000), rng.uniform(0.009, 0.011, 2000))
    numbers = np.c_[rng.lognormal(size=2000), signal]
    scaled = Scaling.fit(numbers).transform(numbers)
    assert np.corrcoef(scaled[:, 0], np.log(numbers[:, 0]))[0, 1] > 0.9999
    assert np.corrcoef(scaled[is_detected, 1], signal[is_detected])[0, 1] > 0.999
    assert scaled[is_detected, 1].std() > 0.9 * signal[is_detected].std() / signal.std()
