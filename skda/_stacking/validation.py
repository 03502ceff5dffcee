"""Predictions for labelled rows that were made without their labels, and their scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skda._data.targets import Target
from skda._utils.typing import BoolArray, FloatArray


@dataclass(frozen=True)
class LabeledPredictions:
    """Predictions, of shape (n_rows, n_scores), made without the rows' encoded labels `y`.

    The fields from `pooled` to `is_learnable` are set for the rows of held-out sources only.
    """

    predictions: FloatArray
    y: NDArray[Any]
    pooled: Any = None
    """The predictions without adaptation."""
    domain: Any = None
    """Each row's source. A batch has several where they are too small to stand alone."""
    rows: Any = None
    """Each row's position in the table that `fit` received."""
    is_learnable: Any = None
    """Whether the fold was fitted on the row's class, as the final model is."""
    representative_probability: float = 1.0
    """The probability that the rows were chosen without regard to their class."""
    is_simulated: bool = False
    """Whether the predictions are under a simulated shift, and so serve only for calibration."""
    posterior: Any = None
    """`MetaLearner.predict_posterior`, for the rows of a classifier's held-out source."""

    def take(self, rows: BoolArray) -> Self:
        """Return some of the rows."""
        arrays: dict[str, Any] = {k: v[rows] for k, v in vars(self).items() if np.ndim(v)}
        return replace(self, **arrays)


def score_sources(held_out: Sequence[LabeledPredictions], target: Target) -> pd.DataFrame:
    """Return each held-out source's row count and scores, with and without adaptation."""
    empty, held_out = np.arange(0), [batch for batch in held_out if not batch.is_simulated]
    y = np.concatenate([empty, *(batch.y for batch in held_out)])
    pooled = np.vstack([target.make_targets(empty), *(batch.pooled for batch in held_out)])
    adapted = np.vstack([pooled[:0], *(batch.predictions for batch in held_out)])
    sides = {
        "pooled": target.compute_metrics(pooled, y),
        "adapted": target.compute_metrics(adapted, y),
    }
    table = {f"{side}_{name}": sides[side][name] for name in sides["pooled"] for side in sides}
    domain = np.concatenate([empty, *(batch.domain for batch in held_out)])
    by_source = pd.DataFrame(table, dtype=float).groupby(domain)
    return pd.concat([by_source.size().rename("n_rows"), by_source.mean()], axis=1)
