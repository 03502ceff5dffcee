"""A neural network on the pooled sources."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from skda._data.encoding import Encoder, ImageEncoder
from skda._data.sources import Sources
from skda._data.validation import DomainColumn
from skda._nn.settings import IMAGES, NETWORK_CONSTRAINTS, TABLE_CLASSIFIER
from skda._utils.typing import FloatArray, Seed
from skda.base import BaseDomainClassifier
from skda.base._classifier import ClassWeight
from skda.baselines._scaling import CommonScaleEncoder

if TYPE_CHECKING:
    from skda.baselines._networks import Classifier


class BaseNeuralClassifier(BaseDomainClassifier):
    """A classifier whose `fit` trains one network on the pooled sources."""

    _parameter_constraints = {**BaseDomainClassifier._parameter_constraints, **NETWORK_CONSTRAINTS}

    image_shape: Sequence[int] | None
    network_params: dict[str, Any] | None
    device: str
    verbose: int

    def _make_encoder(self) -> Encoder:
        return CommonScaleEncoder() if self.image_shape is None else ImageEncoder(self.image_shape)

    def _fit(self, sources: Sources, rng: np.random.Generator) -> None:
        shape = self._encoder_.shape if isinstance(self._encoder_, ImageEncoder) else None
        defaults = IMAGES if shape else TABLE_CLASSIFIER
        self._settings_ = defaults.with_params(self.network_params, self.device, self.verbose)
        from skda.baselines._networks import fit_pooled_network

        self.network_ = fit_pooled_network(
            sources, shape, self._settings_, int(rng.integers(2**31))
        )

    def _predict_rows(self, X: FloatArray, inferred: Classifier | None) -> FloatArray:
        from skda._nn.training import predict_proba

        network = self.network_ if inferred is None else inferred
        return predict_proba(network, X, self._settings_.device)


class PoolNN(BaseNeuralClassifier):
    """A neural network on the pooled sources, with no adaptation.

    Tables get a perceptron with two hidden layers. Images get the residual network that
    :class:`skda.AugmentedDAGClassifier` classifies them with.

    Parameters
    ----------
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
    >>> clf = PoolNN(network_params={"steps": 100}, random_state=0)
    >>> clf = clf.fit(data.X[old], data.y[old], groups=data.groups[old])
    >>> clf.score(data.X[~old], data.y[~old]) > 0.8
    True
    """

    def __init__(
        self,
        *,
        image_shape: Sequence[int] | None = None,
        network_params: dict[str, Any] | None = None,
        device: str = "auto",
        class_weight: ClassWeight = None,
        domain_column: DomainColumn = None,
        require_groups: bool = False,
        verbose: int = 0,
        random_state: Seed = None,
    ) -> None:
        self.image_shape = image_shape
        self.network_params = network_params
        self.device = device
        self.class_weight = class_weight
        self.domain_column = domain_column
        self.require_groups = require_groups
        self.verbose = verbose
        self.random_state = random_state
