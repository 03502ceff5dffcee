"""The result of `validate_model`."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd
from numpy.typing import NDArray

from skda._display.html import Block, format_library_versions
from skda._evaluation.report import Report
from skda._evaluation.validation.report import build_blocks


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Validation(Report):
    """The result of :func:`skda.validate_model`. It prints as a report.

    Each parameter is an attribute. Intervals are 95%, and a score that its rows do not define, such
    as the AUC of one class, is NaN. A table that does not apply is None.

    Parameters
    ----------
    scores : DataFrame
        The columns `estimate`, `low` and `high`, over all rows. With 2 classes the rows are
        `roc_auc`, `average_precision`, `brier_score`, `log_loss`, `calibration_slope`,
        `calibration_intercept`, `observed_expected_ratio`, `sensitivity`, `specificity`, `ppv`,
        `npv`, `accuracy` and `balanced_accuracy`. With more classes they are `accuracy`,
        `balanced_accuracy`, `roc_auc`, `brier_score` and `log_loss`. A regressor has `rmse`, `mae`,
        `r2`, `calibration_slope` and `calibration_intercept`.
    by_domain : DataFrame or None
        A row per domain, with `n_rows`, `n_events` for 2 classes, and for each score the columns
        `<score>`, `<score>_low` and `<score>_high`.
    by_subgroup : DataFrame or None
        The same columns, indexed by the `variable` and the `value` of `by`.
    by_class : DataFrame or None
        With more than 2 classes, the scores of each class against the rest.
    random_effects : DataFrame or None
        A row per score: its mean over the domains (`estimate`, `low`, `high`), the interval of its
        true value in a new domain (`prediction_low`, `prediction_high`; NaN below 3 domains),
        `tau` on the scale of the analysis, `i_squared` and `n_domains`.
    calibration : DataFrame or None
        `n_rows`, `predicted`, `observed`, `low` and `high` in quantile bins of the prediction.
    decision_curve : DataFrame or None
        The net benefit of `model`, `treat_all` and `treat_none`, by threshold.
    predictions : DataFrame
        `domain`, `y`, `prediction` and `proba_<class>`, with the index of `X`.
    classes : ndarray or None
        The model's classes. Of 2, the second is the event.
    threshold : float or None
        The `threshold` that was passed.
    estimator : str
        The name of the model's class.
    versions : str
        Those of skda and the libraries that it ran on.
    """

    scores: pd.DataFrame
    by_domain: pd.DataFrame | None = None
    by_subgroup: pd.DataFrame | None = None
    by_class: pd.DataFrame | None = None
    random_effects: pd.DataFrame | None = None
    calibration: pd.DataFrame | None = None
    decision_curve: pd.DataFrame | None = None
    predictions: pd.DataFrame
    classes: NDArray[Any] | None = None
    threshold: float | None = None
    estimator: str
    versions: str = field(default_factory=format_library_versions)

    def _build_report(self, with_plots: bool) -> tuple[str, list[Block]]:
        return f"Validation of {self.estimator}", build_blocks(self, with_plots)
