"""Reading one file's named columns, as numbers or as text.

The library's encoder parses dates and amounts in text columns.
"""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from skda._cli.limits import LIMITS
from skda._cli.messages import format_list, print_note
from skda._cli.parquet_file import ParquetFile, convert_arrow_column
from skda._cli.text_file import (
    FIELDS_HINT,
    LAYOUT_HINT,
    WORKBOOK_SUFFIXES,
    Dialect,
    TextFile,
    list_missing_markers,
    open_text,
)
from skda._data.encoding.cells import normalize_text
from skda._data.limits import check_shape

PARQUET_SUFFIXES = {".parquet", ".pq"}


class Chunk(NamedTuple):
    """A subset of a file's rows, indexed by file name and row number."""

    table: pd.DataFrame
    """Numbers, and text without outer spaces. Missing values are NaN."""
    verbatim: pd.DataFrame
    """Columns as the file has them."""


class _ColumnTypeChanged(Exception):
    """A column that began with numbers has turned out to hold text."""


def format_location(column: pd.Series) -> str:
    """Return the file name and row number of a column's first value."""
    path, row = column.index[0]
    return f"{path}, data row {row}"


@contextmanager
def open_table(path: Path, dialect: Dialect, expected: Collection[str]) -> Iterator[TableFile]:
    """Open a file of any format. The `expected` column names identify its header line."""
    if path.suffix.lower() in PARQUET_SUFFIXES:
        with path.open("rb") as stream:
            yield TableFile(path, ParquetFile(path, stream), dialect)
    else:
        with open_text(path, dialect, expected) as file:
            yield TableFile(path, file, dialect)


