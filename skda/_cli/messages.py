"""Notes, warnings and error hints on standard error."""

import sys
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from skda._display.markup import collapse_whitespace

_printed_notes: set[str] = set()


def print_note(message: str) -> None:
    """Print one line to standard error, unless this command has printed it already."""
    if (line := collapse_whitespace(message)) not in _printed_notes:
        _printed_notes.add(line)
        print(f"skda: {line}", file=sys.stderr)


@contextmanager
def capture_warnings() -> Iterator[None]:
    """Reset the printed notes, and print each warning as a note."""
    _printed_notes.clear()
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: print_note(f"warning: {message}")
        yield


@contextmanager
def add_column_hint() -> Iterator[None]:
    """Append the command's options to the library's errors about a column."""
    try:
        yield
    except ValueError as error:
        if not str(error).startswith("Column "):
            raise
        raise ValueError(
            f"{error} In this command, --decimal, --thousands, --date-format and --na set the "
            "format of values, --text reads a column as categories, and --drop excludes it."
        ) from error


def format_list(names: Collection[object], limit: int = 30) -> str:
    """Join the first few names, and count the rest."""
    joined = ", ".join(collapse_whitespace(str(name)) for name in list(names)[:limit]) or "none"
    return joined + (f" and {len(names) - limit} more" if len(names) > limit else "")
