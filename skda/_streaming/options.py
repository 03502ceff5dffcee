"""The tunable values of streaming adaptation."""

from dataclasses import dataclass


@dataclass(frozen=True)
class StreamOptions:
    """Sizes are in rows, and distances in within-class standard deviations."""

    # The class mixture
    max_source_rows: int = 2000
    max_columns: int = 32
    max_classes: int = 50
    """With more classes, the mixture has one component and only detects drift."""
    max_components: int = 4
    component_cost: float = 0.05
    """The log-likelihood per row, on top of the BIC, that a further component must gain."""
    degrees_of_freedom: float = 6.0
    min_variance: float = 1e-3
    pooled_rows_per_entry: float = 3.0
    """The weight of the pooled covariance in each component's, per entry of that matrix."""

    # The tracker
    n_iter: int = 5
    sharpness: float = 3.0
    """The exponent of the responsibilities, so that an absent class attracts no outlying rows."""
    drift_rates: tuple[float, ...] = (0, 1e-5, 1e-4, 1e-3)
    """The candidate variances that one row adds to a mean, per component and shared by all."""
    concentrations: tuple[float, ...] = (3, 30, 300, 3000)
    """The candidate Dirichlet concentrations of a block's proportions around the long-run ones."""
    stable_concentration: float = 15.0
    """Below this, the stream comes in runs, whose variation is confounded with drift."""
    evidence_decay: float = 0.9
    """The factor per block on the log evidence for those candidates."""
    covariance_memory: float = 25.0
    min_decay: float = 0.3
    """The least factor per block on old scatter, so that two components cannot swap shapes."""
    proportion_memory: float = 2000.0
    anchor_rows: int = 20
    """A component's mean is first recorded as its anchor after this many rows."""
    drift_distance: float = 0.75
    run_drift_distance: float = 3.0
    """The distances from the anchors that are drift, in a mixed stream and in one of runs."""
    min_cluster_accuracy: float = 0.7
    """The chance-corrected accuracy that unsupervised EM must keep on the sources."""
    min_error: float = 0.02
    """The least error rate that is assumed of the tracker."""
    abrupt_fraction: float = 0.35
    """A jump of this fraction of the distance between two classes restarts the stream."""
    max_label_deficit: int = 3
    """The tracker restarts after this many more errors on labelled rows than the batch model."""

    new_class_iterations: int = 10

    # The stored rows
    min_block_rows: int = 50
    max_sample_rows: int = 1000
    max_labelled_rows: int = 500
    max_row_hashes: int = 5000
    default_growth: float = 2.0
    """Inference is repeated when the new rows reach this multiple of its last sample."""
    doubling_gain: float = 0.05
    """The multiple is 1 if adaptation gained this accuracy on held-out sources, and is inversely
    proportional to that gain, between the next two values."""
    max_growth: float = 12.0
    min_growth: float = 0.4
    early_fraction: float = 0.08
    """From this fraction of those rows on, it is also repeated if they differ by the next value."""
    min_squared_t: float = 2.5
    tracking_interval: int = 5000
    run_prior_rows: float = 150.0
    """After this many rows, the stream's class proportions count half for its next rows."""
    whole_odds: float = 1.0
    """Added to the factor of 1 on the prior odds of a representative batch, at a stream's start."""


OPTIONS = StreamOptions()
