"""External validation: the scores of a fitted model against labels that it has not seen."""

from skda._evaluation.validation.result import Validation
from skda._evaluation.validation.validate import validate_model, validate_predictions

__all__ = ["Validation", "validate_model", "validate_predictions"]
