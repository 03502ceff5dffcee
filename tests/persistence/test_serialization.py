"""Every supported value survives the object table with its type, and shared values stay shared."""

import datetime
import json
from collections import Counter, OrderedDict, deque
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as array_strategies
from scipy import sparse

from skda._persistence.classes import ClassResolver
from skda._persistence.serialization import deserialize_objects, serialize_objects

SEEDED = settings(derandomize=True, deadline=None, max_examples=100, database=None)


def round_trip(value, trusted=()):
    table, members, foreign_objects, _ = serialize_objects(value)
    assert not foreign_objects
    table = json.loads(json.dumps(table, allow_nan=False))
    return deserialize_objects(table, members.get, [], ClassResolver(trusted))


SCALARS = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.text(),
    st.binary(),
    st.dates(),
    st.datetimes(),
    st.timedeltas(),
    st.decimals(allow_nan=False),
    st.fractions(),
)
VALUES = st.recursive(
    SCALARS,
    lambda items: st.one_of(
        st.lists(items), st.lists(items).map(tuple), st.dictionaries(SCALARS, items)
    ),
    max_leaves=12,
)


@SEEDED
@given(VALUES)
def test_round_trip_nested_values(value):
    assert repr(round_trip(value)) == repr(value)


@st.composite
def draw_transposed_array(draw):
    dtypes = st.sampled_from(["?", "i1", "u8", "f2", "f4", "f8", "c16", "U3", "S2", "M8[s]"])
    shapes = array_strategies.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=3)
    array = draw(array_strategies.arrays(dtypes, shapes))
    return array.transpose(draw(st.permutations(range(array.ndim))))


@SEEDED
@given(st.lists(draw_transposed_array(), max_size=5))
def test_round_trip_arrays_with_memory_layout(arrays):
    for actual, expected in zip(round_trip(arrays), arrays, strict=True):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        assert actual.tobytes() == expected.tobytes()
        assert actual.flags.f_contiguous == expected.flags.f_contiguous
        assert actual.flags.c_contiguous == expected.flags.c_contiguous
        assert actual.flags.writeable


@pytest.mark.parametrize(
    "value",
    [
        np.float32(0.1),
        np.str_("é"),
        np.bool_(True),
        np.dtype("f4"),
        np.array([(1, "a"), None, "b"], dtype=object),
        np.array(["a", "bc"], dtype=np.dtypes.StringDType()),
        frozenset({1, 2}),
        OrderedDict(b=1, a=2),
        Counter("aab"),
        deque([1], 3),
        slice(None, 3),
        range(4),
        1j,
        Decimal("1.10"),
        Fraction(1, 3),
        UUID(int=7),
        Path("checkpoints"),
        datetime.time(1, 2, tzinfo=datetime.UTC),
        datetime.datetime(2020, 10, 25, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Zurich")),
        pd.NA,
        pd.NaT,
        pd.Timestamp("2020-01-01 00:00:00.000000001"),
        pd.Timestamp("2020-01-01", tz="Asia/Tokyo"),
        pd.Timedelta("1 day"),
        pd.Period("2020Q1"),
        pd.Interval(0, 1.5, "left"),
        pd.CategoricalDtype(["b", "a"], ordered=True),
        pd.Index([(1, 2), (3, 4)], tupleize_cols=False, name="pair"),
        pd.Index(["a", "b"], dtype=object),
        pd.Index([]),
    ],
    ids=repr,
)
def test_round_trip_single_value(value):
    actual = round_trip(value)
    assert (type(actual), repr(actual)) == (type(value), repr(value))


@pytest.mark.parametrize("row_count", [0, 3])
def test_round_trip_frame(row_count):
    columns = {
        "float": [0.5, np.nan, 1],
        "str": ["a", None, "b"],
        "string": pd.array(["a", None, "b"], "string"),
        "object": pd.Series(["a", None, "b"], dtype=object),
        "nullable": pd.array([2**60 + 1, None, 3], "Int64"),
        "arrow": pd.array([1, None, 3], "int32[pyarrow]"),
        "arrow_text": pd.Series(["a", None, "b"]).convert_dtypes(dtype_backend="pyarrow"),
        "category": pd.Categorical(["x", None, "y"], ["y", "x", "z"], ordered=True),
        "interval": pd.cut([1, 2, 3], 2),
        "date": pd.date_range("2020", periods=3, unit="s"),
        "zoned": pd.date_range("2020", periods=3, tz="Europe/Zurich"),
        "period": pd.period_range("2020", periods=3, freq="M"),
        "sparse": pd.arrays.SparseArray([0, 0, 1]),
    }
    index = pd.MultiIndex.from_tuples([("a", 1), ("a", 1), ("b", 2)], names=["site", None])
    frame = pd.DataFrame(columns).set_axis(index).rename(columns={"str": "float"})[:row_count]
    pd.testing.assert_frame_equal(round_trip(frame), frame)
    pd.testing.assert_series_equal(round_trip(frame["object"]), frame["object"])


def test_round_trip_sparse_matrix():
    matrix = sparse.random_array((5, 4), density=0.4, format="csc", rng=0)
    actual = round_trip(matrix)
    assert type(actual) is sparse.csc_array
    np.testing.assert_array_equal(actual.toarray(), matrix.toarray())


@pytest.mark.parametrize("make_rng", [np.random.default_rng, np.random.RandomState])
def test_random_generator_resumes(make_rng):
    (rng := make_rng(0)).normal()
    np.testing.assert_array_equal(round_trip(rng).normal(size=3), rng.normal(size=3))


class Color(Enum):
    RED = 1


class Pair(NamedTuple):
    first: object
    second: object = 2


@dataclass(frozen=True, slots=True)
class Slotted:
    value: object


@dataclass(frozen=True)
class Cached:
    value: object

    def __post_init__(self):
        CONSTRUCTED.append(self)

    @cached_property
    def function(self):
        return lambda: self.value


CONSTRUCTED = []


def test_instances_skip_constructor_and_cached_properties():
    value = Cached(Pair(Slotted(1), Color.RED))
    assert value.function() == value.value
    CONSTRUCTED.clear()
    actual = round_trip(value, [Cached, Pair, Slotted, Color])
    assert actual == value
    assert type(actual.value) is Pair
    assert not CONSTRUCTED


def test_added_field_takes_its_default():
    table, members, *_ = serialize_objects(Pair(1, 5))
    del table[0][3]["second"]
    assert deserialize_objects(table, members.get, [], ClassResolver([Pair])) == (1, 2)


def test_shared_values_stay_shared():
    array, items = np.arange(3), [1]
    first, second = round_trip([(array, items), (array, items)])
    assert first[0] is second[0]
    assert first[1] is second[1]


def test_cycle_raises():
    (items := []).append(items)
    with pytest.raises(TypeError, match="refers to itself"):
        serialize_objects(items)
