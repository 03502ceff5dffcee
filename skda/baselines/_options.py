"""The sizes and tolerances of the baselines."""

from dataclasses import dataclass


@dataclass(frozen=True)
class BaselineOptions:
    """The values that are not estimator parameters."""

    max_exact_rows: int = 8000
    """The limit for an exact kernel matrix. Densities and embeddings subsample to this size."""
    max_rows: int = 100_000
    """The size of the stratified sample on which a primal SVM or an adversarial net trains."""
    n_landmarks: int = 1000
    """The rank of the Nyström approximation above `max_exact_rows`."""
    n_epochs: int = 10
    n_calibration_folds: int = 3
    solver_tol: float = 1e-5
    """At libsvm's default, rounding in the input can change a probability's third decimal."""
    matching_width: float = 0.25
    """The kernel width of mean matching, in median distances. A wider kernel matches little more
    than the means, and confuses covariate shift with label shift."""
    min_common_scale_columns: int = 16
    min_effective_fraction: float = 0.5
    """Columns can share a scale if the participation ratio of their variances is at least this
    fraction of their number."""
    n_embedding_frequencies: int = 100
    n_unsupervised_components: int = 20


OPTIONS = BaselineOptions()
