"""Finished runs on disk, each under a hash of everything that it depends on."""

import hashlib
import io
import json
import sys
from os import PathLike
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
import sklearn

from skda._display.files import write_atomically


class Cache:
    """A directory with one JSON file per run."""

    version = 1

    def __init__(self, directory: str | PathLike[str]) -> None:
        self.directory = Path(directory)
        self.directory.mkdir(parents=True, exist_ok=True)

    def get(self, key: str) -> dict[str, Any] | None:
        """Return a run's record, or None if it is absent, damaged or in another format."""
        try:
            entry = json.loads((self.directory / f"{key}.json").read_bytes())
            return entry["record"] if entry["version"] == self.version else None
        except FileNotFoundError, ValueError, KeyError, TypeError:
            return None

    def put(self, key: str, record: dict[str, Any]) -> None:
        write_atomically(
            self.directory / f"{key}.json",
            json.dumps({"version": self.version, "record": record}, default=np.ndarray.tolist),
        )


def compute_fingerprint(method: Any) -> str:
    """Hash estimators and scorers: their parameters, their classes' code, and that of skda."""
    stream = io.BytesIO()
    _CodePickler(stream).dump((sklearn.__version__, method))
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        stream.write(path.read_bytes())
    return hashlib.sha256(stream.getvalue()).hexdigest()


class _CodePickler(cloudpickle.Pickler):
    """Writes a class as its name and its file, which are the same in every process.

    Lambdas and a notebook's definitions are left to cloudpickle, which writes their code.
    """

    def persistent_id(self, obj: Any) -> str | None:
        if not isinstance(obj, type) or "<locals>" in obj.__qualname__:
            return None
        file = Path(getattr(sys.modules.get(obj.__module__), "__file__", None) or "")
        if file.suffix != ".py" or not file.is_file():
            return None
        return obj.__qualname__ + hashlib.sha256(file.read_bytes()).hexdigest()
