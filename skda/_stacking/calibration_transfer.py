"""The regression model of a single source, which no held-out domain can weight."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from skda._data.sources import Sources
from skda._experts.aligned import CalibrationTransfer
from skda._stacking.cross_validation import OutOfFoldScores
from skda._stacking.ensemble import POOLED
from skda._stacking.model import StackedModel
from skda._stacking.validation import LabeledPredictions


def add_calibration_transfer(
    model: StackedModel,
    holdout: Sequence[OutOfFoldScores],
    sources: Sources,
    sample: Sources,
    rng: np.random.Generator,
) -> StackedModel:
    """Return the model with `CalibrationTransfer`, under the weights that the `holdout` gave.

    `sample` holds imputed rows of the `sources`. The holdout's errors calibrate the intervals.
    """
    mixture, held_out = model.meta_learner.select_component(POOLED), []
    for batch in holdout:
        predictions, rows = mixture.predict(batch.scores, model.target), batch.rows
        location = sources.domain[rows], sources.positions[rows], batch.is_learnable
        held_out.append(LabeledPredictions(predictions, batch.y, predictions, *location))
    model, columns = replace(model, held_out=held_out), sample.columns
    is_movable = (columns.plain[columns.variable] & ~columns.discrete)[model.used_columns]
    if not (holdout and is_movable.any()):
        return replace(model, adaptation="none")
    expert = CalibrationTransfer(model.ensemble.pooled).fit(sample, rng)
    transfer = {f"transfer_{name}": weight for name, weight in model.weights[POOLED].items()}
    return replace(
        model,
        ensemble=replace(model.ensemble, adaptive=[expert, *model.ensemble.adaptive]),
        meta_learner=replace(
            model.meta_learner, weights=model.meta_learner.weights | {"whole": transfer}
        ),
    )
