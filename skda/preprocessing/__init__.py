"""Transformers that remove the differences between domains from a table."""

from skda.preprocessing._harmonizer import Harmonizer

__all__ = ["Harmonizer"]
