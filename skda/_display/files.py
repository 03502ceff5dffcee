"""Atomic file writes, and CSV output that is safe from formula injection."""

import errno
import os
import re
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import IO
from uuid import uuid4

import pandas as pd

SIGNED_AMOUNT = r"[-+][ $£€]*[.,]?\d[\d.,'’ ]*?(e[-+]?\d+)?( ?[%‰°€/a-z]+)?"
FORMULA = re.compile(rf"(?!(-+|{SIGNED_AMOUNT})\Z)\s*[-+=@]", re.IGNORECASE)
"""Text that a spreadsheet would run. Dashes and amounts such as -2,5 kg do not match."""


@contextmanager
def _create_temporary_path(path: str | PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path beside `path`, and delete it on exit. Errors name `path`."""
    temporary_path = Path(path).resolve().with_name(f".{uuid4().hex}.tmp")
    try:
        yield temporary_path
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        with suppress(OSError):
            temporary_path.unlink()


def check_suffix(path: str | PathLike[str], suffixes: Collection[str]) -> str:
    """Return the suffix of a file to write, in lower case, or raise if it is none of these."""
    if (suffix := Path(path).suffix.lower()) not in suffixes:
        raise ValueError(f"Cannot write {path}. End its name in {' or '.join(suffixes)}.")
    return suffix


def check_writable(path: Path) -> None:
    """Raise if the file is read-only, or if its directory is not writable."""
    with _create_temporary_path(path) as temporary_path:
        temporary_path.touch()
        if path.exists() and not os.access(path, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))


@contextmanager
def open_atomically(path: str | PathLike[str]) -> Iterator[IO[bytes]]:
    """Yield a stream whose content replaces `path`, unless an exception is raised.

    A file that is replaced keeps its permissions.
    """
    with _create_temporary_path(path) as temporary_path:
        with temporary_path.open("wb") as stream:
            if os.path.exists(path):
                shutil.copymode(path, temporary_path)
            yield stream
        temporary_path.replace(Path(path).resolve())


def write_atomically(path: str | PathLike[str], content: str | bytes) -> None:
    """Write `content` to `path`, or leave it unchanged."""
    with open_atomically(path) as stream:
        stream.write(content.encode() if isinstance(content, str) else content)


def format_csv(table: pd.DataFrame) -> str:
    """Return a table as CSV with formulas escaped."""
    # With this line ending, a cell that holds either of its characters is quoted.
    return escape_formulas(table).to_csv(index=False, lineterminator="\r\n")


def escape_formulas(table: pd.DataFrame) -> pd.DataFrame:
    """Put an apostrophe before any cell or column name that a spreadsheet would run."""
    escaped = table.rename(columns=_escape_formula)
    for i, dtype in enumerate(table.dtypes):
        if dtype.kind == "O":
            escaped.isetitem(i, table.iloc[:, i].map(_escape_formula, na_action="ignore"))
    return escaped


def _escape_formula(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and FORMULA.match(value) else value
