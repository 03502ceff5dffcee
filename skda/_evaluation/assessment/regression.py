"""A regressor's scores and mean label, as labels show them and as its held-out errors imply."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from skda._data.targets import RegressionTarget
from skda._evaluation.assessment.intervals import LogScale, Scale, Statistic, Statistics
from skda._evaluation.assessment.options import OPTIONS
from skda._stacking.validation import LabeledPredictions
from skda._utils.typing import FloatArray


@dataclass(frozen=True)
class RegressionStatistics:
    """A prediction does not imply its own error, so the median over labelled batches is used."""

    target: RegressionTarget
    rmse: float
    mae: float

    @classmethod
    def from_batches(cls, target: RegressionTarget, batches: Sequence[LabeledPredictions]) -> Self:
        if not batches:
            raise ValueError(
                "A regressor's error is estimated on held-out rows, and this one has none. Fit "
                "with adaptation='auto', or pass some labels as y."
            )
        errors = [np.abs(batch.predictions[:, 0] - batch.y) + 1e-6 for batch in batches]
        rmse, mae = np.median([(np.sqrt(np.mean(e**2)), e.mean()) for e in errors], axis=0)
        return cls(target, rmse, mae)

    def compute_expected(self, predictions: FloatArray) -> Statistics:
        """Return the statistics that unlabelled rows should have."""
        mean, variance = float(predictions.mean()), float(predictions.var()) + self.rmse**2
        return self._make_statistics(len(predictions), self.rmse, self.mae, mean, variance)

    def compute_observed(self, batch: LabeledPredictions) -> Statistics:
        """Return the statistics of labelled rows."""
        errors = np.abs(batch.predictions[:, 0] - batch.y)
        values = np.sqrt(np.mean(errors**2)), errors.mean(), batch.y.mean(), batch.y.var()
        return self._make_statistics(len(errors), *map(float, values))

    def compare_held_out(self, batch: LabeledPredictions) -> tuple[Statistics, Statistics]:
        """Return the expected and the observed statistics of a held-out source."""
        return self.compute_expected(batch.predictions), self.compute_observed(batch)

    def compare_labeled(
        self, predictions: FloatArray, labeled: LabeledPredictions, is_representative: bool
    ) -> tuple[Statistics, Statistics]:
        """Return the expected and the observed statistics of the labelled rows."""
        return self.compare_held_out(labeled)

    def build_tables(self, intervals: pd.DataFrame) -> dict[str, pd.DataFrame]:
        """Return the tables of an `Assessment`, in the label's unit."""
        scores = self.target.scale * intervals.loc[["rmse", "mae"]]
        scores.loc["r2"] = 1 - intervals.loc["unexplained", ["estimate", "high", "low"]].to_numpy()
        return {"scores": scores, "label_mean": intervals.loc[["mean"]].apply(self.target.decode)}

    def _make_statistics(
        self, n_rows: int, rmse: float, mae: float, mean: float, variance: float
    ) -> Statistics:
        """The effective sample sizes allow for tails that are somewhat heavier than normal."""
        mean_scale = Scale(OPTIONS.mean_spread * self.rmse, is_biased=False)
        statistics = {
            "rmse": Statistic(rmse, n_rows, LogScale(OPTIONS.error_spread)),
            "mae": Statistic(mae, n_rows, LogScale(OPTIONS.error_spread)),
            "mean": Statistic(mean, n_rows / self.rmse**2, mean_scale),
        }
        if variance:
            scale = LogScale(OPTIONS.unexplained_spread)
            statistics["unexplained"] = Statistic(rmse**2 / variance, n_rows / 4, scale)
        return statistics
