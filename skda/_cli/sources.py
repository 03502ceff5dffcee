"""From the labelled files to features, labels and domains."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skda._cli.labels import check_classes, check_spelling, drop_unlabelled, read_amounts
from skda._cli.messages import format_list
from skda._cli.reading import (
    PARQUET_SUFFIXES,
    Chunk,
    TableFile,
    convert_to_text,
    format_location,
    open_table,
)
from skda._cli.summary_rows import ends_with_column_sums
from skda._cli.text_file import Dialect
from skda._data.encoding.cells import normalize_text


class Data(NamedTuple):
    X: pd.DataFrame
    y: pd.Series
    """Classes as text, or numbers. It is None if no label was named."""
    groups: pd.Series


@dataclass(frozen=True)
class Roles:
    """The columns' roles. Each field is the option of the same name."""

    label: str | None
    domain: str | None
    regress: bool = False
    drop: Collection[str] = ()
    text: Collection[str] = ()
    id: Collection[str] = ()

    @property
    def keys(self) -> list[str]:
        return [name for name in (self.label, self.domain) if name is not None]


@dataclass(frozen=True)
class Layout:
    """How the labelled files were read, so that a target file is read in the same way."""

    label: str | None
    domain: str | None
    features: list[str]
    text: list[str]
    """The features that are not read as numbers, even where they look like them."""
    categories: list[str]
    """Those of them that --text or a Parquet file declares as categories."""
    amount: dict[str, Any] | None
    """The fields of the label's `NumericParser` in regression, else None."""


def load_sources(paths: list[Path], roles: Roles, dialect: Dialect) -> tuple[Data, Layout]:
    """Read the labelled files. Without a domain column, each file is a domain."""
    if len({*roles.keys}) < len(roles.keys):
        raise ValueError("--label and --domain name the same column. Choose two.")
    if roles.domain is None and len(paths) < 2:
        raise ValueError("Name the column of domains with --domain, or give one file per domain.")
    if len({path.resolve() for path in paths}) < len(paths):
        raise ValueError("A file is given twice. Give each once.")
    table, categories = _read_files(paths, roles, dialect)
    y = amount = None
    if roles.label is not None:
        if roles.regress:
            table[roles.label], amount = read_amounts(table[roles.label])
        table = drop_unlabelled(table, roles.label)
        y = table[roles.label]
    _check_rows(table)
    X = table.drop(columns=roles.keys)
    text = [name for name in X if X[name].dtype == object]
    X = parse_dates(X, dialect.date_format, categories)
    if categories:
        X = X.astype(dict.fromkeys(categories, "category"))
    if y is not None and not roles.regress:
        check_classes(y, is_declared=normalize_text(y.name) in map(normalize_text, roles.text))
    if roles.domain is None:
        names = table.index.get_level_values(0).map(name_file_domains(paths))
        groups = pd.Series(names.to_numpy(), table.index)
    else:
        check_domains(groups := table[roles.domain])
    return Data(X, y, groups), Layout(roles.label, roles.domain, list(X), text, categories, amount)


def parse_dates(X: pd.DataFrame, date_format: str | None, categories: list[str]) -> pd.DataFrame:
    """Convert the columns that have the user's date format, or ISO 8601 from another file."""
    if date_format is None:
        return X
    X = X.copy()
    for name in X.columns[X.dtypes == "object"].difference(categories):
        parse = partial(pd.to_datetime, X[name].to_numpy(), errors="coerce", utc=True)
        given, iso = (
            pd.Series(parse(format=pattern), X.index) for pattern in (date_format, "ISO8601")
        )
        dates = given.where(given.notna(), iso) if given.notna().any() else given
        unparsed = X[name][dates.isna() & X[name].notna()]
        if dates.nunique() <= unparsed.nunique():
            continue
        if len(unparsed):
            raise ValueError(
                f"Column {name!r} holds dates, but {unparsed.iloc[0]!r} "
                f"({format_location(unparsed)}) is not in the format {date_format}. Correct it or "
                "--date-format, or pass --na if it is missing."
            )
        X[name] = dates
    return X


