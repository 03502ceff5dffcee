"""Parameter constraints: the only private part of scikit-learn that skda imports."""

from sklearn.utils._param_validation import (
    HasMethods,
    Interval,
    StrOptions,
    validate_parameter_constraints,
    validate_params,
)

__all__ = [
    "HasMethods",
    "Interval",
    "StrOptions",
    "validate_parameter_constraints",
    "validate_params",
]
