"""The state that an estimator gives to pickle and to skops, with the version that saved it."""

import copyreg
import json
import warnings
from typing import Any

import skda
from skda._persistence.classes import ClassResolver
from skda._persistence.serialization import deserialize_objects, serialize_objects


class VersionedPickleMixin:
    """`pickle` and `copy` get the attributes as they are, and skops gets them serialized.

    skops stores neither DataFrames nor dicts with tuples as keys. It audits the foreign objects
    and the user's classes itself, so they stay outside the serialized part.
    """

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        # The marker comes first, so that its warning precedes any failure to load an attribute.
        state = {"_skda_version": _VersionMarker(), **vars(self)}
        return copyreg.__newobj__, (type(self),), state  # type: ignore[attr-defined]

    def __getstate__(self) -> dict[str, Any]:
        table, *others = serialize_objects(vars(self))
        return {"_skda_version": skda.__version__, "_serialized": [json.dumps(table), *others]}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_serialized" in state:
            check_version(state["_skda_version"])
            table, members, foreign_objects, user_classes = state["_serialized"]
            # A string would be a name to import, which skops has not audited.
            resolver = ClassResolver(cls for cls in user_classes if isinstance(cls, type))
            state = deserialize_objects(json.loads(table), members.get, foreign_objects, resolver)
        vars(self).update(state)
        vars(self).pop("_skda_version", None)


class _VersionMarker:
    def __reduce__(self) -> tuple[Any, ...]:
        return check_version, (skda.__version__,)


def check_version(saved: str) -> None:
    """Warn if another version saved a pickle. Pickles name this function, so it must not move."""
    if saved != skda.__version__:
        warnings.warn(
            f"This model was saved with skda {saved}, and this is skda {skda.__version__}. It may "
            f"fail to load, or predict wrongly. Install skda=={saved}, or fit the model again. "
            "Files that skda.save_model writes open in every later version.",
            stacklevel=2,
        )
