"""Domain adaptation as inference on an augmented DAG."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import check_scalar
from sklearn.utils.metaestimators import available_if

from skda._dag.base import BaseGraphEstimator, make_single_supernode_graph
from skda._dag.graph import AugmentedDAG
from skda._dag.likelihood.expert import LikelihoodExpert
from skda._data.encoding import Encoder, ImageEncoder, make_encoder
from skda._data.sources import Sources
from skda._nn.settings import IMAGES, NETWORK_CONSTRAINTS, make_table_cgan_settings
from skda._utils.params import HasMethods, StrOptions
from skda._utils.seeds import draw_seed
from skda._utils.typing import Seed, Table
from skda.base import BaseReplayClassifier, Expert


class AugmentedDAGClassifier(BaseReplayClassifier, BaseGraphEstimator):
    """Adapt to a new domain by inferring how the label's mechanisms changed in it.

    A graph specifies the label's Markov blanket, and which of its mechanisms differ between
    domains. Each changing mechanism has a parameter θ, whose prior is estimated from the sources.
    A new batch gives the posterior of θ and of its labels (Eq. 4 of [1]_). That prediction is
    stacked with those of pooled classifiers, with weights from cross-validation over domains.

    Parameters
    ----------
    graph : {"auto", "learn", "supernode"} or AugmentedDAG, default="auto"
        "auto" and "learn" use :func:`learn_augmented_dag`. Under "auto" the graph constrains one
        expert. Under any other value, all experts read only the label's Markov blanket.
        "supernode" models all features jointly, as one changing child of the label.
    mechanism : {"likelihood", "cgan"}, default="likelihood"
        How a variable is modelled given its parents. "likelihood" uses tractable densities and
        variational EM. "cgan" trains the paper's latent-variable generators, and is much slower.
    estimator : classifier or list of classifiers, default=None
        Pooled classifiers with `predict_proba`. They are cloned, unless frozen, and receive `X` as
        it was passed, without the domain column. A bare estimator that rejects its text or missing
        values receives encoded rows. The default is a random forest, a kernel logistic regression
        and gradient boosting.
    adaptation : {"auto", "full", "none"}, default="auto"
        "auto" stacks all experts with cross-validated weights. "full" uses the graph's expert
        alone, without validation. "none" stacks the pooled classifiers only.
    image_shape : tuple of int, default=None
        With "cgan": (height, width) or (height, width, channels), if each row is a flattened
        image. The graph is then one supernode, there is no cross-validation, and the fitted
        model contains the source images.
    network_params : dict, default=None
        With "cgan": any of `width`, `steps`, `batch_size`, `learning_rate` and `checkpoint_dir`,
        and for tables `divergence` ("mmd" or "discriminator") and `joint` (whether a new domain
        trains the generators too).
    device : str, default="auto"
        With "cgan": "cpu", "cuda" or "cuda:1"; "auto" selects CUDA if it is available.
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
    graph_ : AugmentedDAG
        The graph that was learned or given.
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
        After `adapt`: the domain's class prior, as the mean of the predicted probabilities.
    batch_kind_ : Series
        After `adapt`: the probability of each shift type: "whole" (a representative sample),
        "skewed" (label shift), "one_class" and "filtered" (selection on a column).
    shifts_ : DataFrame
        After `adapt`, unless it did not adapt: the `shift`, in standard deviations, and the
        `scale` of each changing numeric child of the label, against an average source.
    theta_mean_, theta_std_ : dict of ndarray
        In place of `shifts_`, with "cgan" on tables: the posterior of each changing mechanism's θ,
        whose prior is N(0, I). A supernode is keyed by its first member.

    See Also
    --------
    learn_augmented_dag : Learns the graph alone, with a choice of tests and constraints.

    References
    ----------
    .. [1] Zhang et al. (2020). Domain Adaptation as a Problem of Inference on Graphical Models.

    Examples
    --------
    >>> from skda import AugmentedDAGClassifier
    >>> from skda.datasets import make_figure1
    >>> data = make_figure1(n_domains=5, n_samples=300, random_state=0)
    >>> old = data.groups < 4
    >>> clf = AugmentedDAGClassifier(random_state=0)
    >>> clf = clf.fit(data.X[old], data.y[old], groups=data.groups[old])
    >>> clf.graph_.markov_blanket
    ('x0', 'x1', 'x2', 'x3', 'x4')
    >>> clf.score(data.X[~old], data.y[~old]) > 0.9
    True
    """

    _parameter_constraints = {
        **BaseReplayClassifier._parameter_constraints,
        **BaseGraphEstimator._parameter_constraints,
        **NETWORK_CONSTRAINTS,
        "mechanism": [StrOptions({"likelihood", "cgan"})],
        "estimator": [HasMethods(["fit", "predict_proba"]), list, tuple, None],
    }

    def __init__(
        self,
        *,
        graph: str | AugmentedDAG = "auto",
        mechanism: str = "likelihood",
        estimator: Any = None,
        adaptation: str = "auto",
        image_shape: Sequence[int] | None = None,
        network_params: dict[str, Any] | None = None,
        device: str = "auto",
        class_weight: dict[Any, float] | str | None = None,
        domain_column: str | None = None,
        require_groups: bool = True,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Seed = None,
    ) -> None:
        self.graph = graph
        self.mechanism = mechanism
        self.estimator = estimator
        self.adaptation = adaptation
        self.image_shape = image_shape
        self.network_params = network_params
        self.device = device
        self.class_weight = class_weight
        self.domain_column = domain_column
        self.require_groups = require_groups
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    @available_if(lambda self: self.mechanism == "cgan")
    def sample(self, n_samples: int = 1, random_state: Seed = None) -> tuple[Table, NDArray[Any]]:
        """Draw labelled rows of the domain that this copy was adapted to. It needs "cgan".

        Parameters
        ----------
        n_samples : int, default=1
            The number of rows.
        random_state : int, RandomState instance or None, default=None
            Seeds the draw.

        Returns
        -------
        X : ndarray or DataFrame of shape (n_samples, n_features)
            Rows in the units of `fit`: a DataFrame if the features had names.
        y : ndarray of shape (n_samples,)
            Their labels.
        """
        check_scalar(n_samples, "n_samples", Integral, min_val=1)
        theta = self._inferred_.theta if hasattr(self, "_inferred_") else None
        if theta is None:
            raise ValueError(
                "sample needs a copy that has adapted to a domain: call adapt(X).sample(n), with "
                "enough rows in X. With a single source, set adaptation='full'."
            )
        encoded, y = self._model_.method.sample(theta, n_samples, draw_seed(random_state))
        X = self._encoder_.inverse_transform(encoded)
        if hasattr(self, "feature_names_in_"):
            return pd.DataFrame(X, columns=self.feature_names_in_), self.classes_[y]
        return np.asarray(X), self.classes_[y]

    def _make_encoder(self) -> Encoder:
        if self.mechanism != "cgan" and (self.image_shape or self.network_params):
            raise ValueError("image_shape and network_params need mechanism='cgan'. Set that too.")
        return make_encoder(self.image_shape)

    def _fit_model(self, sources: Sources, rng: np.random.Generator) -> Any:
        if isinstance(self._encoder_, ImageEncoder):
            self.graph_ = make_single_supernode_graph(sources)
            return self._fit_images(sources, self._encoder_.shape, rng)
        return super()._fit_model(sources, rng)

    def _make_expert(self, graph: AugmentedDAG, is_binding: bool) -> Expert:
        if self.mechanism == "likelihood":
            return LikelihoodExpert(graph, is_binding)
        settings = make_table_cgan_settings(self.network_params, self.device, self.verbose)
        from skda._dag.cgan.expert import CGANExpert

        return CGANExpert(graph, is_binding, settings)

    def _fit_images(
        self, sources: Sources, shape: tuple[int, ...], rng: np.random.Generator
    ) -> Any:
        if self.graph not in ("auto", "supernode") or self.estimator is not None:
            raise ValueError(
                "Images are one supernode, which a network classifies. With image_shape, leave "
                "graph and estimator at their defaults."
            )
        settings = IMAGES.with_params(self.network_params, self.device, self.verbose)
        from skda._dag.images.cgan import ImageAdapter
        from skda._dag.images.model import ImageModel

        return ImageModel(
            ImageAdapter(settings).fit(sources, shape, rng), self.adaptation != "none"
        )
