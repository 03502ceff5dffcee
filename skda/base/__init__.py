"""What a new method subclasses, and the types that its hooks get."""

from skda._data.batch import Batch
from skda._data.sources import Sources
from skda._experts.base import Expert, ScoredBatch
from skda._utils.params import Interval, StrOptions
from skda.base._classifier import BaseDomainClassifier
from skda.base._estimator import BaseDomainEstimator
from skda.base._regressor import BaseDomainRegressor
from skda.base._stacking_classifier import BaseReplayClassifier

__all__ = [
    "BaseDomainClassifier",
    "BaseDomainEstimator",
    "BaseDomainRegressor",
    "BaseReplayClassifier",
    "Batch",
    "Expert",
    "Interval",
    "ScoredBatch",
    "Sources",
    "StrOptions",
]