class TableFile:
    """The rows under a file's header that are not blank."""

    def __init__(self, path: Path, file: TextFile | ParquetFile, dialect: Dialect) -> None:
        self.path, self._file, self._dialect = path, file, dialect
        self.header = file.header
        self.sep = file.sep if isinstance(file, TextFile) else ","
        self.schema = file.schema if isinstance(file, ParquetFile) else None
        self.categories = file.categories if isinstance(file, ParquetFile) else []
        self._positions: dict[str, list[int]] = {}
        for i, name in enumerate(file.header):
            if name and not name.startswith(("Unnamed: ", "__index_level_")):  # pandas' index
                self._positions.setdefault(normalize_text(name), []).append(i)
        self.names = [name for name in file.header if name in self]

    def __contains__(self, name: str) -> bool:
        return normalize_text(name) in self._positions

    def require_columns(self, names: Collection[str]) -> None:
        if missing_names := [name for name in names if name not in self]:
            hint = "Pass --sheet if it is on another sheet, or --names if there is no header."
            raise ValueError(
                f"{self.path} has no column {format_list([repr(name) for name in missing_names])}. "
                f"Its header reads as {format_list([repr(name[:80]) for name in self.names])}. "
                + (hint if self.path.suffix.lower() in WORKBOOK_SUFFIXES else LAYOUT_HINT)
            )

    def get_spelling(self, name: str) -> str:
        """Return a column's name as this file's header spells it."""
        return self.header[self.get_position(name)]

    def read[T](
        self,
        consume: Callable[[Iterator[Chunk]], T],
        names: Sequence[str],
        text: Collection[str],
        verbatim: Sequence[str] = (),
        is_in_memory: bool = True,
    ) -> T:
        """Pass the file's chunks to `consume`, and return its result.

        A column of `names` is numbers if all its values are and it is not in `text`. If one shows
        its first text late in the file, `consume` is interrupted and called again. A file that
        `is_in_memory` is rejected as soon as it exceeds a limit.
        """
        check_shape(1, len(names))
        columns = [self.get_position(name) for name in names]
        copied = [self.get_position(name) for name in verbatim]
        text_columns = {*copied, *(self.get_position(name) for name in names if name in text)}
        if isinstance(self._file, TextFile):
            text_columns |= self._find_text_columns(self._file, columns)

        def generate_chunks() -> Iterator[Chunk]:
            n_rows = 0
            for frame in self._read_frames(text_columns):
                if is_in_memory:
                    check_shape(n_rows := n_rows + len(frame), len(names))
                table = self._convert_columns(frame, columns, text_columns).set_axis(names, axis=1)
                yield Chunk(table, frame[copied].set_axis(verbatim, axis=1))

        try:
            return consume(generate_chunks())
        except _ColumnTypeChanged:
            frames = self._read_frames(text_columns)
            text_columns |= {i for frame in frames for i in columns if _is_text(frame[i])}
            return consume(generate_chunks())

    def read_verbatim(self) -> Iterator[pd.DataFrame]:
        """Yield every column as the file has it, numbered, and cut into chunks as in `read`."""
        columns = list(range(len(self.header)))
        return (frame[columns] for frame in self._read_frames({*columns}))

    def get_position(self, name: str) -> int:
        self.require_columns([name])
        candidates = self._positions[normalize_text(name)]
        position, *duplicates = [i for i in candidates if self.header[i] == name] or candidates
        if duplicates:
            raise ValueError(f"{self.path} has two columns called {name!r}. Rename or remove one.")
        return position

    def _find_text_columns(self, file: TextFile, columns: list[int]) -> set[int]:
        """Return the columns that begin with text, or with points that may group thousands."""
        head = next(file.read_frames((), LIMITS.head_rows), pd.DataFrame(columns=columns))
        text_columns = {i for i in columns if _is_text(head[i])}
        if self._dialect.thousands or self._dialect.decimal != "." or head.empty:
            return text_columns
        has_integers = head[[i for i in columns if head[i].dtype == float]].mod(1).eq(0).any()
        if not has_integers.any():
            return text_columns
        raw = next(file.read_frames(columns, LIMITS.head_rows))
        return text_columns | {
            i
            for i in has_integers.index[has_integers]
            if _may_have_thousands_separator(raw[i].dropna())
        }

    def _read_frames(self, text_columns: set[int]) -> Iterator[pd.DataFrame]:
        """Yield the rows that are not blank, and check their field count."""
        header, start, is_empty = self.header, 1, True
        chunk_rows = max(LIMITS.head_rows, LIMITS.chunk_cells // max(1, len(header)))
        for frame in self._file.read_frames(text_columns, chunk_rows):
            frame.index = pd.MultiIndex.from_product(
                [[str(self.path)], range(start, start + len(frame))]
            )
            start += len(frame)
            for i in frame.columns[len(header) :]:
                if len(extra_fields := frame[i].dropna()):
                    raise ValueError(
                        f"{format_location(extra_fields)}, has more fields than the header. "
                        f"{FIELDS_HINT}"
                    )
            for i in [i for i, name in enumerate(header) if not name and frame[i].notna().any()]:
                print_note(f"{self.path}: column {i + 1} has no name, and is ignored")
            if frame[0].hasnans:
                frame = frame.dropna(how="all")
            if len(frame):
                is_empty = False
                yield frame
        if is_empty:
            raise ValueError(f"{self.path} has no rows under a header. {LAYOUT_HINT}")

    def _convert_columns(
        self, frame: pd.DataFrame, columns: list[int], text_columns: set[int]
    ) -> pd.DataFrame:
        converted = {}
        for i in columns:
            column = frame[i]
            if isinstance(self._file, ParquetFile):
                column = convert_arrow_column(column, self.header[i], i in text_columns)
                column = convert_to_text(column) if _is_text(column) else column
            elif i in text_columns:
                column = convert_to_text(column, list_missing_markers(self._dialect))
            elif _is_text(column):
                raise _ColumnTypeChanged
            converted[i] = column
        return pd.concat(converted, axis=1)


def convert_to_text(column: pd.Series, missing: Collection[str] = ()) -> pd.Series:
    """Return a column as text without outer spaces, normalising each distinct value once."""
    codes, values = pd.factorize(column)
    if values.dtype.kind == "f":  # a missing value turns integers into floats
        values = pd.Series(values).convert_dtypes()
    strings = [unicodedata.normalize("NFC", str(value).strip()) for value in values.tolist()]
    markers = {"", *missing}
    normalized = np.array(
        [*(np.nan if string in markers else string for string in strings), np.nan], dtype=object
    )
    return pd.Series(normalized[codes], column.index, object, column.name, copy=False)


def _is_text(column: pd.Series) -> bool:
    kinds = {"string", "mixed", "mixed-integer"}
    return column.dtype.kind == "O" and pd.api.types.infer_dtype(column) in kinds


def _may_have_thousands_separator(raw: pd.Series) -> bool:
    """Return whether points may be thousands separators, as in 950 and 1.250."""
    with_point = (value for value in raw if "." in value)
    return any("." in value for value in raw) and all(
        re.fullmatch(r"-?[1-9]\d?\d?\.\d{3} *", value) for value in with_point
    )