def check_domains(column: pd.Series) -> None:
    if len(missing := column[column.isna()]):
        raise ValueError(
            f"Column {column.name!r} names no domain in {len(missing)} rows, first "
            f"{format_location(missing)}. Fill them in or remove them. If a domain is called NA, "
            "pass --na '?'."
        )
    if column.name is not None:
        check_spelling(column)


def _read_files(
    paths: list[Path], roles: Roles, dialect: Dialect
) -> tuple[pd.DataFrame, list[str]]:
    """Return all rows, under the first file's names, and the categorical features."""
    keys = [name for name in roles.keys if not (roles.regress and name == roles.label)]
    text = set(keys)
    tables: dict[Path, pd.DataFrame] = {}
    for path in paths:
        with open_table(path, dialect, roles.keys) as file:
            if not tables:
                file.require_columns([*roles.keys, *roles.text, *roles.drop])
                features = _list_features(file, roles)
                declared = {*map(file.get_spelling, roles.text), *file.categories}
                categories = [name for name in features if name in declared]
                names, text = [*roles.keys, *features], text | {*categories}
            file.require_columns(names)
            if extra := {*_list_features(file, roles)} - {*map(file.get_spelling, features)}:
                raise ValueError(
                    f"{paths[0]} has no column {format_list(sorted(map(repr, extra)))}, which "
                    f"{path} has. Give all files the same columns."
                )
            tables[path] = file.read(_concatenate_chunks, names, text)
        if ends_with_column_sums(tables[path]):
            location = format_location(tables[path].iloc[-1:])
            raise ValueError(f"{location}, holds the totals of the columns. Remove that row.")
        text |= {name for name in names if tables[path][name].dtype == object}
    for path, table in tables.items():  # 07 is text if another file has 7b in that column
        if (
            any(table[name].dtype != object for name in text)
            and path.suffix.lower() not in PARQUET_SUFFIXES
        ):
            with open_table(path, dialect, roles.keys) as file:
                tables[path] = file.read(_concatenate_chunks, names, text)
    table = pd.concat(tables.values()) if len(paths) > 1 else tables[paths[0]]
    for name in [*keys, *categories]:
        if any(part[name].dtype != object for part in tables.values()):  # as in Parquet
            table[name] = pd.concat(convert_to_text(part[name]) for part in tables.values())
    return table, categories


def _list_features(file: TableFile, roles: Roles) -> list[str]:
    others = {
        file.get_spelling(name) for name in [*roles.keys, *roles.drop, *roles.id] if name in file
    }
    if not (features := [name for name in file.names if name not in others]):
        raise ValueError("No column is left as a feature. Check --drop and --sep.")
    return features


def _concatenate_chunks(chunks: Iterator[Chunk]) -> pd.DataFrame:
    return pd.concat(chunk.table for chunk in chunks)


def _check_rows(table: pd.DataFrame) -> None:
    """Reject a repeated header or an infinite value, and name its row."""
    repeated = table
    for name in table.columns[:2]:
        repeated = repeated[repeated[name] == name]
    if len(repeated):
        raise ValueError(f"The header is repeated in {format_location(repeated)}. Remove that row.")
    for name, column in table.items():
        if column.dtype == float and np.isinf(column).any():
            raise ValueError(
                f"Column {name!r} is infinite in {format_location(column[np.isinf(column)])}. "
                "Correct it, or pass --na if it marks a missing value."
            )


def name_file_domains(paths: list[Path]) -> dict[str, str]:
    """Return, by path, the name that each file has as a domain."""
    are_stems_unique = len({path.stem for path in paths}) == len(paths)
    return {str(path): path.stem if are_stems_unique else str(path) for path in paths}
