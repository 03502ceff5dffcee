"""The data types of Python, NumPy, SciPy, pandas and torch that a model file holds directly.

A codec converts a value to a sequence of simpler values and back, through public interfaces only.
Its name is part of the file format.
"""

import datetime
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Iterable
from decimal import Decimal
from fractions import Fraction
from itertools import batched, chain
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from scipy import sparse


class Codec(NamedTuple):
    type: Any
    encode: Callable[[Any], Iterable[Any]]
    decode: Callable[..., Any]
    """Takes the results of `encode` as positional arguments."""


def find_codec_name(value: Any) -> str | None:
    """Return the key in `CODECS` for a value. A subclass with state of its own has none."""
    cls = type(value)
    if name := _NAME_BY_TYPE.get(cls):
        return name
    library = cls.__module__.partition(".")[0]
    if library == "torch":
        return {"Tensor": "tensor", "Parameter": "parameter"}.get(cls.__name__)
    if library in {"numpy", "pandas", "pathlib"}:
        for name in ("scalar", "dtype", "index", "extension_array", "path"):
            if isinstance(value, CODECS[name].type):
                return name
    return None


def _make_text_codec(cls: Any, parse: Callable[[str], Any] | None = None) -> Codec:
    return Codec(cls, lambda value: [str(value)], parse or cls)


def _make_field_codec(cls: Any, *names: str) -> Codec:
    return Codec(cls, attrgetter(*names), cls)


def _make_collection_codec(cls: type) -> Codec:
    return Codec(cls, list, lambda *items: cls(items))


def _make_mapping_codec(cls: type) -> Codec:
    return Codec(
        cls,
        lambda mapping: chain.from_iterable(mapping.items()),
        lambda *items: cls(dict(batched(items, 2, strict=True))),
    )


def _make_sparse_codec(cls: type) -> Codec:
    def decode(shape: tuple[int, int], *arrays: np.ndarray) -> Any:
        matrix = cls(arrays, shape=shape)
        matrix.check_format()
        return matrix

    return Codec(cls, attrgetter("shape", "data", "indices", "indptr"), decode)


def _decode_object_array(shape: tuple[int, ...], is_text: bool, *items: Any) -> np.ndarray:
    array = np.fromiter(items, object, len(items)).reshape(shape)
    return array.astype(np.dtypes.StringDType()) if is_text else array


def _get_values(values: pd.Series | pd.Index) -> Any:
    return values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array


def _encode_extension_array(array: Any) -> list[Any]:
    # pandas would parse the name of Arrow's string type as its own string type.
    name = "utf8[pyarrow]" if str(array.dtype) == "string[pyarrow]" else str(array.dtype)
    try:
        pd.api.types.pandas_dtype(name)
    except TypeError, NotImplementedError:  # pandas parses no name of a nested or decimal type.
        name = "object"
    return [np.asarray(array, dtype=object), name]


def _encode_frame(frame: pd.DataFrame) -> list[Any]:
    return [frame.index, frame.columns, *(_get_values(column) for _, column in frame.items())]


def _decode_frame(index: pd.Index, columns: pd.Index, *arrays: Any) -> pd.DataFrame:
    series = {i: pd.Series(array, dtype=array.dtype) for i, array in enumerate(arrays)}
    return pd.DataFrame(series, range(len(index))).set_axis(index).set_axis(columns, axis=1)


def _decode_timestamp(value: np.datetime64, zone: datetime.tzinfo | None) -> pd.Timestamp:
    return pd.Timestamp(value, tz="UTC").tz_convert(zone)


def _decode_generator(state: dict[str, Any]) -> np.random.Generator:
    names = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
    bit_generator = {name: getattr(np.random, name) for name in names}[state["bit_generator"]](0)
    bit_generator.state = state
    return np.random.Generator(bit_generator)


def _decode_random_state(state: dict[str, Any]) -> np.random.RandomState:
    random_state = np.random.RandomState(_decode_generator(state).bit_generator)
    random_state.set_state(state)
    return random_state


def _encode_tensor(tensor: Any) -> list[np.ndarray]:
    return [tensor.detach().cpu().numpy()]


def _decode_tensor(array: np.ndarray) -> Any:
    import torch

    return torch.from_numpy(array)


def _decode_parameter(array: np.ndarray) -> Any:
    import torch

    return torch.nn.Parameter(torch.from_numpy(array))


