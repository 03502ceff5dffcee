"""Converting an object graph to a table of JSON values and some binary members, and back.

Each entry of the table is ``[tag, *arguments]``. An argument is a JSON scalar, or ``[index]`` for
an earlier entry, so shared objects stay shared and loading is a single pass. The last entry is the
root. The tags are the keys of `CODECS`, and:

- ``["array", member, offset, shape, axis_order]``. Arrays of one dtype share one .npy member.
- ``["instance", module, name, {attribute: argument}]``.
- ``["foreign", index]``, for an object of another library, which the caller stores.
"""

import io
import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from skda._persistence.classes import (
    ClassResolver,
    create_instance,
    get_attributes,
    has_plain_state,
    is_allowed_by_default,
)
from skda._persistence.codecs import CODECS, find_codec_name

type Table = list[list[Any]]


class SerializedObjects(NamedTuple):
    table: Table
    members: dict[str, bytes]
    """The .npy files by name."""
    foreign_objects: list[Any]
    user_classes: list[type]
    """The classes in the table that a `ClassResolver` has to trust."""


def serialize_objects(root: Any) -> SerializedObjects:
    encoder, members = _Encoder(), {}
    encoder.encode_value([root])
    for name, chunks, _ in encoder.arrays.values():
        np.save(buffer := io.BytesIO(), np.concatenate(chunks), allow_pickle=False)
        members[name] = buffer.getvalue()
    return SerializedObjects(
        encoder.table, members, encoder.foreign_objects, list(encoder.user_classes)
    )


def list_untrusted_classes(table: Table, resolver: ClassResolver) -> set[str]:
    """Return the qualified names of the classes in `table` that `resolver` would refuse."""
    names = {tuple(arguments[:2]) for tag, *arguments in table if tag == "instance"}
    return {".".join(name) for name in names if not resolver.is_allowed(*name)}


def deserialize_objects(
    table: Table,
    read_member: Callable[[str], bytes],
    foreign_objects: list[Any],
    resolver: ClassResolver,
) -> Any:
    """Invert `serialize_objects`."""
    read_array = cache(lambda name: np.load(io.BytesIO(read_member(name)), allow_pickle=False))
    resolve_class = cache(resolver.resolve_class)
    values: list[Any] = []

    def get_value(argument: Any) -> Any:
        return values[argument[0]] if isinstance(argument, list) else argument

    for entry in table:
        match entry:
            case ["array", member, offset, shape, axis_order]:
                array = read_array(member)[offset : offset + math.prod(shape)].reshape(shape)
                value = array.copy().transpose(np.argsort(axis_order))
            case ["instance", module, name, attributes]:
                attributes = {key: get_value(argument) for key, argument in attributes.items()}
                value = create_instance(resolve_class(module, name), attributes)
            case ["foreign", index]:
                value = foreign_objects[index]
            case [tag, *arguments]:
                value = CODECS[tag].decode(*map(get_value, arguments))
        values.append(value)
    return values[-1][0]


class _Encoder:
    def __init__(self) -> None:
        self.table: Table = []
        self.foreign_objects: list[Any] = []
        self.user_classes: dict[type, None] = {}
        self.arrays: dict[np.dtype, tuple[str, list[np.ndarray], int]] = {}
        """By dtype: the member's name, the flattened arrays and their total size."""
        self.visited: dict[int, tuple[Any, int | None]] = {}
        """By id: the object, which keeps the id in use, and its index once it is in the table."""

    def encode_value(self, value: Any) -> Any:
        """Return the argument that stands for `value`."""
        cls = type(value)
        if value is None or cls in (bool, int, str) or (cls is float and math.isfinite(value)):
            return value
        if id(value) not in self.visited:
            self.visited[id(value)] = value, None
            self.table.append(self._create_entry(value))
            self.visited[id(value)] = value, len(self.table) - 1
        if (index := self.visited[id(value)][1]) is None:
            raise TypeError(f"Cannot save a {cls.__name__} that refers to itself. Break the cycle.")
        return [index]

    def _create_entry(self, value: Any) -> list[Any]:
        if isinstance(value, np.memmap):
            value = np.asarray(value)
        cls = type(value)
        if cls is np.ndarray and not value.dtype.hasobject:
            return self._add_array(value)
        if tag := find_codec_name(value):
            return [tag, *map(self.encode_value, CODECS[tag].encode(value))]
        if has_plain_state(cls):
            if not is_allowed_by_default(cls.__module__, cls.__qualname__):
                self.user_classes[cls] = None
            attributes = {k: self.encode_value(v) for k, v in get_attributes(value).items()}
            return ["instance", cls.__module__, cls.__qualname__, attributes]
        self.foreign_objects.append(value)
        return ["foreign", len(self.foreign_objects) - 1]

    def _add_array(self, array: np.ndarray) -> list[Any]:
        # The memory layout decides the order of summation, and so the last bit of a prediction.
        axis_order = sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))
        array = array.transpose(axis_order)
        empty: Any = f"arrays/{len(self.arrays)}.npy", [], 0
        member, chunks, offset = self.arrays.get(array.dtype, empty)
        chunks.append(array.ravel())
        self.arrays[array.dtype] = member, chunks, offset + array.size
        return ["array", member, offset, array.shape, axis_order]
