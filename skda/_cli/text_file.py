"""Delimited text, and workbook sheets converted to it.

Either is first copied to a temporary file in UTF-8, which can be read twice even if it was a pipe.
"""

import bz2
import csv
import gzip
import io
import json
import lzma
import shutil
import warnings
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import pandas as pd

from skda._cli.limits import LIMITS
from skda._cli.messages import format_list, print_note
from skda._cli.summary_rows import is_labelled_summary
from skda._data.encoding.cells import normalize_text

WORKBOOK_SUFFIXES = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
LAYOUT_HINT = (
    "Pass --sep for another separator, --skip-rows if lines precede the header, or --names "
    "if there is no header."
)
FIELDS_HINT = (
    "Close every quote, and put quotes around a value that holds the separator. " + LAYOUT_HINT
)


@dataclass(frozen=True)
class Dialect:
    """How the files are written. Each field is the option of the same name."""

    sep: str | None = None
    decimal: str = "."
    thousands: str | None = None
    encoding: str = "utf-8"
    skip_rows: int = 0
    names: Sequence[str] | None = None
    na: Sequence[str] = ("?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null")
    date_format: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.thousands == self.decimal:
            raise ValueError(
                f"{self.decimal!r} cannot mark both thousands and decimals. Give --decimal and "
                "--thousands different characters."
            )


def list_missing_markers(dialect: Dialect) -> list[str]:
    """Return `dialect.na` and Excel's error values, which a workbook reads as empty cells."""
    return ["", *dialect.na, "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"]


@contextmanager
def open_text(path: Path, dialect: Dialect, expected: Collection[str]) -> Iterator[TextFile]:
    with TemporaryFile("w+", encoding="utf-8", newline="") as copy:
        if path.suffix.lower() in WORKBOOK_SUFFIXES:
            _copy_sheet(path, dialect, copy)
            dialect = replace(dialect, sep=",")
        else:
            _copy_text(path, dialect, copy)
        yield TextFile(path, copy, dialect, expected)


class TextFile:
    """A delimited file, whose header and separator are detected.

    The header is the first line that, split at some separator, has the most `expected` names.
    """

    def __init__(
        self, path: Path, copy: IO[str], dialect: Dialect, expected: Collection[str]
    ) -> None:
        self._path, self._copy, self._dialect = path, copy, dialect
        copy.seek(0)
        lines = [line.removeprefix("\ufeff") for line in islice(copy, LIMITS.header_search_lines)]
        if not any(map(str.strip, lines)):
            raise ValueError(f"{path} is empty.")
        rows = [row for sep in dialect.sep or ",;\t|" for row in _split_lines(lines, sep)]
        expected_names, normalize = set(map(normalize_text, expected)), cache(normalize_text)
        if names := dialect.names:
            cells, self.sep, _ = min(rows, key=lambda row: abs(len(row[0]) - len(names)))
            self.header, self._skip = list(names[: len(cells)]), 0
            if expected_names & {
                *map(normalize, names[len(cells) :])
            }:  # as when a new file has no labels
                self.header = [name for name in names if normalize(name) in expected_names]
                if len(self.header) != len(cells):
                    raise ValueError(
                        f"{path} has {len(cells)} columns, and --names lists {len(names)}. Give "
                        "it the same columns, even if one stays empty, or check --sep."
                    )
        else:

            def rank_header(row: tuple[list[str], str, int]) -> tuple[int, ...]:
                cells, _, line = row
                width = sum(map(bool, cells))  # a title can be one of the names, but stands alone
                return len(expected_names & {*map(normalize, cells)}), width > 1, -line, width

            self.header, self.sep, self._skip = max(rows, key=rank_header)
        self._truncate_summary_rows(lines[self._skip :])

    def _truncate_summary_rows(self, data_lines: list[str], tail_bytes: int = 2**18) -> None:
        """Remove rows such as "Total" from the end of the copy, with any footnotes below them."""
        binary = self._copy.buffer  # type: ignore[attr-defined]
        end = binary.seek(0, io.SEEK_END)
        binary.seek(max(0, end - tail_bytes))
        tail = binary.readlines()[1:][-LIMITS.header_search_lines :]
        for index in reversed(range(len(tail))):
            end -= len(tail[index])
            lines = [line.decode() for line in tail[: index + 1]]
            cells = next(_split_lines(lines[-1:], self.sep), [[]])[0]
            if sum(map(bool, cells)) > 1:
                others = (line for line in [*data_lines, *lines] if line != lines[-1])
                data_rows = [row for row, _, _ in _split_lines([*others], self.sep)]
                if not is_labelled_summary(cells, data_rows):
                    return
                print_note(f"{self._path}: ignored the summary row {next(filter(None, cells))!r}")
                self._copy.truncate(end)

    def read_frames(self, text: Collection[int], size: int) -> Iterator[pd.DataFrame]:
        """Yield `size` rows at a time, with the columns `text` as written and the others typed.

        The columns are numbered. An extra last column receives fields beyond the header.
        """
        dialect, columns = self._dialect, range(len(self.header) + 1)
        markers = list_missing_markers(dialect)
        self._copy.seek(0)
        binary = self._copy.buffer  # type: ignore[attr-defined]
        for _ in range(self._skip):
            binary.readline()
        try:
            reader = pd.read_csv(
                binary,
                sep=self.sep,
                decimal=dialect.decimal,
                thousands=dialect.thousands,
                names=columns,
                dtype=dict.fromkeys(text, object),
                na_values={i: [""] if i in text else markers for i in columns},
                keep_default_na=False,
                skipinitialspace=True,
                index_col=False,
                low_memory=False,
                chunksize=size,
            )
            while (frame := _read_next_frame(reader)) is not None:
                yield frame
        except pd.errors.ParserWarning as error:
            raise ValueError(
                f"The rows of {self._path} have more fields than its header. {FIELDS_HINT}"
            ) from error
        except pd.errors.ParserError as error:
            raise ValueError(
                f"Cannot read the rows of {self._path}: {str(error).strip()}. {FIELDS_HINT}"
            ) from error


