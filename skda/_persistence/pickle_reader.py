"""Reading a pickle without importing or calling anything that it names.

Each class or function becomes a subclass of `Record`, which only stores its arguments. Records of
NumPy, pandas, Arrow and torch data are then converted to values here.
"""

import io
import pickle
import pickletools
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import sparse

from skda._persistence.codecs import CODECS


class Record:
    """A pickled call of `record_type`, with the state that the pickle then set on its result."""

    record_type: ClassVar[str]
    record_args: tuple[Any, ...]
    record_state: Any = None
    record_items: dict[Any, Any]

    def __new__(cls, *args: Any) -> Self:
        record = super().__new__(cls)
        record.record_args, record.record_items = args, {}
        return record

    def __setstate__(self, state: Any) -> None:
        self.record_state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.record_items[key] = value


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type[Record]:
        return type("Record", (Record,), {"record_type": f"{module}.{name}"})

    def persistent_load(self, persistent_id: Any) -> Any:
        return persistent_id


def read_pickle(content: bytes, convert: Callable[[str, tuple[Any, ...], Any], Any]) -> Any:
    """Return a pickle's value, in which ``convert(type_name, args, state)`` replaces other objects.

    `convert` is called once per object, after it was called for all that the object holds.
    A reference to a class or a function becomes its qualified name.
    """
    converted: dict[int, Any] = {}

    def convert_value(value: Any) -> Any:
        if isinstance(value, type):
            return value.record_type  # type: ignore[attr-defined]
        if not isinstance(value, Record | dict | list | tuple):
            return value
        if id(value) not in converted:
            converted[id(value)] = convert_container(value)
        return converted[id(value)]

    def convert_container(value: Any) -> Any:
        if isinstance(value, dict):
            return {convert_value(key): convert_value(item) for key, item in value.items()}
        if not isinstance(value, Record):
            return type(value)(map(convert_value, value))
        name, args = value.record_type, convert_value(value.record_args)
        if name == "collections.OrderedDict":
            return OrderedDict(convert_value(value.record_items))
        if name == "_pickle.loads":
            return read_pickle(args[0], convert)
        state = convert_value(value.record_state)
        return (
            _DATA_TYPES[name](state, *args) if name in _DATA_TYPES else convert(name, args, state)
        )

    return convert_value(_load_records(io.BytesIO(content)))


def _load_records(file: io.BytesIO) -> Any:
    # A damaged length or memo index could make the unpickler allocate gigabytes. `genops` checks
    # the lengths, and pickle protocols from 4 write no explicit memo index.
    start = file.tell()
    for opcode, argument, position in pickletools.genops(file):
        if opcode.name.endswith("PUT") and argument > position:  # type: ignore[operator]
            raise ValueError("a memo index is out of range")
    file.seek(start)
    return _Unpickler(file).load()


def _build_dtype(state: tuple[Any, ...], code: str, *_: Any) -> np.dtype:
    _, byte_order, _, names, fields, size, *rest = state
    if names:
        formats, offsets = zip(*(fields[name] for name in names), strict=True)
        return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": size})
    unit = f"[{rest[-1][1][0].decode()}]" if code[0] in "mM" else ""
    return np.dtype(byte_order + code + unit)


def _build_array(state: tuple[Any, ...], *_: Any) -> np.ndarray:
    _, shape, dtype, is_fortran, data = state
    if dtype.hasobject:
        return np.fromiter(data, object, len(data)).reshape(shape)
    return _build_array_from_buffer(None, data, dtype, shape, "F" if is_fortran else "C")


def _build_array_from_buffer(
    _: None, data: bytes, dtype: np.dtype, shape: Any, order: Any, axis_order: Any = None
) -> np.ndarray:
    array = np.frombuffer(data, dtype).copy()
    if order == "K":
        return array.reshape(shape).transpose(axis_order)
    return array.reshape(shape, order=order)


