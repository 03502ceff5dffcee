"""Shapley values of a model's predictions, per column of the user's table."""

from skda._evaluation.explanation.explain import explain_predictions
from skda._evaluation.explanation.result import Explanation

__all__ = ["Explanation", "explain_predictions"]
