"""The result of `assess`."""

from dataclasses import dataclass, field

import pandas as pd

from skda._display.html import Block, format_library_versions
from skda._evaluation.assessment.report import build_blocks
from skda._evaluation.report import Report


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Assessment(Report):
    """The result of :func:`skda.assess`. It prints as a page, in a terminal or a notebook.

    Each parameter is an attribute.

    Parameters
    ----------
    scores : DataFrame
        The columns `estimate`, `low` and `high`, which bound a 90% interval. A classifier has the
        rows `accuracy`, `balanced_accuracy` and `log_loss`. With two classes it also has `roc_auc`,
        `average_precision`, `sensitivity`, `specificity`, `precision` and `f1`, where
        ``classes_[1]`` is the positive one. A regressor has `rmse`, `mae` and `r2`.
    class_prior : DataFrame or None
        The same columns for each class's proportion. None for a regressor.
    class_coverage : DataFrame or None
        The same columns for the fraction of each class's rows that ``predict_set(X)`` covers. None
        for a regressor, or without held-out sources and labels.
    label_mean : DataFrame or None
        The same columns for a regressor's mean label, in one row. None for a classifier.
    columns : DataFrame
        A row for each feature. `shift` is how far its mean is from the average source's, in
        standard deviations within a source, and `sources_shift` is the furthest that one source is
        from the others. `missing` and `sources_missing` are the fractions of missing values and
        unseen categories. `action` describes the column's correction, and is empty without one.
    within_sources : bool
        Whether the domain is within what the sources showed. If not, the intervals are wider.
    verdict : str
        The same in words, with the reason.
    domain : object
        The domain's name, or None if it was given none.
    n_rows : int
        The domain's rows.
    n_labels : int
        The labels that were used.
    n_sources : int
        The sources that were held out.
    labels_are_fair : bool
        False if the labelled rows seem chosen by class. They then do not bear on `class_prior`.
    outlier_fraction : float
        The fraction of a classifier's rows that are unlike every class or are copies of one row,
        or 0 if it is under 5%. Above 10%, the intervals allow that all of them are misclassified.
    last_drift : int or None
        For a copy from `partial_adapt`, the stream's row count when drift was last detected.
    estimator : str
        The name of the estimator's class.
    versions : str
        Those of skda and the libraries that it ran on.
    """

    scores: pd.DataFrame
    class_prior: pd.DataFrame | None = None
    class_coverage: pd.DataFrame | None = None
    label_mean: pd.DataFrame | None = None
    columns: pd.DataFrame
    within_sources: bool
    verdict: str
    domain: object = None
    n_rows: int
    n_labels: int
    n_sources: int
    labels_are_fair: bool
    outlier_fraction: float = 0.0
    last_drift: int | None = None
    estimator: str
    versions: str = field(default_factory=format_library_versions)

    def _build_report(self, with_plots: bool) -> tuple[str, list[Block]]:
        domain = "these rows" if self.domain is None else f"'{self.domain}'"
        return f"How far to trust the model on {domain}", build_blocks(self, with_plots)
