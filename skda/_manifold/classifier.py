"""Domain adaptation by reconstruction on manifolds of distributions."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from skda._data.batch import Batch
from skda._data.sources import Sources
from skda._manifold.experts import EMExpert, QPExpert
from skda._manifold.qp import SolverSettings
from skda._manifold.screening import screen_columns
from skda._utils.params import HasMethods, Interval, StrOptions
from skda._utils.typing import FloatArray, Seed
from skda.base import BaseReplayClassifier, Expert


class ManifoldReconstructionClassifier(BaseReplayClassifier):
    """Adapt to a new domain by locating its classes on manifolds estimated from the sources.

    If few parameters change between domains, each class-conditional distribution lies on a
    low-dimensional manifold. A new batch is reconstructed as a mixture of one point from each
    manifold, which gives its class prior and its labels (Eq. 13 of [1]_). That prediction is
    stacked with those of pooled classifiers, with weights from cross-validation over domains.

    Parameters
    ----------
    solver : {"em", "qp"}, default="em"
        "em" fits the reconstruction by likelihood. "qp" is the paper's Algorithm 1, regularised
        towards an initial estimate. It is slower, and usually less accurate.
    estimator : classifier or list of classifiers, default=None
        Pooled classifiers with `predict_proba`. They are cloned, unless frozen, and receive `X` as
        it was passed, without the domain column. A bare estimator that rejects its text or missing
        values receives encoded rows. The default is a random forest, a kernel logistic regression
        and gradient boosting.
    adaptation : {"auto", "full", "none"}, default="auto"
        "auto" stacks all experts with cross-validated weights. "full" uses the manifold expert
        alone, without validation. "none" stacks the pooled classifiers only.
    qp_anchor : float, default=1.0
        The weight of that regularisation. Near zero the objective is the paper's, whose optimum
        gives nearly equal class-conditional distributions.
    qp_max_iter : int, default=50
        The maximum number of iterations of "qp" on a batch.
    qp_tol : float, default=1e-4
        "qp" stops when an iteration lowers the objective by less than this per class.
    class_weight : dict or "balanced", default=None
        Factors on the class odds. They apply after adaptation, and do not affect `class_prior_`.
    domain_column : str or list of str, default=None
        The DataFrame column that holds the domains, in `fit` and in prediction. It is never a
        feature.
    require_groups : bool, default=True
        Whether `fit` raises when it gets no domains. If False, the rows are then one source.
    n_jobs : int, default=None
        The number of parallel jobs: the final fit and the folds, or the chunks of a large batch.
    verbose : int, default=0
        The verbosity of the progress messages.
    random_state : int, RandomState instance or None, default=None
        Seeds the classifiers and all sampling in `fit`. Prediction is deterministic.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    domains_ : ndarray of shape (n_domains,)
        The sources' names, in order of appearance.
    source_coordinates_ : ndarray of shape (n_domains, n_classes, n_components)
        Each source's coordinates on each class's manifold, leading component first. They are
        NaN where a source lacks the class. There are ``n_domains - 1`` components, 99 at most.
    validation_ : DataFrame
        Per held-out source: `n_rows`, `pooled_accuracy`, `adapted_accuracy`, `pooled_log_loss`
        and `adapted_log_loss`. It is empty with one source, and with ``adaptation="full"``.
    held_out_ : DataFrame
        The out-of-fold predictions: `source`, `y` and a column `proba_<class>` for each class.
    weights_ : DataFrame
        The weight of each expert (rows) for each shift type (columns). The column "pooled"
        applies without adaptation.
    n_features_in_ : int
        The number of features, without the domain column.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` had string column names.
    class_prior_ : ndarray of shape (n_classes,)
        After `adapt`: the domain's class prior γ, as the mean of the predicted probabilities.
    batch_kind_ : Series
        After `adapt`: the probability of each shift type: "whole" (a representative sample),
        "skewed" (label shift), "one_class" and "filtered" (selection on a column).
    density_ratios_ : ndarray of shape (n_samples, n_classes)
        After `adapt`: B, which is p(x | class) / p(x) in the domain, at the rows that it was given.
        Times `class_prior_`, it is their `predict_proba`.
    coordinates_ : ndarray of shape (n_classes, n_components)
        After `adapt`: the domain's coordinates, on the axes of `source_coordinates_`.
    objective_ : ndarray of shape (n_iter + 1,)
        After `adapt` with "qp", unless it did not adapt: the objective at the start and after each
        iteration. It is empty for a known source, which needs no solver.

    See Also
    --------
    AugmentedDAGClassifier : Adapts only those features whose mechanisms change.

    References
    ----------
    .. [1] Stojanov et al. (2019). Data-Driven Approach to Multiple-Source Domain Adaptation.

    Examples
    --------
    >>> from skda import ManifoldReconstructionClassifier
    >>> from skda.datasets import make_rotated_digits
    >>> data = make_rotated_digits(classes=(1, 4, 7), random_state=0)
    >>> old = data.groups != 2
    >>> clf = ManifoldReconstructionClassifier(random_state=0)
    >>> clf = clf.fit(data.X[old], data.y[old], groups=data.groups[old])
    >>> clf.score(data.X[~old], data.y[~old]) > 0.9
    True
    >>> clf.source_coordinates_.shape, clf.adapt(data.X[~old]).coordinates_.shape
    ((5, 3, 4), (3, 4))
    """

    _parameter_constraints = {
        **BaseReplayClassifier._parameter_constraints,
        "solver": [StrOptions({"em", "qp"})],
        "estimator": [HasMethods(["fit", "predict_proba"]), list, tuple, None],
        "qp_anchor": [Interval(Real, 0, None, closed="neither")],
        "qp_max_iter": [Interval(Integral, 1, None, closed="left")],
        "qp_tol": [Interval(Real, 0, None, closed="left")],
    }
    class_prior_: FloatArray

    def __init__(
        self,
        *,
        solver: str = "em",
        estimator: Any = None,
        adaptation: str = "auto",
        qp_anchor: float = 1.0,
        qp_max_iter: int = 50,
        qp_tol: float = 1e-4,
        class_weight: dict[Any, float] | str | None = None,
        domain_column: str | None = None,
        require_groups: bool = True,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Seed = None,
    ) -> None:
        self.solver = solver
        self.estimator = estimator
        self.adaptation = adaptation
        self.qp_anchor = qp_anchor
        self.qp_max_iter = qp_max_iter
        self.qp_tol = qp_tol
        self.class_weight = class_weight
        self.domain_column = domain_column
        self.require_groups = require_groups
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def _store_adaptation(self, batch: Batch) -> None:
        super()._store_adaptation(batch)
        proba, sample = self._predict_chunks(batch, self._inferred_), self._sample_batch(batch)
        self.density_ratios_ = proba / self.class_prior_
        X = self._model_.correct_rows(sample, self._inferred_.correction)[0]
        self.coordinates_ = self._model_.method.compute_coordinates(X, proba[sample.rows])

    def _fit(self, sources: Sources, rng: np.random.Generator) -> None:
        super()._fit(sources, rng)
        coordinates = self._model_.method.compute_source_coordinates()
        self.source_coordinates_ = coordinates[self._model_.merged_sources]

    def _fit_expert(self, sources: Sources, rng: np.random.Generator) -> Expert:
        # The user's estimator may depend on every column.
        columns = screen_columns(sources) if self.estimator is None else slice(None)
        if self.solver == "em":
            return EMExpert(columns).fit(sources, rng)
        settings = SolverSettings(self.qp_anchor, self.qp_max_iter, self.qp_tol)
        return QPExpert(columns, settings).fit(sources, rng)
