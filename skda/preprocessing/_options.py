"""The tunable values of `Harmonizer`."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class HarmonizerOptions:
    """The sample sizes, thresholds and penalties of each step."""

    # Measurement columns
    max_code_values: int = 10
    """A column that repeats at most this many values holds codes or grades."""
    min_sentinel_fraction: float = 0.03
    """A value of this frequency that is far from all others is a sentinel for "not measured"."""
    bound_margin: float = 0.01
    """The distance from a bound, in standard deviations, within which values are compressed."""

    # Outliers
    bulk_tail_fraction: float = 0.05
    """The fraction of a domain at each end that is outside its bulk, and may be outliers."""
    class_tail_fraction: float = 0.02
    fence_factor: float = 1.5
    """Puts the fences of a Gaussian column at 4.5 standard deviations."""
    max_hidden_scale: float = 5.0
    """Multiplies the fences' width where a domain's bulk is constant."""

    # Samples and strata
    max_reference_rows: int = 30_000
    """The sample size for the reference domain. Each source's own moments use all its rows."""
    max_sample_cells: int = 180_000
    """Limits the classified sample of a wide table, but to no less than half of its rows."""
    n_key_columns: int = 32
    """The columns that are hashed to draw a sample that does not depend on the row order."""
    max_strata: int = 10
    min_stratum_rows: int = 30

    # Column correction
    shift_type_priors: dict[str, float] = field(
        default_factory=lambda: {"whole": 0.6, "skewed": 0.12, "one_class": 0.26, "filtered": 0.02}
    )
    """They differ from the classifier's: a missed single-class batch is the costliest error."""
    label_shift_exponent: float = 3.0
    """Added to the exponent of the rows' probabilities, times the probability of label shift. Their
    plain mean is biased towards the sources' class prior."""
    single_class_exponent: float = 4.0
    """The same for the class prior, times the probability that the batch has a single class."""
    single_class_shrinkage: float = 0.5
    """Shrinks the experts' weights for such a batch towards equal ones. Each simulated batch is one
    observation of its class, so the fitted weights have a high variance."""
    significant_z_score: float = 2.0
    """A shift of more standard errors is removed even if the sources showed none."""
    max_shift_ratio: float = 2.0
    """Cross-validation does not cover a shift of over this multiple of the largest source's."""
    max_single_source_shift: float = 4.0
    """With one source, the limit is this multiple of the largest distance between class means."""
    max_label_shift_probability: float = 0.1
    """A larger shift is classified again, unless the gate gives label shift more than this."""

    # Class correction
    min_distance_ratio: float = 1.5
    """The class means are corrected if their squared error is over this multiple of chance."""
    max_loss_ratio: float = 1.25
    """They are not if that multiplied the error by this much on held-out sources. It is above
    1 because a fold's model has fewer sources than the final one."""
    class_exponent: float = 2.0
    """Sharpens the class probabilities, since diffuse ones bias the class means to the centre."""
    max_z_score: float = 6.0
    """Values are clipped here in the class scores, which limits their effect on other columns."""
    score_penalty: float = 0.005
    """The L2 penalty per row on the linear scores that approximate the class probabilities."""
    displacement_penalty: float = 0.05
    """The cost of moving the rows, relative to the remaining error of the class means."""
    max_newton_iter: int = 10

    # Cluster model
    max_cluster_iter: int = 30
    cluster_tolerance: float = 1e-3
    max_class_shift: float = 0.05
    """The most within-class variance that may come from class means that differ by source."""
    max_checked_sources: int = 16
    max_prior_error: float = 0.03
    """The most mean total variation between the sources' inferred and true class priors."""
    min_row_gain: float = 0.05
    min_total_gain: float = 5.0
    """The log-likelihood, per row and in total, by which the clusters must exceed one Gaussian."""


OPTIONS = HarmonizerOptions()
