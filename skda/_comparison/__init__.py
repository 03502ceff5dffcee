"""Comparing classifiers on held-out domains."""

from skda._comparison.compare import compare
from skda._comparison.result import Comparison

__all__ = ["Comparison", "compare"]
