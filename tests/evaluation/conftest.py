from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from skda import AugmentedDAGClassifier


def _make_site(seed, n_rows=150, prevalence=0.3):
    rng = np.random.default_rng(seed)
    is_positive = rng.random(n_rows) < prevalence
    values = (
        20 + 1.2 * is_positive[:, None] + 0.2 * rng.normal(size=3) + rng.normal(size=(n_rows, 3))
    )
    frame = pd.DataFrame(values, columns=["a", "b", "c"])
    return frame.assign(ward=rng.choice(["east", "west"], n_rows)), np.where(
        is_positive, "yes", "no"
    )


@pytest.fixture(scope="package")
def make_site():
    """Make one site's table and labels: two overlapping classes, and a small shift of its own."""
    return _make_site


@pytest.fixture(scope="package")
def sources():
    frames, labels = zip(*map(_make_site, range(6)), strict=True)
    X, groups = pd.concat(frames, ignore_index=True), np.repeat(list("uvwxyz"), 150)
    return SimpleNamespace(X=X, y=np.concatenate(labels), groups=groups)


@pytest.fixture(scope="package")
def fit(sources):
    return lambda model: model.fit(sources.X, sources.y, groups=sources.groups)


@pytest.fixture(scope="package")
def clf(fit):
    return fit(AugmentedDAGClassifier(random_state=0))
