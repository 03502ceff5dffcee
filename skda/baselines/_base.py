"""The parameters that the kernel baselines share."""

from numbers import Real

import numpy as np

from skda._data.encoding import Encoder
from skda._data.sources import Sources
from skda._data.validation import DomainColumn
from skda._utils.params import Interval, StrOptions
from skda._utils.typing import FloatArray, Seed
from skda.base import BaseDomainClassifier
from skda.base._classifier import ClassWeight
from skda.baselines._scaling import CommonScaleEncoder
from skda.baselines._svm import CalibratedSVM, fit_gaussian_svm

POSITIVE = Interval(Real, 0, None, closed="neither")


class BaseSVMBaseline(BaseDomainClassifier):
    """A baseline built on support vector machines with a Gaussian kernel."""

    _parameter_constraints = {
        **BaseDomainClassifier._parameter_constraints,
        "C": [POSITIVE],
        "gamma": [POSITIVE, StrOptions({"scale"})],
    }

    def __init__(
        self,
        *,
        C: float = 1.0,
        gamma: float | str = "scale",
        class_weight: ClassWeight = None,
        domain_column: DomainColumn = None,
        require_groups: bool = True,
        random_state: Seed = None,
    ) -> None:
        self.C = C
        self.gamma = gamma
        self.class_weight = class_weight
        self.domain_column = domain_column
        self.require_groups = require_groups
        self.random_state = random_state

    def _make_encoder(self) -> Encoder:
        return CommonScaleEncoder()

    def _compute_kernel_width(self, X: FloatArray) -> float:
        """Return the width σ at which exp(−‖x − x′‖² / 2σ²) is SVC's kernel for `gamma`."""
        if isinstance(self.gamma, str):
            return float(np.sqrt(X.shape[1] * X.var() / 2)) or 1.0
        return float(1 / np.sqrt(2 * self.gamma))

    def _fit_svm(self, sources: Sources, rng: np.random.Generator) -> CalibratedSVM:
        X = sources.X
        return fit_gaussian_svm(
            X, sources.y, self.C * sources.weight, self._compute_kernel_width(X), rng
        )
