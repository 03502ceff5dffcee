"""Ordinal and target encoding of categorical columns."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial import KDTree

from skda._data.encoding.cells import (
    MISSING_STRING,
    StringColumn,
    convert_to_numpy_dtype,
    normalize_text,
)
from skda._data.encoding.labels import Labels
from skda._data.encoding.options import OPTIONS
from skda._data.encoding.privacy import select_categories
from skda._data.encoding.quantities import BOOLEAN_TOKENS, MISSING_TOKENS
from skda._data.encoding.ridge import SparseRidge, solve_ridge
from skda._utils.typing import BoolArray, FloatArray, IntArray


@dataclass(frozen=True)
class CategoryEncoder:
    """Codes of the frequent values, missing included. The others share a last code."""

    spellings: dict[str, str]
    """Each value's most frequent spelling, by its key, in the order of their codes."""
    has_infrequent: bool
    case_sensitive: frozenset[str]
    """The spellings whose case matters, such as the genotypes AA, Aa and aa."""

    @classmethod
    def fit(cls, cells: StringColumn, labels: Labels | None) -> Self:
        """Find the categories to store, or without `labels` the most frequent recurring ones."""
        counts: Counter[str] = Counter()
        for string, count in zip(cells.strings, cells.count_rows().tolist(), strict=True):
            counts[string] += count
        variants = defaultdict(list)
        for string, _ in (+counts).most_common():
            variants[normalize_text(string)].append(string)
        case_sensitive = _find_case_sensitive(variants, cells, labels)
        for string in case_sensitive:
            variants.pop(normalize_text(string), None)
        variants.update((string, [string]) for string in case_sensitive)
        keys = sorted(variants)
        code_by_string = {string: code for code, key in enumerate(keys) for string in variants[key]}
        codes = np.array([code_by_string.get(string, 0) for string in cells.strings])[cells.codes]
        totals = np.bincount(codes)
        is_stored = totals > 1
        if labels is not None:
            rows = np.flatnonzero(codes >= (first := int(keys[0] == MISSING_STRING)))
            if len(rows):
                is_stored[first:] = select_categories(codes[rows] - first, labels.take(rows))
        elif len(keys) > OPTIONS.max_categories:
            is_stored[np.argsort(totals, kind="stable")[: 1 - OPTIONS.max_categories]] = False
        spellings = {key: variants[key][0] for key in compress(keys, is_stored)}
        return cls(spellings, not is_stored.all(), case_sensitive.intersection(spellings))

    @property
    def names(self) -> list[str]:
        """The name of each code."""
        return [*self.spellings.values(), *["(other)"] * self.has_infrequent]

    @cached_property
    def _code_by_spelling(self) -> dict[str | None, int]:
        return {spelling: code for code, spelling in enumerate(self.spellings.values())}

    def look_up_cells(self, cells: list[object]) -> IntArray | None:
        """Return `transform`'s codes if all `cells` are missing or stored spellings, else None."""
        strings = (
            cell if type(cell) is str else MISSING_STRING if _is_nan(cell) else None
            for cell in cells
        )
        codes = [self._code_by_spelling.get(string, -1) for string in strings]
        return None if -1 in codes else np.array(codes)

    def encode(self, cells: StringColumn) -> IntArray:
        """Return each row's code, which is -1 for an unseen value unless `has_infrequent`."""
        return self._expand_to_rows(self._look_up_codes(cells.strings), cells)

    def transform(self, column: pd.Series, name: str) -> IntArray:
        """Return the codes of a column, in which 7 may stand for "007" and True for "Yes"."""
        cells = StringColumn.from_series(convert_to_numpy_dtype(column), name)
        string_codes = self._look_up_codes(cells.strings)
        unseen = [
            i
            for i in np.flatnonzero(string_codes < 0)
            if cells.strings[i].lower() not in MISSING_TOKENS
        ]
        if not unseen:
            return self._expand_to_rows(string_codes, cells)
        numbers = _parse_floats([cells.strings[i] for i in unseen])
        is_typed = column.dtype.kind in "fiubmM"
        if is_typed or any(number is not None for number in numbers):
            known = self._index_by_number()
            string_codes[unseen] = [known.get(number, -1) for number in numbers]
            is_retyped = is_typed or (None not in numbers and len(unseen) > 1)
            if is_retyped and not known and string_codes[1:].max() < 0 and any(self.spellings):
                raise ValueError(
                    f"Column {name!r} held categories such as {max(self.spellings.values())!r} in "
                    f"fit, and now holds {cells.strings[unseen[0]]!r}. Write it as in fit."
                )
        return self._expand_to_rows(string_codes, cells)

    def inverse_transform(self, codes: FloatArray) -> np.ndarray:
        """Return the names of a column of codes."""
        names = np.array([None if name == MISSING_STRING else name for name in self.names])
        return names[codes[:, 0].clip(0, len(names) - 1).astype(int)]

    def is_missing(self, codes: np.ndarray) -> BoolArray:
        """Return a mask of the codes for a missing value, if `fit` saw one."""
        return (codes == 0) & (MISSING_STRING in self.spellings)

    def is_unknown(self, codes: np.ndarray) -> BoolArray:
        """Return a mask of the codes for a missing, infrequent or unseen value."""
        is_infrequent = (codes == len(self.spellings)) & bool(self.spellings)
        return self.is_missing(codes) | (codes < 0) | is_infrequent

    def _look_up_codes(self, strings: list[str]) -> IntArray:
        codes = {key: code for code, key in enumerate(self.spellings)}
        return np.array(
            [codes.get(w if w in self.case_sensitive else normalize_text(w), -1) for w in strings]
        )

    def _expand_to_rows(self, string_codes: IntArray, cells: StringColumn) -> IntArray:
        if len(self.names) == 1:  # its one encoded column is the code itself
            return np.zeros_like(cells.codes)
        return np.where(
            (string_codes < 0) & self.has_infrequent, len(self.spellings), string_codes
        )[cells.codes]

    def _index_by_number(self) -> dict[float | None, int]:
        """Return the code of each category that parses as a number."""
        keys = ["" if key in MISSING_TOKENS else key for key in self.spellings]
        if not {*keys} <= {"", *BOOLEAN_TOKENS}:  # beside "maybe", "yes" need not be 1
            keys = ["" if key in BOOLEAN_TOKENS else key for key in keys]
        return {
            number: code for code, number in enumerate(_parse_floats(keys)) if number is not None
        }


