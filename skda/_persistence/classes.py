"""Which classes a model file may name, and how their instances convert to and from attributes."""

import dataclasses
import importlib
import sys
from collections.abc import Iterable
from enum import Enum
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from types import MemberDescriptorType
from typing import Any

import skda

TORCH_LAYERS = frozenset({"BatchNorm2d", "ModuleList", "ReLU", "Sequential"})
"""The classes of `torch.nn` that skda's networks contain."""


class UnsupportedFileError(Exception):
    """An intact file that cannot be loaded. The message states the fix."""


class ClassResolver:
    """Finds classes by name, among skda's own and those that the caller trusts."""

    def __init__(self, trusted: Iterable[Any] = ()) -> None:
        if isinstance(trusted, str) or not isinstance(trusted, Iterable):
            raise TypeError(f"trusted must be a list of types or their names; got {trusted!r}.")
        self.trusted = {
            item if isinstance(item, str) else f"{item.__module__}.{item.__qualname__}": item
            for item in trusted
        }

    def is_allowed(self, module: str, name: str) -> bool:
        return is_allowed_by_default(module, name) or f"{module}.{name}" in self.trusted

    def resolve_class(self, module: str, name: str) -> type:
        if not self.is_allowed(module, name):
            raise UnsupportedFileError(f"The class {module}.{name} is not trusted.")
        if isinstance(cls := self.trusted.get(f"{module}.{name}"), type):
            return cls
        if _is_skda_module(module):
            return find_skda_class(module, name)
        module = "torch.nn" if is_allowed_by_default(module, name) else module
        return attrgetter(name)(importlib.import_module(module))


def _is_skda_module(module: str) -> bool:
    return module.startswith("skda.") and "__" not in module


def is_allowed_by_default(module: str, name: str) -> bool:
    return _is_skda_module(module) or (module.startswith("torch.nn.") and name in TORCH_LAYERS)


def _get_defined_class(module: str, name: str) -> type | None:
    """Return the class that one of skda's modules defines, and none that it only imports."""
    try:
        cls = vars(importlib.import_module(module)).get(name)
    except ModuleNotFoundError as error:
        if _is_skda_module(str(error.name)):
            return None
        raise  # An optional dependency is missing.
    return cls if isinstance(cls, type) and cls.__module__ == module else None


def find_skda_class(module: str, name: str) -> type:
    """Return skda's class `name`. If it has moved out of `module`, the nearest module wins."""
    if cls := _get_defined_class(module, name):
        return cls
    root, parts = Path(skda.__file__).parent, set(module.split("."))
    candidates = [
        ".".join(["skda", *path.relative_to(root).with_suffix("").parts]).removesuffix(".__init__")
        for path in sorted(root.rglob("*.py"))
        if f"class {name}".encode() in path.read_bytes()  # Importing every module takes seconds.
    ]
    for other in sorted(candidates, key=lambda other: len(parts ^ set(other.split(".")))):
        if cls := _get_defined_class(other, name):
            return cls
    raise UnsupportedFileError(f"skda {skda.__version__} has no class {name}. Upgrade skda.")


def has_plain_state(cls: type) -> bool:
    """Return whether `get_attributes` describes the instances of `cls` completely."""
    if any(is_allowed_by_default(base.__module__, base.__name__) for base in cls.__mro__):
        return True
    is_named_tuple = issubclass(cls, tuple) and hasattr(cls, "_fields")
    return is_named_tuple or issubclass(cls, Enum) or dataclasses.is_dataclass(cls)


def get_attributes(instance: Any) -> dict[str, Any]:
    """Return an instance's attributes by name, without the values of its cached properties."""
    if isinstance(instance, Enum):
        return {"name": instance.name}
    if isinstance(instance, tuple):
        return instance._asdict()  # type: ignore[attr-defined]
    # Without a `__setstate__`, the result of `__getstate__` is the attributes to keep.
    owner: Any = object if hasattr(instance, "__setstate__") else type(instance)
    state: Any = owner.__getstate__(instance) or {}
    if isinstance(state, tuple):  # The instance dictionary and the slots.
        state = (state[0] or {}) | state[1]
    cls, is_network = type(instance), _is_torch_module(type(instance))
    return {
        name: value
        for name, value in state.items()
        if not isinstance(getattr(cls, name, None), cached_property)
        and not (is_network and "_hook" in name)
    }


def create_instance(cls: Any, attributes: dict[str, Any]) -> Any:
    """Invert `get_attributes`, without calling a constructor, a setter or `__setstate__` of `cls`.

    An attribute that the class has gained since takes its class-level default.
    """
    if issubclass(cls, Enum):
        return cls[attributes["name"]]
    if issubclass(cls, tuple):
        values = cls._field_defaults | attributes
        return tuple.__new__(cls, [values[name] for name in cls._fields])
    instance = object.__new__(cls)
    if _is_torch_module(cls):
        sys.modules["torch"].nn.Module.__init__(instance)  # Creates the empty tables of hooks.
    for name, value in attributes.items():
        if isinstance(slot := getattr(cls, name, None), MemberDescriptorType):
            slot.__set__(instance, value)
        else:
            vars(instance)[name] = value
    return instance


def _is_torch_module(cls: type) -> bool:
    return "torch" in sys.modules and issubclass(cls, sys.modules["torch"].nn.Module)
