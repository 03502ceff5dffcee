"""Domain adaptation as inference on an augmented DAG, for a continuous label."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import gen_batches
from sklearn.utils.validation import check_is_fitted

from skda._dag.base import BaseGraphEstimator
from skda._dag.gaussian.experts import GaussianExpert
from skda._dag.graph import AugmentedDAG
from skda._data.sources import Sources
from skda._experts.pooled import select_tree_columns
from skda._stacking.intervals import OPTIONS, NoiseModel, compute_radius
from skda._utils.params import HasMethods
from skda._utils.threads import limit_threads
from skda._utils.typing import FloatArray, Seed, Table
from skda.base import BaseDomainRegressor, Expert


class AugmentedDAGRegressor(BaseDomainRegressor, BaseGraphEstimator):
    """Predict a continuous label in a new domain, by inferring how its mechanisms changed there.

    This is :class:`AugmentedDAGClassifier` for regression. Each mechanism that differs between
    domains has an offset θ, whose prior comes from the sources. A new batch shows how far its
    features moved because the label did, and how far independently (Eq. 4 of [1]_). The result is
    stacked with the pooled regressors', with weights from held-out sources. With one source, an
    offset that moves the rows along nearly all principal axes is taken for an instrument's, and
    is removed.

    Parameters
    ----------
    graph : {"auto", "learn", "supernode"} or AugmentedDAG, default="auto"
        "learn" uses :func:`learn_augmented_dag`, and then only the graph's Markov blanket. "auto"
        adds experts that see every feature, which compensates for what the graph's tests missed.
        "supernode" models all features jointly, as one changing child of the label.
    estimator : regressor or list of regressors, default=None
        They are cloned, unless frozen, and receive the table and the labels as you passed them.
        The default is a forest, boosting, a linear model with a forest on its residuals, and a
        kernel ridge regression.
    adaptation : {"auto", "full", "none"}, default="auto"
        "auto" weights the experts by cross-validation over the sources. "full" is the graph's
        model alone, without validation. "none" stacks the pooled regressors only.
    domain_column : str or list of str, default=None
        The DataFrame column that holds the domains, in `fit` and in prediction. It is never a
        feature.
    require_groups : bool, default=True
        Whether `fit` raises when it gets no domains. If False, the rows are then one source.
    n_jobs : int, default=None
        The number of folds that are fitted in parallel, and of chunks of a large batch.
    verbose : int, default=0
        Reports their progress.
    random_state : int, RandomState instance or None, default=None
        Seeds the regressors and every sample that `fit` draws. Prediction is deterministic.

    Attributes
    ----------
    domains_ : ndarray of shape (n_domains,)
        The sources' names, in order of appearance.
    graph_ : AugmentedDAG
        The graph in use.
    validation_ : DataFrame
        Per held-out source: `n_rows`, and the mean absolute and squared errors `pooled_mae`,
        `adapted_mae`, `pooled_mse` and `adapted_mse`. With one source it scores held-out rows, and
        with ``adaptation="full"`` it is empty.
    held_out_ : DataFrame
        Per held-out row, under its index: its `source`, its label `y` and its `prediction`.
    weights_ : DataFrame
        Each expert's weight, for each shift type.
    n_features_in_ : int
        The number of features, without the domain column.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` had string column names.
    label_mean_ : float
        After `adapt`: the mean label that is expected in the domain.
    shifts_ : DataFrame
        After `adapt`, unless it did not adapt: the `shift` of each changing numeric child of the
        label, in standard deviations, beyond what its parents explain.
    batch_kind_ : Series
        After `adapt`: the probability of each shift type.

    References
    ----------
    .. [1] Zhang et al. (2020). Domain Adaptation as a Problem of Inference on Graphical Models.

    Examples
    --------
    >>> import numpy as np
    >>> from skda import AugmentedDAGRegressor
    >>> rng = np.random.default_rng(0)
    >>> site, age = np.repeat(np.arange(6), 100), rng.normal(50, 10, size=600)
    >>> X = age[:, None] + rng.normal(0, 10, size=(6, 3))[site] + rng.normal(0, 3, size=(600, 3))
    >>> old = site < 5
    >>> reg = AugmentedDAGRegressor(random_state=0).fit(X[old], age[old], groups=site[old])
    >>> reg.score(X[~old], age[~old]) > 0.85
    True
    """

    _parameter_constraints = {
        **BaseGraphEstimator._parameter_constraints,
        "estimator": [HasMethods(["fit", "predict"]), list, tuple, None],
    }

    _noise_model_: NoiseModel | None = None

    def __init__(
        self,
        *,
        graph: str | AugmentedDAG = "auto",
        estimator: Any = None,
        adaptation: str = "auto",
        domain_column: str | None = None,
        require_groups: bool = True,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Seed = None,
    ) -> None:
        self.graph = graph
        self.estimator = estimator
        self.adaptation = adaptation
        self.domain_column = domain_column
        self.require_groups = require_groups
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def predict_interval(
        self, X: Table, groups: ArrayLike | None = None, coverage: float = 0.9
    ) -> FloatArray:
        """Return for each row an interval that is likely to contain its label.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            Unlabelled rows, as in `predict`.
        groups : array-like of shape (n_samples,) or one name, default=None
            The domain of each row.
        coverage : float, default=0.9
            The fraction of rows whose interval should contain their label, on average over new
            domains. It is calibrated on held-out sources, and on any labels that `adapt` received.

        Returns
        -------
        interval : ndarray of shape (n_samples, 2)
            The lower and upper ends. They widen where the held-out errors were larger, and for
            values beyond the sources' range. Neither is negative unless a label was.
        """
        check_is_fitted(self)
        held_out, labeled = self._get_held_out_predictions(), self._get_labeled_predictions()
        predictions, noise = self._predict_domains(X, groups), self._noise_model_
        radius = np.full_like(
            predictions, compute_radius(noise.scores if noise else held_out, labeled, coverage)
        )
        if noise is not None:
            batch = self._read_batches(X, groups)[0]
            for rows in gen_batches(len(radius), self._get_chunk_size()):
                encoded = batch.take(rows).X
                imputed = self._model_.detector.imputer.impute(encoded)
                radius[rows] *= noise.compute_scale(imputed, predictions[rows])
                if labeled is None:  # labels show the error of extrapolating to this domain
                    radius[rows] = np.hypot(
                        radius[rows], noise.compute_extrapolation(encoded, predictions[rows])
                    )
        return self._decode_predictions(predictions + radius * [-1, 1])

    def _fit(self, sources: Sources, rng: np.random.Generator) -> None:
        super()._fit(sources, rng)
        held_out = self._get_held_out_predictions()
        size = max(OPTIONS.max_rows // max(len(held_out), 1), OPTIONS.min_leaf_rows)
        held_out = [batch.take(np.arange(len(batch.y)) < size) for batch in held_out]
        if sum(len(batch.y) for batch in held_out) >= 10:
            rows = sources.positions.searchsorted(np.concatenate([b.rows for b in held_out]))
            X = self._model_.detector.imputer.impute(sources.to_batch().take(rows).X)
            relevance = self._model_.ensemble.diagnostics.relevance
            columns = select_tree_columns(
                relevance, min(OPTIONS.max_columns, int(np.count_nonzero(relevance)))
            )
            with limit_threads():
                self._noise_model_ = NoiseModel.fit(X, held_out, columns, int(rng.integers(2**30)))

    def _make_expert(self, graph: AugmentedDAG, is_binding: bool) -> Expert:
        return GaussianExpert(graph, is_binding)
