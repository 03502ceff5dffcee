"""Two ways of training the pooled sources' network against a target."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from skda._data.batch import Batch
from skda._data.sources import Sources
from skda._data.validation import DomainColumn
from skda._nn.settings import MAX_TARGET_ROWS, MIN_ROWS_PER_CLASS
from skda._utils.params import Interval, StrOptions
from skda._utils.typing import Seed
from skda.base._classifier import ClassWeight
from skda.baselines._neural import BaseNeuralClassifier
from skda.baselines._options import OPTIONS

if TYPE_CHECKING:
    from skda.baselines._networks import AdversarialObjective, Classifier


class BaseAdversarialClassifier(BaseNeuralClassifier):
    """A classifier that keeps the sources, and trains a copy of its network for each batch."""

    _parameter_constraints = {
        **BaseNeuralClassifier._parameter_constraints,
        "domain_weight": [Interval(Real, 0, None, closed="left")],
    }

    @abstractmethod
    def _make_objective(self) -> AdversarialObjective:
        """Return the method's objective."""

    def _fit(self, sources: Sources, rng: np.random.Generator) -> None:
        super()._fit(sources, rng)
        sample = sources.sample(OPTIONS.max_rows, rng)
        dtype = np.float32 if self.image_shape is None else np.float16
        self._sources_ = sample.with_values(sample.X.astype(dtype))
        self._objective_, self._seed_ = self._make_objective(), int(rng.integers(2**31))

    def _get_max_batch_rows(self) -> int:
        return MAX_TARGET_ROWS

    def _infer(self, batch: Batch) -> Classifier | None:
        from skda.baselines._networks import train_adversarially

        if len(batch.X) < MIN_ROWS_PER_CLASS * len(self.classes_):
            return None
        return train_adversarially(
            self.network_, self._sources_, batch.X, self._objective_, self._settings_, self._seed_
        )


class PoolDANN(BaseAdversarialClassifier):
    """A domain-adversarial network (Ganin et al. 2016) from the pooled sources to each batch.

    `fit` trains the network of :class:`PoolNN` and keeps the source rows, so a pickle holds them.
    Each new domain trains a copy further, until a second head cannot tell the features of its rows
    from the sources'. That takes longer than `fit`: call `adapt` once and keep the result.

    Parameters
    ----------
    domain_weight : float, default=0.3
        The weight of the domain loss beside the label loss.
    image_shape : tuple of int, default=None
        (height, width) or (height, width, channels), if each row is a flattened image.
    network_params : dict, default=None
        Any of `width`, `steps`, `batch_size`, `learning_rate` and `checkpoint_dir`.
    device : str, default="auto"
        "cpu", "cuda" or "cuda:1"; "auto" is CUDA where there is one.
    class_weight : dict or "balanced", default=None
        Multiplies each class's odds, after any adaptation.
    domain_column : str or list of str, default=None
        The column or columns that name the domains. They are never features.
    require_groups : bool, default=False
        Whether `fit` raises when it gets no domains.
    verbose : int, default=0
        Shows a progress bar from the start. Otherwise a terminal gets one after 30 seconds.
    random_state : int, RandomState instance or None, default=None
        Seeds the weights and the mini-batches.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    network_ : torch.nn.Module
        The network as trained on the pooled sources.

    Examples
    --------
    >>> from skda.datasets import make_figure1
    >>> data = make_figure1(n_domains=5, n_samples=200, random_state=0)
    >>> old = data.groups < 4
    >>> clf = PoolDANN(network_params={"steps": 100}, random_state=0)
    >>> clf = clf.fit(data.X[old], data.y[old], groups=data.groups[old])
    >>> clf.score(data.X[~old], data.y[~old]) > 0.8
    True
    """

    def __init__(
        self,
        *,
        domain_weight: float = 0.3,
        image_shape: Sequence[int] | None = None,
        network_params: dict[str, Any] | None = None,
        device: str = "auto",
        class_weight: ClassWeight = None,
        domain_column: DomainColumn = None,
        require_groups: bool = False,
        verbose: int = 0,
        random_state: Seed = None,
    ) -> None:
        self.domain_weight = domain_weight
        self.image_shape = image_shape
        self.network_params = network_params
        self.device = device
        self.class_weight = class_weight
        self.domain_column = domain_column
        self.require_groups = require_groups
        self.verbose = verbose
        self.random_state = random_state

    def _make_objective(self) -> AdversarialObjective:
        from skda.baselines._networks import AdversarialObjective

        return AdversarialObjective("pooled", self.domain_weight)