CODECS = {
    **{cls.__name__: _make_collection_codec(cls) for cls in (list, tuple, set, frozenset)},
    **{cls.__name__: _make_mapping_codec(cls) for cls in (dict, OrderedDict, Counter)},
    **{cls.__name__: _make_text_codec(cls) for cls in (float, complex, Decimal, Fraction, UUID)},
    **{cls.__name__: _make_field_codec(cls, "start", "stop", "step") for cls in (slice, range)},
    **{
        cls.__name__: _make_sparse_codec(cls)
        for cls in (sparse.csr_array, sparse.csc_array, sparse.csr_matrix, sparse.csc_matrix)
    },
    "bytes": Codec(bytes, lambda value: [value.hex()], bytes.fromhex),
    "deque": Codec(deque, lambda value: [list(value), value.maxlen], deque),
    "path": _make_text_codec(Path),
    "date": _make_field_codec(datetime.date, "year", "month", "day"),
    "time": _make_field_codec(datetime.time, "hour", "minute", "second", "microsecond", "tzinfo"),
    "datetime": Codec(
        datetime.datetime,
        lambda value: [value.date(), value.timetz(), value.fold],
        lambda date, time, fold: datetime.datetime.combine(date, time).replace(fold=fold),
    ),
    "timedelta": _make_field_codec(datetime.timedelta, "days", "seconds", "microseconds"),
    "timezone": Codec(datetime.timezone, lambda zone: [zone.utcoffset(None)], datetime.timezone),
    "ZoneInfo": _make_text_codec(ZoneInfo),
    "scalar": Codec(np.generic, lambda value: [np.asarray(value)], lambda array: array[()]),
    "dtype": _make_text_codec(np.dtype),
    "object_array": Codec(
        np.ndarray,
        lambda array: [array.shape, array.dtype.kind == "T", *array.flat],
        _decode_object_array,
    ),
    "Generator": Codec(
        np.random.Generator, lambda rng: [rng.bit_generator.state], _decode_generator
    ),
    "RandomState": Codec(
        np.random.RandomState, lambda rng: [rng.get_state(legacy=False)], _decode_random_state
    ),
    "NA": Codec(type(pd.NA), lambda _: [], lambda: pd.NA),
    "NaT": Codec(type(pd.NaT), lambda _: [], lambda: pd.NaT),
    "Timestamp": Codec(pd.Timestamp, attrgetter("asm8", "tzinfo"), _decode_timestamp),
    "Timedelta": Codec(pd.Timedelta, lambda value: [value.asm8], pd.Timedelta),
    "Period": Codec(
        pd.Period,
        attrgetter("ordinal", "freqstr"),
        lambda ordinal, freq: pd.Period(ordinal=ordinal, freq=freq),
    ),
    "Interval": _make_field_codec(pd.Interval, "left", "right", "closed"),
    "CategoricalDtype": _make_field_codec(pd.CategoricalDtype, "categories", "ordered"),
    "Categorical": Codec(
        pd.Categorical, attrgetter("codes", "categories", "ordered"), pd.Categorical.from_codes
    ),
    "extension_array": Codec(pd.api.extensions.ExtensionArray, _encode_extension_array, pd.array),
    "index": Codec(
        pd.Index,
        lambda index: [_get_values(index), index.name],
        lambda values, name: pd.Index(values, values.dtype, name=name, tupleize_cols=False),
    ),
    "RangeIndex": Codec(
        pd.RangeIndex,
        attrgetter("start", "stop", "step", "name"),
        lambda start, stop, step, name: pd.RangeIndex(start, stop, step, name=name),
    ),
    "MultiIndex": Codec(
        pd.MultiIndex,
        lambda index: [list(index.levels), list(index.codes), list(index.names)],
        lambda levels, codes, names: pd.MultiIndex(levels, codes, names=names),
    ),
    "Series": Codec(
        pd.Series,
        lambda series: [_get_values(series), series.index, series.name],
        lambda values, index, name: pd.Series(values, index, values.dtype, name),
    ),
    "DataFrame": Codec(pd.DataFrame, _encode_frame, _decode_frame),
    "tensor": Codec(None, _encode_tensor, _decode_tensor),
    "parameter": Codec(None, _encode_tensor, _decode_parameter),
}
_NAME_BY_TYPE = {codec.type: name for name, codec in CODECS.items()}
