import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skda._data.targets import ClassificationTarget
from skda._data.validation import check_domains, has_column, infer_domain_column, split_domains
from skda.baselines import DistComb

TABLE = pd.DataFrame({"x": [1.0, 2, 3, 4], "site": list("aabb"), "year": [1, 2, 1, 1]})
PAIRS = [("a", 1), ("a", 2), ("b", 1), ("b", 1)]
LIBRARIES = {
    "pandas": pd.DataFrame,
    "polars": pl.from_pandas,
    "arrow": pa.table,
    "batch": pa.record_batch,
}


@pytest.fixture(params=LIBRARIES)
def convert(request):
    return LIBRARIES[request.param]


def test_split_domains_with_several_columns(convert):
    features, domains = split_domains(convert(TABLE), None, ["site", "year"])
    assert (list(features), list(domains)) == (["x"], PAIRS)
    assert infer_domain_column(convert(TABLE), convert(TABLE[["site", "year"]])) == ("site", "year")
    with pytest.raises(ValueError, match="'year' is not in X"):
        split_domains(convert(TABLE[["x", "site"]]), None, ["site", "year"])


@pytest.mark.parametrize(
    "groups",
    [PAIRS, np.array(PAIRS, dtype=object), pd.MultiIndex.from_tuples(PAIRS), pd.Series(PAIRS)],
    ids=lambda groups: type(groups).__name__,
)
def test_check_domains_with_several_columns(groups):
    assert list(check_domains(groups, 4)) == PAIRS


def test_check_domains_broadcasts_tuple_and_rejects_missing_value():
    assert list(check_domains(("a", 1), 3)) == [("a", 1)] * 3
    with pytest.raises(ValueError, match="missing in 1 rows"):
        check_domains([("a", 1), ("a", None)], 2)


def test_feature_names_are_kept_for_each_library(convert, make_shifted_domains):
    X, y, groups = make_shifted_domains()
    frame = pd.DataFrame(X, columns=list("abcd")).assign(site=groups // 2, year=groups % 2)
    expected = DistComb(random_state=0).fit(X, y, groups).predict_proba(X, groups)
    model = DistComb(domain_column=["site", "year"], random_state=0).fit(convert(frame), y)
    assert_array_equal(model.feature_names_in_, list("abcd"))
    assert list(model.domains_) == [(0, 0), (0, 1), (1, 0), (1, 1)]
    assert_allclose(model.predict_proba(convert(frame)), expected, atol=1e-6)
    with pytest.raises(ValueError, match="same order"):
        model.predict(convert(frame.iloc[:, ::-1]))


@pytest.mark.parametrize("column", [None, "site"])
def test_list_of_tables_error_suggests_concat(convert, column):
    with pytest.raises(ValueError, match=r"pd\.concat"):
        DistComb(domain_column=column).fit([convert(TABLE)] * 2, [0, 1] * 4)


@pytest.mark.parametrize("labels", [[False, True], [1, 2], [1.0, 2.0], ["a", "b"]])
def test_object_labels_keep_their_type(labels):
    classes = ClassificationTarget.read(np.array(labels, dtype=object), 2)[0].labels.tolist()
    assert (classes, type(classes[0])) == (labels, type(labels[0]))


def test_labels_of_mixed_types_are_rejected():
    with pytest.raises(ValueError, match="y holds int and str"):
        ClassificationTarget.read(pd.Series([1, "a"]), 2)


def test_dask_frame_is_read_without_warning():
    with warnings.catch_warnings(action="error"):
        features, domains = split_domains(dd.from_pandas(TABLE, 2), None, ["site", "year"])
        assert has_column(dd.from_pandas(TABLE, 2), "site")
    assert (features["x"].tolist(), list(domains)) == ([1, 2, 3, 4], PAIRS)
