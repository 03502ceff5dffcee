"""Simulated streams."""

import numpy as np

from skda import AugmentedDAGClassifier

CENTRES = np.array([[4.0, 0], [-2, 3.5], [-2, -3.5]])


def draw_rows(n_rows, rng, angle=0.0, shift=0.0):
    """Return three separate classes, rotated by each row's `angle` and then shifted."""
    y = rng.integers(3, size=n_rows)
    rotated = (CENTRES @ [1, 1j])[y] * np.exp(1j * np.asarray(angle))
    return rng.normal(np.c_[rotated.real, rotated.imag] + shift), y


def fit_classifier(**params):
    X, y = draw_rows(300, np.random.default_rng(0))
    return AugmentedDAGClassifier(random_state=0, **params).fit(X, y, np.arange(300) % 3)


def feed_stream(model, X, chunk_size=50):
    """Return the last copy, and each chunk's predictions by the copy that has just seen it."""
    predictions = []
    for start in range(0, len(X), chunk_size):
        model = model.partial_adapt(X[start : start + chunk_size])
        predictions.append(model.predict(X[start : start + chunk_size]))
    return model, np.concatenate(predictions)


def mask_labels(y, rows):
    return np.where(np.isin(np.arange(len(y)), rows), y.astype(object), None)
