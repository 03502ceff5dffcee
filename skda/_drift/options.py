"""The tunable values of drift detection."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DriftOptions:
    """Thresholds of `ColumnDriftDetector`. Distances are in encoded standard deviations."""

    min_rows: int = 5
    """Fewer distinct rows may be all missing or all equal by chance."""
    min_unique_values: int = 10
    """A column with fewer values may be constant in a batch that was selected on it."""
    max_missing_fraction: float = 0.9
    """A column with this fraction of missing, unseen or out-of-range values is excluded."""
    min_instrument_columns: int = 3
    """So many columns out of range, if they are a third of all, indicate another instrument."""
    range_margin: float = 0.5
    """Fraction of the source range by which a value may exceed it on either side."""
    warning_fraction: float = 0.1
    """Fraction of out-of-range values from which a column is reported."""
    sentinel_distance: float = 1.0
    """Minimum distance between a sentinel value and the batch's other values."""
    common_fraction: float = 0.15
    """A value in this fraction of one class's rows, such as a floor, may fill a batch."""
    candidate_factor: float = 2.0
    """Ratio to every source's magnitude from which a column's unit is examined."""
    min_log_factor: float = 0.75
    """Base-10 logarithm of the least factor that is tried for values inside the source range."""
    quantile_levels: tuple[float, ...] = (0.0, 0.1, 0.5, 0.9, 1.0)
    min_gain: float = 1.5
    """Nats per row that a conversion must gain. Selecting a third of the rows gains up to 1.1."""
    min_total_gain: float = 20.0
    """Nats per batch that a conversion must gain."""
    reference_column_count: int = 25
    """With more continuous columns than this, both required gains grow."""
    power_of_ten_bonus: float = 0.3
    """Nats per row by which a power of ten is preferred, as it keeps the domain's own shift."""
    min_support: float = 0.5
    """Nats per row that the other columns' likelihood must gain, to confirm a conversion."""
    chance_margin: float = 3.0
    """Multiple of the support expected from chance correlations that is added to that."""
    unconfirmed_probabilities: tuple[float, float] = (0.15, 0.55)
    """That an unconfirmed conversion is right: in general, and near a power of ten."""
    decimal_distances: tuple[float, float] = (0.07, 0.15)
    """The range of the base-10 log ratio within which a factor is near a power of ten."""
    homogeneous_column_count: int = 32
    max_homogeneous_ratio: float = 10.0
    """So many columns share a unit if the extreme deciles of their maxima are within this ratio."""
    min_unseen_excess: float = 0.25
    """Fraction of unseen categories, above the sources', from which a column is reported."""
    max_sample_cells: int = 2**20
    min_sample_rows: int = 256
    """Column statistics use a sample of `max_sample_cells` values, but at least so many rows."""
    max_listed: int = 10
    """Columns, and rows per column, that a warning names."""
    max_factors: int = 64
    """Latent dimensions of the imputer."""
    n_imputations: int = 4
    """Draws of the excluded columns, over which the prediction is averaged."""
    n_imputation_quantiles: int = 32
    """The stored values per column, from which those are drawn."""
    min_noise_variance: float = 0.1
    """Lower bound on the imputer's noise, since a new domain may be less predictable."""


OPTIONS = DriftOptions()
