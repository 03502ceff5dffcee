"""Tables of numbers, dates, categories and text."""

from functools import cached_property
from itertools import compress
from typing import Any, Self

import numpy as np
import pandas as pd

from skda._data.columns import Columns
from skda._data.encoding.categories import CategoryEncoder, TargetEncoder
from skda._data.encoding.cells import StringColumn, read_cells
from skda._data.encoding.column_types import convert_to_frame, get_feature_names
from skda._data.encoding.labels import Labels
from skda._data.encoding.matrices import (
    SparseMatrixEncoder,
    convert_to_csr,
    is_wide_sparse,
    select_dense_columns,
)
from skda._data.encoding.missingness import PresenceIndicator, find_misleading_sources
from skda._data.encoding.options import OPTIONS
from skda._data.encoding.quantities import NumericParser
from skda._data.encoding.scaling import Scaling
from skda._data.encoding.text import TextEncoder, is_free_text
from skda._data.frames import convert_to_pandas
from skda._utils.blocks import split_row_blocks
from skda._utils.typing import BoolArray, FloatArray, IntArray, Table

type DerivedEncoder = PresenceIndicator | TargetEncoder | TextEncoder | SparseMatrixEncoder
type FeatureValues = dict[int, np.ndarray]


class TableEncoder:
    """Encode a table as columns of comparable scale.

    Numbers have their tails compressed and are standardised, and NaN stays NaN. Categories become
    indicators; unseen and infrequent ones share one. Given labels, high-cardinality columns, free
    text and wide sparse matrices are target encoded, and informative missingness gets an indicator.

    Attributes
    ----------
    quantities, derived, categories : dict
        By feature index, its encoder: to one number, to derived numbers, or to a code.
    indicated_features : list of int
        The features whose last variable is a missing indicator.
    missing_fraction : ndarray
        Each feature's fraction of missing values in the input of `fit_pack`.
    columns : Columns
        How the encoded columns, the packed variables and the features relate.
    numeric, coded : ndarray
        The packed variables in the order of `scaling`, and those of `categories`.
    scaling : Scaling
        The map from the user's units. It is absent if `numeric` is empty.
    """

    @cached_property
    def is_categorical(self) -> BoolArray:
        """Whether each feature is encoded by category."""
        scored = [i for i, encoder in self.derived.items() if isinstance(encoder, TargetEncoder)]
        return np.isin(np.arange(len(self.names)), [*self.categories, *scored])

    def fit(self, X: Table) -> Self:
        self.fit_pack(X)
        return self

    def fit_pack(self, X: Table, labels: Labels | None = None) -> FloatArray:
        """Fit, and return packed training rows, which differ from `pack`'s in two ways.

        Target encodings are out of fold. And missing values that would identify a source are
        replaced by the values of random rows of the other sources.
        """
        vars(self).clear()  # of the cached properties
        self.quantities: dict[int, NumericParser] = {}
        self.derived: dict[int, DerivedEncoder] = {}
        self.categories: dict[int, CategoryEncoder] = {}
        self.dense: IntArray | None = None
        self.indicated_features: list[int] = []
        X = convert_to_pandas(X)
        values: FeatureValues = {}
        if is_wide_sparse(X):
            frame = convert_to_frame(self._fit_matrix(X, labels, values))
        else:
            frame, self.names = convert_to_frame(X), get_feature_names(X)
        for i, dtype in enumerate(frame.dtypes):
            if dtype.kind in "fiub":
                self.quantities[i] = NumericParser("number")
            else:
                values[i] = self._fit_column(i, frame.iloc[:, i], labels)

        sample: IntArray | slice = slice(None)
        if len(frame) > OPTIONS.max_fit_rows:
            sample = np.random.default_rng(0).choice(len(frame), OPTIONS.max_fit_rows, False)
        numbers = self._read_numbers(frame, values, self._find_bare_numbers())
        values.update(zip(self.quantities, numbers.T, strict=True))
        numbers = self._fit_binary_columns(numbers, sample, values)
        self.missing_fraction = np.zeros(len(self.names))
        misleading = self._fit_missingness(numbers, values, labels, sample) if labels else {}
        blocks = self._collect_blocks(numbers, values)
        self._fit_layout([block[sample] for block in blocks])
        packed = self._assemble_rows(blocks, values)
        for i, rows in misleading.items():
            variables = self.columns.origin == i
            recipients = rows & self._find_missing(i, values[i])
            donors = np.random.default_rng(i).choice(np.flatnonzero(~rows), recipients.sum())
            packed[np.ix_(recipients, variables)] = packed[np.ix_(donors, variables)]
        return packed

    def pack(self, X: Table, scaled: bool = True) -> FloatArray:
        """Return the packed rows of a table with the columns of `fit`.

        If not `scaled`, their numbers are in the user's units, and they may share memory with `X`.
        """
        X = convert_to_pandas(X) if self.dense is None else convert_to_csr(convert_to_pandas(X))
        frame = convert_to_frame(X if self.dense is None else X[:, self.dense])
        is_small = self.is_categorical.any() and len(frame) <= OPTIONS.max_lookup_rows
        values = self._look_up_cells(frame) if is_small else {}
        for i, encoder in {**self.derived, **self.categories}.items():
            if i not in values:
                column = X if isinstance(encoder, SparseMatrixEncoder) else frame.iloc[:, i]
                values[i] = encoder.transform(column, self.names[i])
        numbers = self._read_numbers(frame, values, self._bare_numbers)
        for i in (
            self.quantities.keys() & self.indicated_features if self.indicated_features else ()
        ):
            values[i] = numbers[:, list(self.quantities).index(i)]
        return self._assemble_rows(self._collect_blocks(numbers, values), values, scaled)

    def find_target_encoded_variables(self) -> IntArray:
        """Return the packed variable of each target-encoded feature's first score."""
        features = [i for i, encoder in self.derived.items() if isinstance(encoder, TargetEncoder)]
        return self.columns.origin.searchsorted(features)

    def find_unknown(self, packed: FloatArray) -> BoolArray:
        """Return a mask of the missing values, and of the infrequent or unseen categories."""
        unknown = np.isnan(packed)
        for position, encoder in zip(self.coded, self.categories.values(), strict=True):
            unknown[:, position] = encoder.is_unknown(packed[:, position])
        return unknown

    def transform(self, X: Table) -> FloatArray:
        return self.columns.unpack(self.pack(X))

    def inverse_transform(self, X: FloatArray) -> pd.DataFrame:
        """Return rows that `transform` would turn into `X`, with the likeliest of each category.

        Categories are returned as text, dates as seconds since 1970, and free text as missing.
        """
        packed, origin = self.columns.repack(X), self.columns.origin
        if len(self.numeric):
            packed[:, self.numeric] = self.scaling.inverse_transform(packed[:, self.numeric])
        indicators = origin.searchsorted(self.indicated_features, "right") - 1
        for i, indicator in zip(self.indicated_features, indicators, strict=True):
            packed[np.ix_(packed[:, indicator] > 0.5, origin == i)] = np.nan
        packed, origin = np.delete(packed, indicators, axis=1), np.delete(origin, indicators)
        frame = pd.DataFrame(packed[:, np.diff(origin, prepend=-1) > 0], columns=self.names)
        for i, encoder in {**self.derived, **self.categories}.items():
            frame.isetitem(i, encoder.inverse_transform(packed[:, origin == i]))
        return frame

    def get_column_names(self) -> list[str]:
        """Return the name of each encoded column: its feature's, and its part's if any."""
        names = []
        for i, width in enumerate(np.bincount(self.columns.feature)):
            suffixes = (
                [f"_{name}" for name in self.categories[i].names] if i in self.categories else []
            )
            n_numbers = width - len(suffixes) - (i in self.indicated_features)
            suffixes += [""] if n_numbers == 1 else [f"_{k}" for k in range(n_numbers)]
            names += [
                self.names[i] + suffix
                for suffix in suffixes + ["_missing"] * (i in self.indicated_features)
            ]
        return names

    def _fit_matrix(self, X: Table, labels: Labels | None, values: FeatureValues) -> Any:
        """Add a feature that scores a wide sparse matrix, and return the columns that stay."""
        matrix = convert_to_csr(X)
        self.dense = select_dense_columns(matrix)
        self.names = get_feature_names(X, self.dense)
        if labels is not None:
            self.derived[len(self.names)], values[len(self.names)] = SparseMatrixEncoder.fit(
                matrix, labels
            )
            self.names += ("(all columns)",)
        return matrix[:, self.dense]

    def _fit_column(self, i: int, column: pd.Series, labels: Labels | None) -> np.ndarray:
        """Choose how to read a column that is not typed as numbers, and return its values."""
        cells = read_cells(column, self.names[i])
        if detected := NumericParser.detect(cells, self.names[i]):
            self.quantities[i], values = detected
            return values
        assert isinstance(cells, StringColumn)
        if labels is not None and is_free_text(cells):
            self.derived[i], values = TextEncoder.fit(cells, labels)
            return values
        categories = CategoryEncoder.fit(cells, labels)
        if labels is not None and len(categories.spellings) > OPTIONS.max_categories:
            self.derived[i], values = TargetEncoder.fit(categories, cells, labels)
            return values
        self.categories[i] = categories
        return categories.encode(cells)

    def _fit_binary_columns(
        self, numbers: FloatArray, sample_rows: IntArray | slice, values: FeatureValues
    ) -> FloatArray:
        """Detect binary, empty and presence-only columns, and return `numbers` less the last."""
        sample, features = numbers[sample_rows], list(self.quantities)
        is_missing = np.isnan(sample)
        for j in np.flatnonzero((is_missing | (sample == 0) | (sample == 1)).all(axis=0)):
            if self.quantities[features[j]] == NumericParser("number"):
                self.quantities[features[j]] = NumericParser("number", is_flag=True)
        presence_columns = []
        varies = np.fmin.reduce(sample) < np.fmax.reduce(sample)
        for j in np.flatnonzero(is_missing.any(axis=0) & ~varies):
            if np.isnan(value := float(np.fmin.reduce(numbers[:, j]))):
                self.quantities[features[j]] = NumericParser("empty")
            elif value == np.fmax.reduce(numbers[:, j]):
                encoder = self.derived[features[j]] = PresenceIndicator(
                    self.quantities.pop(features[j]), value
                )
                values[features[j]] = encoder.encode(numbers[:, j])
                presence_columns.append(j)
        return np.delete(numbers, presence_columns, axis=1) if presence_columns else numbers

    def _find_bare_numbers(self) -> BoolArray:
        """Return a mask of the `quantities` that accept a numeric dtype as it is."""
        parsers = self.quantities.values()
        return np.array([parser.kind == "number" and not parser.unit for parser in parsers], bool)

    _bare_numbers = cached_property(_find_bare_numbers)

    def _look_up_cells(self, frame: pd.DataFrame) -> FeatureValues:
        """Return the values of the features that need no parsing or normalisation."""
        columns = frame.to_numpy(dtype=object).T.tolist()
        values: FeatureValues = {}
        for i in compress(self.quantities, self._bare_numbers):
            if {*map(type, columns[i])} <= {float, int, bool}:
                values[i] = np.array(columns[i], dtype=float)
        for i, encoder in {**self.derived, **self.categories}.items():
            if not isinstance(encoder, CategoryEncoder | TargetEncoder):
                continue
            if (encoded := encoder.look_up_cells(columns[i])) is not None:
                values[i] = encoded
        return values

    def _read_numbers(
        self, frame: pd.DataFrame, values: FeatureValues, is_bare: BoolArray
    ) -> FloatArray:
        """Return the `quantities`, from `values` where present and else from `frame`."""
        features, is_typed = np.fromiter(self.quantities, int), is_bare.copy()
        is_typed[[j for j, i in enumerate(self.quantities) if i in values] if values else []] = (
            False
        )
        if is_typed.any():
            is_typed &= np.array([dtype.kind in "fiub" for dtype in frame.dtypes.tolist()])[
                features
            ]
        if is_typed.sum() == frame.shape[1]:
            numbers = frame.to_numpy(dtype=float, na_value=np.nan)
        else:
            numbers = np.empty((len(frame), len(features)), order="F")
            if is_typed.any():
                numbers[:, is_typed] = frame.iloc[:, features[is_typed]].to_numpy(
                    float, na_value=np.nan
                )
            for j, i in zip(np.flatnonzero(~is_typed), features[~is_typed], strict=True):
                parser, name = self.quantities[i], self.names[i]
                numbers[:, j] = values[i] if i in values else parser.read(frame.iloc[:, i], name)
        if (is_infinite := np.isinf(numbers).any(axis=0)).any():
            raise ValueError(
                f"Column {self.names[features[is_infinite.argmax()]]!r} contains infinity. "
                "Replace it with a finite value, or with NaN to mark it as missing."
            )
        return numbers

    def _fit_missingness(
        self, numbers: FloatArray, values: FeatureValues, labels: Labels, rows: IntArray | slice
    ) -> dict[int, BoolArray]:
        """Select `indicated_features`. Return, by feature, the rows of the misleading sources."""
        sample, misleading = labels.take(rows), {}
        incomplete = compress(self.quantities, np.isnan(numbers[rows]).any(axis=0))
        for i in sorted([*incomplete, *self.derived, *self.categories]):
            is_missing = self._find_missing(i, values[i][rows])
            self.missing_fraction[i] = is_missing.mean()
            if not is_missing.any():
                continue
            is_value = i in self.categories or isinstance(self.derived.get(i), PresenceIndicator)
            if not is_value and sample.is_associated_with(is_missing):
                self.indicated_features.append(i)
            if len(sources := np.flatnonzero(find_misleading_sources(is_missing, sample))):
                misleading[i] = np.isin(labels.domain, sources)
        return misleading

    def _find_missing(self, i: int, values: np.ndarray) -> BoolArray:
        encoder = self.categories.get(i, self.derived.get(i))
        if isinstance(encoder, CategoryEncoder | PresenceIndicator):
            return encoder.is_missing(values)
        return np.isnan(values if values.ndim == 1 else values[:, 0])

    def _collect_blocks(self, numbers: FloatArray, values: FeatureValues) -> list[Any]:
        """Return the blocks of variables that `scaling` takes."""
        indicators = [self._find_missing(i, values[i])[:, None] for i in self.indicated_features]
        return [numbers, *(values[i] for i in self.derived), *indicators]

    def _fit_layout(self, sample: list[FloatArray]) -> None:
        """Order the variables by feature, and fit the scaling."""
        widths = np.array([part.shape[1] for part in sample[1:]], dtype=int)
        derived_origin = np.repeat(
            np.array([*self.derived, *self.indicated_features], dtype=int), widths
        )
        origin = np.array([*self.quantities, *derived_origin, *self.categories])
        position = np.argsort(np.argsort(origin, kind="stable"))
        self.numeric, self.coded = np.split(position, [len(self.quantities) + len(derived_origin)])
        plain, discrete = np.zeros(len(position), dtype=bool), np.ones(len(position), dtype=bool)
        plain[position[: len(self.quantities)]] = [
            encoder.kind == "number" for encoder in self.quantities.values()
        ]
        if len(self.numeric):
            self.scaling = Scaling.fit(np.hstack(sample) if sample[1:] else sample[0])
            discrete[self.numeric] = self.scaling.two_valued
        widths = np.ones(len(position), dtype=int)
        widths[self.coded] = [len(encoder.names) for encoder in self.categories.values()]
        variable = np.repeat(np.arange(len(position)), widths)
        self.columns = Columns(self.names, variable, discrete[variable], np.sort(origin), plain)

    def _assemble_rows(
        self, blocks: list[FloatArray], values: FeatureValues, scaled: bool = True
    ) -> FloatArray:
        """Return the packed rows, with the variables in the order of `columns`."""
        is_ordered = len(blocks) == 1 and not self.categories
        if is_ordered and not scaled:
            return blocks[0]
        packed = np.empty((len(blocks[0]), len(self.columns.origin)))
        order = np.argsort(np.concatenate([self.numeric, self.coded]))
        for rows in split_row_blocks(*packed.shape):
            numbers = np.hstack([block[rows] for block in blocks])
            if scaled and len(self.numeric):
                numbers = self.scaling.transform(numbers)
            codes = [values[i][rows] for i in self.categories]
            packed[rows] = numbers if is_ordered else np.vstack([numbers.T, *codes])[order].T
        return packed
