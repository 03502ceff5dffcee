"""Choosing the rows whose labels help adaptation most."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from skda._data.batch import Batch
from skda._numerics import design
from skda._stacking.model import StackedModel
from skda._stacking.residual_correction import make_design_inputs
from skda._streaming.rows import append_rows, hash_rows
from skda._utils.threads import limit_threads
from skda._utils.typing import BoolArray, IntArray, Table
from skda.base._stacking import BaseStackingEstimator
from skda.base._wrappers import find_final_call


def select_rows_to_label(
    model: Any, X: Table, n_rows: int, groups: ArrayLike | None = None
) -> IntArray:
    """Return the positions of the rows of `X` whose labels would improve `model` most.

    A label corrects the rows that resemble its own in both features and prediction. Each selected
    row most reduces the remaining variance of that correction, with more weight on uncertain rows.

    Parameters
    ----------
    model : estimator
        A fitted `AugmentedDAGClassifier`, `ManifoldReconstructionClassifier` or
        `AugmentedDAGRegressor`: bare, or at the end of any wrapper that `adapt` takes. If it is an
        adapted copy with labels, the selection avoids their rows and the rows near them.
    X : array-like or DataFrame of shape (n_samples, n_features)
        Rows of one domain, as ``model.predict`` takes them.
    n_rows : int
        The number of rows to select.
    groups : array-like of shape (n_samples,) or one name, default=None
        The domain's name, which matters if it is one of the sources.

    Returns
    -------
    rows : ndarray of shape (n_rows,)
        Distinct positional indices, for ``X.iloc``. The first ones help most. They
        are not a random sample, so do not estimate accuracy on them.

    Examples
    --------
    >>> from skda import AugmentedDAGClassifier, select_rows_to_label
    >>> from skda.datasets import make_figure1
    >>> data = make_figure1(n_domains=4, n_samples=100, random_state=0)
    >>> old = data.groups < 3
    >>> clf = AugmentedDAGClassifier(random_state=0).fit(data.X[old], data.y[old], data.groups[old])
    >>> select_rows_to_label(clf, data.X[~old], 10).shape
    (10,)
    """
    check_scalar(n_rows, "n_rows", Integral, min_val=1)
    estimator, X, groups = find_final_call(model, X, groups)
    check_is_fitted(estimator)
    if not isinstance(getattr(estimator, "_model_", None), StackedModel):
        raise TypeError(
            f"This {type(estimator).__name__} adapts without labels. Use an estimator that takes "
            "them, such as AugmentedDAGClassifier on a table."
        )
    adapted = estimator if hasattr(estimator, "_inferred_") else estimator.adapt(X, groups)
    batch = adapted._read_domain(X, groups, None, None)
    is_labelled, labelled = _find_labelled_rows(adapted, batch)
    candidates = np.flatnonzero(~is_labelled)
    if n_rows > len(candidates):
        raise ValueError(
            f"n_rows is {n_rows}, but X has only {len(candidates)} rows without a label. Pass a "
            "smaller n_rows."
        )
    has_value = ~np.isnan(batch.packed).all(axis=1)[candidates]
    candidates = candidates[has_value] if has_value.sum() >= n_rows else candidates
    sample = batch.take(candidates).sample(max(design.OPTIONS.max_rows, n_rows))
    with limit_threads():
        rows, state = Batch.concatenate([sample, labelled]), adapted._inferred_
        corrected, _ = adapted._model_.correct_rows(rows, state.correction)
        predictions, end = adapted._predict_chunks(rows, state), len(sample.packed)
        points, weights, fixed = make_design_inputs(
            adapted._model_.feature_scaling,
            adapted._outcome_,
            (corrected[:end], predictions[:end]),
            (corrected[end:], predictions[end:]),
        )
        return candidates[sample.rows[design.select_design(points, weights, fixed, n_rows)]]


def _find_labelled_rows(adapted: BaseStackingEstimator, batch: Batch) -> tuple[BoolArray, Batch]:
    """Return the mask of the batch's rows whose labels the copy has, and its labelled rows.

    A copy from `adapt` holds only their hashes, so its labelled rows are known if `batch` has them.
    """
    hashes, stream = adapted._labelled_hashes_, adapted._stream_
    stored = stream.labelled if stream is not None else None
    if stored is not None:
        hashes = np.concatenate([hashes, hash_rows(stored.packed)])
    is_labelled = np.isin(hash_rows(batch.packed), hashes)
    found = batch.take(np.flatnonzero(is_labelled)[: adapted._get_max_batch_rows()])
    return is_labelled, append_rows(stored, found)
