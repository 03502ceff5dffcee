"""The synthetic tables that the timing scripts share, and how they are timed."""

import os
import re
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification

WORDS = np.array(["low", "modest", "middling", "high", "extreme"])


def make_data(rows, new_rows, features=20, domains=20, classes=2, mixed=False, rare=None, seed=0):
    """Return (X, y, groups, X_new, y_new): one classification problem, shifted in each domain.

    A `mixed` table is a DataFrame with five columns of text, a date, and missing values. `rare` is
    the prior of the second of two classes, whose labels then have no noise.
    """
    labels = {"weights": [1 - rare], "flip_y": 0} if rare else {"n_classes": classes}
    informative = 10 if classes <= 512 else 11  # two clusters of each class need a corner each
    X, y = make_classification(
        rows + new_rows, features, n_informative=informative, random_state=seed, **labels
    )
    rng = np.random.default_rng(seed)
    groups = np.r_[rng.integers(domains, size=rows), np.full(new_rows, domains)]
    X += rng.normal(size=(domains + 1, features))[groups]
    if mixed:
        X = pd.DataFrame(X).add_prefix("f")
        for name in X.columns[:5]:
            X[name] = WORDS[pd.qcut(X[name], len(WORDS), labels=False)]
        X = X.mask(rng.random(X.shape) < 0.05)
        X["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(999, size=len(y)), "D")
    return X[:rows], y[:rows], groups[:rows], X[rows:], y[rows:]


def get_cpu_seconds():
    """Return the CPU time of this process and of its terminated children."""
    return time.process_time() + os.times().children_user + os.times().children_system


def time_call(function, *args, **kwargs):
    """Return a call's result, and its CPU seconds."""
    start = get_cpu_seconds()
    return function(*args, **kwargs), get_cpu_seconds() - start


def time_fastest_call(repeats, function, *args, **kwargs):
    """Return the minimum CPU seconds of several calls."""
    return min(time_call(function, *args, **kwargs)[1] for _ in range(repeats))


def get_peak_gb():
    """Return this process's peak resident memory. It needs Linux."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 2**20
