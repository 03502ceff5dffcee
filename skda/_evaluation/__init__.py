"""Assessing a model without labels, validating it with labels, and explaining its predictions."""

from skda._evaluation.assessment import Assessment, assess
from skda._evaluation.explanation import Explanation, explain_predictions
from skda._evaluation.validation import Validation, validate_model, validate_predictions

__all__ = [
    "Assessment",
    "Explanation",
    "Validation",
    "assess",
    "explain_predictions",
    "validate_model",
    "validate_predictions",
]
