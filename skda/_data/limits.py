"""The largest input that skda takes. docs/limits.md gives the same figures, with their cost."""

from typing import NamedTuple


class Limit(NamedTuple):
    """The `maximum` of an input size, with a `hint` for the error message."""

    maximum: int
    description: str
    hint: str

    def check(self, value: int) -> None:
        """Raise ValueError if `value` exceeds `maximum`."""
        if value > self.maximum:
            raise ValueError(
                f"skda takes at most {self.maximum:,} {self.description}, and got {value:,}. "
                + self.hint
            )


CHUNKING_HINT = (
    "Fit on a sample of each domain. To predict, adapt to a sample, and give the adapted copy the "
    "rows in parts."
)
REDUCTION_HINT = "Select columns first, or reduce them, as with scikit-learn's TruncatedSVD."

ROWS = Limit(50_000_000, "rows at a time", CHUNKING_HINT)
COLUMNS = Limit(100_000, "columns", f"{REDUCTION_HINT} If most values are zero, make them sparse.")
SPARSE_COLUMNS = Limit(2**24, "columns in a sparse matrix", REDUCTION_HINT)
VALUES = Limit(10**9, "values (rows × columns) at a time", CHUNKING_HINT)
CLASSES = Limit(
    1000,
    "classes",
    "Join the rare ones. If the label is continuous, use AugmentedDAGRegressor, or --regress.",
)
DOMAINS = Limit(
    20_000,
    "domains at a time",
    "Check that they are not ids of rows. Join small domains, or take some of them at a time.",
)
PROBABILITIES = Limit(10**9, "probabilities (rows × classes) at a time", CHUNKING_HINT)
CELLS = Limit(
    100_000,
    "pairs of a source and a class (domains × classes)",
    "Join small domains or rare classes, or fit on some of the domains.",
)
MEANS = Limit(
    10**8,
    "class means (domains × classes × columns)",
    f"Join small domains or rare classes. {REDUCTION_HINT}",
)


def check_shape(n_rows: int, n_columns: int) -> None:
    """Raise ValueError if a dense table is too large."""
    ROWS.check(n_rows)
    COLUMNS.check(n_columns)
    VALUES.check(n_rows * n_columns)


def check_sources(n_rows: int, n_columns: int, n_domains: int, n_classes: int) -> None:
    """Raise ValueError if the statistics by domain and class would be too large."""
    DOMAINS.check(n_domains)
    PROBABILITIES.check(n_rows * n_classes)
    CELLS.check(n_domains * n_classes)
    MEANS.check(n_domains * n_classes * n_columns)
