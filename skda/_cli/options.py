"""Processing of the options that the commands share."""

import re
from argparse import Namespace
from collections.abc import Collection, Sequence
from dataclasses import fields, replace
from pathlib import Path
from urllib.parse import quote

from skda._cli.sources import Data, Layout, Roles, load_sources
from skda._cli.text_file import Dialect
from skda._display.files import check_suffix, check_writable


def get_dialect(args: Namespace, saved: Dialect | None = None) -> Dialect:
    """Return the file format options. Unset ones take the `saved` or the default values."""
    given = {field.name: getattr(args, field.name) for field in fields(Dialect)}
    return replace(saved or Dialect(), **{k: v for k, v in given.items() if v is not None})


def read_sources(
    args: Namespace, paths: list[Path], needs_label: bool = True
) -> tuple[Data, Layout]:
    if args.label is None and (needs_label or args.regress):
        raise ValueError("Name the column of outcomes with --label.")
    roles = Roles(**{field.name: getattr(args, field.name) for field in fields(Roles)})
    return load_sources(paths, roles, get_dialect(args))


def check_paths(outputs: Sequence[tuple[Path, Collection[str]]], inputs: list[Path]) -> None:
    """Reject, before any work is done, an output that cannot or must not be written.

    Each output comes with its allowed suffixes, which are empty if any is allowed.
    """
    for path, suffixes in outputs:
        if suffixes:
            check_suffix(path, suffixes)
        if path.is_dir() or not path.parent.is_dir():
            raise ValueError(f"Cannot write {path}. Name a file in a directory that exists.")
        if path.exists() and any(map(path.samefile, inputs)):
            raise ValueError(f"{path} is also an input. Choose another name for the output.")
        if sum(path.resolve() == other.resolve() for other, _ in outputs) > 1:
            raise ValueError(f"Two outputs would be written to {path}. Give each its own name.")
        check_writable(path)


def add_name_to_path(path: Path, name: str) -> Path:
    """Return `path` with a domain's or a method's name, percent-encoded, after its stem."""
    escaped = re.sub(r"[^\w .-]", lambda match: quote(match[0], safe=""), name)
    return path.with_stem(f"{path.stem}-{escaped}")
