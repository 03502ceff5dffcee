"""The tunable values of table encoding."""

from dataclasses import dataclass


@dataclass(frozen=True)
class EncodingOptions:
    """Thresholds and sample sizes of `TableEncoder` and its column encoders."""

    max_fit_rows: int = 20_000
    """Sample size for fitting the scaling and testing missingness."""
    max_categories: int = 32
    """Maximum indicators per column. A column with more categories is target encoded."""
    min_shared_rows: int = 5
    """Rows that a string needs to be stored, if it occurs in several sources."""
    min_unshared_rows: int = 20
    """The same for a string of one source, or of a column that determines the label."""
    common_fraction: float = 0.1
    """A category in this fraction of the rows needs only `min_shared_rows`."""
    min_within_variance: float = 0.05
    """Fraction of the label variance within categories below which they determine the label."""
    max_dense_columns: int = 100
    """Maximum columns of a sparse matrix that are made dense."""
    min_density: float = 0.01
    """Minimum nonzero fraction of such a column, for a shift to show in a few hundred rows."""
    min_source_coverage: float = 0.1
    """Observed fraction, relative to the best source's, below which a source lacks a column."""
    min_tokens_per_text: float = 1.5
    max_rows_per_text: int = 5
    """A phrase that recurs more often on average is a category."""
    max_units: int = 4
    """More distinct suffixes than this are parts of codes, as in the seats 12A to 12F."""
    max_numeric_levels: int = 10
    """So few numbers among other strings, as in "1", "2" and "3 or more", are categories."""
    max_parsed_length: int = 100
    """A longer string is no number, date or time. This bounds the patterns' backtracking."""
    max_lookup_rows: int = 200
    """A table of so few rows is read as Python objects, which avoids pandas' cost per column."""
    n_folds: int = 5
    max_targets: int = 32
    """More classes than this are replaced by their leading principal components."""
    significance_level: float = 1e-3
    """Of the association test, which a table may need hundreds of times."""
    ridge_penalties: tuple[float, ...] = (2.0, 8.0, 32.0, 128.0, 512.0, 2048.0)
    """In rows: a column with that many entries gets half of its unpenalised weight."""
    max_tuning_rows: int = 10_000
    max_tuning_cells: int = 2**19
    """Sample size, in values, for choosing each column's `Scaling.spread`."""
    spread_factors: tuple[float, ...] = (6.0, 2.5, 1.0)
    """Candidates for `Scaling.spread`, as multiples of the winsorised mean deviation."""
    log_range: float = 100.0
    """A log-scaled column stays logarithmic down to the source minimum divided by this."""


OPTIONS = EncodingOptions()