@dataclass(frozen=True)
class TargetEncoder:
    """Each category as the shrunk mean of its rows' labels. An unknown one is NaN."""

    categories: CategoryEncoder
    table: FloatArray
    """The scores of each code, and a last row for the codes that are unknown."""

    @classmethod
    def fit(
        cls, categories: CategoryEncoder, cells: StringColumn, labels: Labels
    ) -> tuple[Self, FloatArray]:
        """Return the encoder and the out-of-fold scores."""
        categories, size = replace(categories, has_infrequent=False), len(categories.spellings)
        codes = categories.encode(cells)
        rows = np.flatnonzero(~categories.is_unknown(codes))
        coordinates = rows.astype(np.int32), codes[rows].astype(np.int32)
        indicators = sparse.csr_array((np.ones(len(rows)), coordinates), shape=(len(codes), size))
        model, scores = SparseRidge.fit(indicators, labels, solve_ridge)
        table = np.full((size + 1, scores.shape[1]), np.nan)
        table[model.used] = model.weights
        scores[~scores.any(axis=1)] = np.nan  # no other fold has the category
        return cls(categories, table), scores

    def transform(self, column: pd.Series, name: str) -> FloatArray:
        """Return the scores of a column."""
        return self.table[self.categories.transform(column, name)]

    def look_up_cells(self, cells: list[object]) -> FloatArray | None:
        """Return the scores of `cells`, or None as `CategoryEncoder.look_up_cells` does."""
        codes = self.categories.look_up_cells(cells)
        return None if codes is None else self.table[codes]

    def inverse_transform(self, scores: FloatArray) -> np.ndarray:
        """Return the categories with the nearest scores."""
        known = np.flatnonzero(~np.isnan(self.table[:, 0]))
        nearest = KDTree(self.table[known]).query(np.nan_to_num(scores))[1]
        names = np.array(self.categories.names, dtype=object)[known[nearest]]
        names[np.isnan(scores[:, 0])] = None
        return names


def _find_case_sensitive(
    variants: dict[str, list[str]], cells: StringColumn, labels: Labels | None
) -> frozenset[str]:
    """Return the case variants that are a column's only variation, or that predict the label."""
    variant_groups = [strings for strings in variants.values() if len(strings) > 1]
    if len(variants) - (MISSING_STRING in variants) == 1:
        return frozenset(string for strings in variant_groups for string in strings)
    if labels is None or not variant_groups:
        return frozenset()
    uniques, case_sensitive = pd.Series(cells.strings, dtype=object), set()
    for strings in variant_groups[: OPTIONS.max_categories]:
        rows = np.flatnonzero(uniques.isin(strings).to_numpy()[cells.codes])
        subset, index = labels.take(rows), cells.codes[rows]
        if any(
            subset.is_associated_with((uniques == string).to_numpy()[index])
            for string in strings[:3]
        ):
            case_sensitive.update(strings)
    return frozenset(case_sensitive)


def _is_nan(cell: object) -> bool:
    return cell is None or (isinstance(cell, float) and math.isnan(cell))


def _parse_floats(strings: list[str]) -> list[float | None]:
    def parse_float(string: str) -> float | None:
        try:
            return float(BOOLEAN_TOKENS.get(string.lower(), string))
        except ValueError:
            return None

    return list(map(parse_float, strings))