def _read_next_frame(reader: Iterator[pd.DataFrame]) -> pd.DataFrame | None:
    # pandas only warns when it cuts off a first row that is too long.
    with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
        return next(reader, None)


def _split_lines(lines: list[str], sep: str) -> Iterator[tuple[list[str], str, int]]:
    """Yield each row's cells, the separator, and the number of lines up to the row's end."""
    reader = csv.reader(lines, delimiter=sep, skipinitialspace=True)
    with suppress(csv.Error):  # at the wrong separator, a whole line can be too long a cell
        for cells in reader:
            yield [cell.strip() for cell in cells], sep, reader.line_num


def _copy_text(path: Path, dialect: Dialect, copy: IO[str]) -> None:
    openers: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
    opener = openers.get(path.suffix.lower(), open)
    try:
        with opener(path, "rb") as binary:
            encoding = dialect.encoding
            if encoding == "utf-8":  # the default, which a byte-order mark overrides
                encoding = json.detect_encoding(binary.peek(4)[:4])
            text = io.TextIOWrapper(binary, encoding)
            for _ in range(dialect.skip_rows):
                text.readline()
            shutil.copyfileobj(text, copy)
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"{path} is not {dialect.encoding} text ({error}). Save it as CSV in UTF-8, or pass "
            "--encoding, such as cp1252."
        ) from error
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise ValueError(f"Cannot read {path}: {reason}") from error


def _copy_sheet(path: Path, dialect: Dialect, copy: IO[str]) -> None:
    from python_calamine import CalamineError, load_workbook

    def format_cell(cell: object) -> object:
        if not isinstance(cell, float):
            return cell
        return int(cell) if cell.is_integer() else str(cell).replace(".", dialect.decimal)

    try:
        with path.open("rb") as file, load_workbook(file) as book:
            names = book.sheet_names
            sheet = book.get_sheet_by_name(dialect.sheet or names[0], load_merged_cells=False)
            rows = sheet.to_python(skip_empty_area=False)[dialect.skip_rows :]
    except CalamineError as error:
        raise ValueError(f"Cannot read the workbook {path}: {error}") from error
    if dialect.sheet is None and len(names) > 1:
        print_note(f"{path}: read the first sheet of {format_list(names)}. --sheet names another.")
    csv.writer(copy, lineterminator="\n").writerows(map(format_cell, row) for row in rows)
