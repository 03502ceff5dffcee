"""Evidence about a classifier's batch that does not depend on the model's own confidence."""

from typing import Any, NamedTuple

import numpy as np

from skda._data.batch import Batch
from skda._numerics.discriminant import Discriminant
from skda._numerics.kernels import compute_squared_distances
from skda._numerics.ragged import RaggedLayout
from skda._numerics.softmax import softmax
from skda._stacking.diagnostics import ClassificationDiagnostics
from skda._stacking.ensemble import POOLED
from skda._stacking.model import AdaptationState, StackedModel
from skda._utils.threads import limit_threads
from skda._utils.typing import FloatArray


class BatchDiagnostics(NamedTuple):
    """The defaults are those of a batch about which nothing more is known."""

    pooled: FloatArray | None = None
    """The probabilities without adaptation."""
    component_priors: FloatArray | None = None
    """The class prior under each probable shift type, as rows."""
    is_outlier: Any = False
    """The mask of the rows that are unlike every class, or are copies of another row."""
    excess_scatter: float = 0.0
    posterior: FloatArray | None = None
    """The probabilities of the true labels, if there is a better estimate than the prediction."""

    @property
    def outlier_fraction(self) -> float:
        return float(np.mean(self.is_outlier))


@limit_threads()
def diagnose_batch(
    model: StackedModel, batch: Batch, state: AdaptationState, proba: FloatArray
) -> BatchDiagnostics:
    """Return the diagnostics of the rows for which `model` predicted `proba` in `state`."""
    X, is_empty = model.correct_rows(batch, state.correction)
    scored = model.ensemble.score_rows(X, batch, state.correction.excluded)
    scores = model.ensemble.predict(scored, state.expert_states, state.mixture.proba)
    pooled = model.meta_learner.select_component(POOLED).predict(scores, model.target)
    is_outlier, excess_scatter, posterior = np.zeros(len(X), dtype=bool), 0.0, None
    if model.outlier_detector is not None and not is_empty.all():
        rows = ~is_empty
        is_outlier[rows] = model.outlier_detector.find_contamination(X[rows], batch.packed[rows])
    diagnostics, rows = model.ensemble.diagnostics, ~is_empty & ~is_outlier
    if isinstance(diagnostics, ClassificationDiagnostics) and rows.any():
        excess_scatter = compute_excess_scatter(diagnostics.discriminant, X[rows], proba[rows])
        if state.converted is None and not is_empty.any():
            inputs = diagnostics.extract_gate_inputs(scored.take(rows))
            features = diagnostics.compute_statistics([inputs])[0].gate_features
            posterior = model.meta_learner.predict_posterior(
                state.mixture, features, scores, model.method.posterior_names, model.target
            )
        if posterior is not None and state.labeled is not None:
            # What the labels changed in the prediction, they change in the posterior too.
            odds = posterior + proba - state.mixture.predict(scores, model.target)
            posterior = softmax(np.log(odds.clip(0.01 * proba + 1e-300)))
    component_priors = state.component_means if state.labeled is None else None
    return BatchDiagnostics(pooled, component_priors, is_outlier, excess_scatter, posterior)


def compute_excess_scatter(discriminant: Discriminant, X: FloatArray, proba: FloatArray) -> float:
    """Return the log ratio of the variance along the class axes to what one domain should have.

    A mixture of sites has such an excess, and adaptation can mistake the sites for the classes. It
    must show both within the predicted classes, which label shift does not change, and in total,
    which poor class separation does not raise. An excess that the other axes share is a change of
    scale. The result is reduced by two standard errors, and is never negative.
    """
    Z, axis_count = X @ discriminant.axes, len(discriminant.separation)
    means = proba.T @ Z / proba.sum(axis=0)[:, None].clip(1e-12)

    def compute_scatter(axes: slice) -> float:
        distances = compute_squared_distances(Z[:, axes], means[:, axes])
        return float(np.sum(proba * distances)) / max(Z[:, axes].size, 1)

    within = compute_scatter(slice(axis_count)) / max(compute_scatter(slice(axis_count, None)), 1)
    total = discriminant.compute_spread(RaggedLayout([len(Z)]), Z)[0]
    return max(float(min(np.log(within + 1e-12), total) - 2 * np.sqrt(2 / len(Z))), 0.0)