class MDAN(BaseAdversarialClassifier):
    """A multi-source domain-adversarial network (Zhao et al. 2018).

    It is :class:`PoolDANN` with one linear domain head per source. With source i's label loss ℓᵢ
    and domain loss dᵢ, the objective is ``max ℓᵢ + η min dᵢ`` or
    ``logsumexp(γ (ℓᵢ + η dᵢ)) / γ``. A pickle holds the source rows.

    Parameters
    ----------
    variant : {"soft", "hard"}, default="soft"
        The soft-max or the hard-max objective. The first favours sources with a large domain loss
        and the second the one with the least, so a large `gamma` does not give "hard".
    domain_weight : float, default=0.1
        η, the weight of the domain losses.
    gamma : float, default=10.0
        γ, the inverse temperature of the soft maximum.
    image_shape : tuple of int, default=None
        (height, width) or (height, width, channels), if each row is a flattened image.
    network_params : dict, default=None
        Any of `width`, `steps`, `batch_size`, `learning_rate` and `checkpoint_dir`.
    device : str, default="auto"
        "cpu", "cuda" or "cuda:1"; "auto" is CUDA where there is one.
    class_weight : dict or "balanced", default=None
        Multiplies each class's odds, after any adaptation.
    domain_column : str or list of str, default=None
        The column or columns that name the domains. They are never features.
    require_groups : bool, default=True
        Whether `fit` raises when it gets no domains.
    verbose : int, default=0
        Shows a progress bar from the start. Otherwise a terminal gets one after 30 seconds.
    random_state : int, RandomState instance or None, default=None
        Seeds the weights and the mini-batches.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    network_ : torch.nn.Module
        The network as trained on the pooled sources.

    Examples
    --------
    >>> from skda.datasets import make_figure1
    >>> data = make_figure1(n_domains=5, n_samples=200, random_state=0)
    >>> old = data.groups < 4
    >>> clf = MDAN(network_params={"steps": 100}, random_state=0)
    >>> clf = clf.fit(data.X[old], data.y[old], groups=data.groups[old])
    >>> clf.score(data.X[~old], data.y[~old]) > 0.8
    True
    """

    _parameter_constraints = {
        **BaseAdversarialClassifier._parameter_constraints,
        "variant": [StrOptions({"soft", "hard"})],
        "gamma": [Interval(Real, 0, None, closed="neither")],
    }

    def __init__(
        self,
        *,
        variant: str = "soft",
        domain_weight: float = 0.1,
        gamma: float = 10.0,
        image_shape: Sequence[int] | None = None,
        network_params: dict[str, Any] | None = None,
        device: str = "auto",
        class_weight: ClassWeight = None,
        domain_column: DomainColumn = None,
        require_groups: bool = True,
        verbose: int = 0,
        random_state: Seed = None,
    ) -> None:
        self.variant = variant
        self.domain_weight = domain_weight
        self.gamma = gamma
        self.image_shape = image_shape
        self.network_params = network_params
        self.device = device
        self.class_weight = class_weight
        self.domain_column = domain_column
        self.require_groups = require_groups
        self.verbose = verbose
        self.random_state = random_state

    def _make_objective(self) -> AdversarialObjective:
        from skda.baselines._networks import AdversarialObjective

        return AdversarialObjective(self.variant, self.domain_weight, self.gamma)
