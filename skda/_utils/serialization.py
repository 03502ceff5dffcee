"""Containers that control how their content is pickled."""

import pickle
from typing import Any


class PrePickledList[T](list[T]):
    """A list of plain data that arrives as a plain list.

    joblib's pickler calls back into Python for every array, and takes four times as long.
    """

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (pickle.dumps(list(self), pickle.HIGHEST_PROTOCOL),)


class Transient:
    """A value that stays in this process: pickling or saving drops it, and sets `is_lost`."""

    def __init__(self, value: Any) -> None:
        self.value, self.is_lost = value, False

    def __getstate__(self) -> dict[str, Any]:
        return {"value": None, "is_lost": self.is_lost or self.value is not None}