def _build_arrow_strings(_: None, fields: tuple[Any, ...]) -> list[str | None]:
    type_name, length, _null_count, start, (validity, offsets, data), *_rest = fields
    offsets = np.frombuffer(offsets, {"string": "<i4", "large_string": "<i8"}[type_name]).tolist()
    return [
        bytes((data or b"")[offsets[i] : offsets[i + 1]]).decode()
        if validity is None or validity[i // 8] >> i % 8 & 1
        else None
        for i in range(start, start + length)
    ]


def _build_index(_: None, type_name: str, fields: dict[str, Any]) -> pd.Index:
    if type_name.endswith("RangeIndex"):
        return pd.RangeIndex(fields["start"], fields["stop"], fields["step"], name=fields["name"])
    if type_name.endswith("MultiIndex"):
        return pd.MultiIndex(fields["levels"], fields["codes"], names=fields["names"])
    return CODECS["index"].decode(fields["data"], fields["name"])


def _build_frame(state: dict[str, Any]) -> pd.DataFrame:
    blocks, (columns, index) = state["_mgr"]
    arrays: dict[int, Any] = {}
    for values, placement in blocks:
        positions = np.arange(len(columns))[placement]
        arrays.update(zip(positions, values if values.ndim == 2 else [values], strict=True))
    return CODECS["DataFrame"].decode(index, columns, *(arrays[i] for i in range(len(columns))))


def _build_sparse(state: dict[str, Any]) -> sparse.csc_array:
    return CODECS["csc_array"].decode(*map(state.get, ["_shape", "data", "indices", "indptr"]))


def _build_storage(_: None, content: bytes) -> np.ndarray:
    """Read torch's legacy format: five pickles, an element count and the elements."""
    file = io.BytesIO(content)
    storage_type = [_load_records(file) for _ in range(5)][3][1].record_type
    dtypes = {"Float": "<f4", "Double": "<f8", "Long": "<i8", "Bool": "?"}
    dtype = dtypes[storage_type.removeprefix("torch.").removesuffix("Storage")]
    return np.frombuffer(content, dtype, offset=file.tell() + 8).copy()


def _build_tensor(
    _: None, storage: np.ndarray, offset: int, shape: Any, strides: Any, *__: Any
) -> Any:
    return CODECS["tensor"].decode(storage).as_strided(shape, strides, offset).clone()


_DATA_TYPES: dict[str, Callable[..., Any]] = {
    "builtins.slice": lambda _, *args: slice(*args),
    "numpy.dtype": _build_dtype,
    "numpy._core.multiarray._reconstruct": _build_array,
    "numpy._core.multiarray.scalar": lambda _, dtype, data: np.frombuffer(data, dtype)[0],
    "numpy._core.numeric._frombuffer": _build_array_from_buffer,
    "scipy.sparse._csc.csc_array": _build_sparse,
    "pandas.DataFrame": _build_frame,
    "pandas.core.indexes.base._new_Index": _build_index,
    "pandas.core.internals.managers.BlockManager": lambda _, *args: args,
    "pandas._libs.internals._unpickle_block": lambda _, *args: args[:2],
    "pandas._libs.arrays.__pyx_unpickle_NDArrayBacked": lambda state, *_: pd.array(state[1], "str"),
    "pandas.arrays.ArrowStringArray": lambda state: pd.array(state["_pa_array"], "str"),
    "pyarrow.lib._restore_array": _build_arrow_strings,
    "pyarrow.lib.py_buffer": lambda _, data: data,
    "pyarrow.lib.type_for_alias": lambda _, name: name,
    "torch.storage._load_from_bytes": _build_storage,
    "torch._utils._rebuild_tensor_v2": _build_tensor,
    "torch._utils._rebuild_parameter": lambda _, data, *__: CODECS["parameter"].decode(
        data.numpy()
    ),
}
"""Each function takes the record's state, followed by its arguments."""
