"""Conversion between class scores and probabilities."""

import numpy as np

from skda._utils.typing import ExpertScores, FloatArray

PROBABILITY_FLOOR = 0.003
"""Added to a probability before its logarithm is taken, so that no expert excludes a class."""


def softmax(scores: FloatArray) -> FloatArray:
    """Return the probabilities of scores whose last axis is the classes.

    NumPy sums over a short axis ten times as fast if that axis is the outer one in memory.
    """
    scores = np.asfortranarray(scores)
    odds = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return np.divide(odds, odds.sum(axis=-1, keepdims=True), out=odds)


def compute_clipped_log(proba: FloatArray, prior: FloatArray | float = 1.0) -> FloatArray:
    """Return log-probabilities with a floor, which is lower for a class with a rare `prior`."""
    return np.log(proba + PROBABILITY_FLOOR * np.minimum(1, proba.shape[-1] * prior))


def average_scores(scores: ExpertScores) -> FloatArray:
    """Return the mean of some experts' scores."""
    first, *others = scores.values()
    return sum(others, first) / len(scores)


def expand_binary_coef(coef: FloatArray) -> FloatArray:
    """Return logistic coefficients with one column per class. Two classes come with one column."""
    return coef if coef.shape[1] > 1 else np.hstack([0 * coef, coef])
