import numpy as np
import pandas as pd
import pytest


def _make_shifted_domains(n_domains=4, n_rows=60, n_classes=2, shift=0.5, seed=0):
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(n_domains), n_rows)
    y = rng.permutation(len(groups)) % n_classes
    centres = 3.0 * np.eye(n_classes, 4)
    offsets = shift * rng.normal(size=(n_domains, 4))
    return centres[y] + offsets[groups] + rng.normal(size=(len(y), 4)), y, groups


@pytest.fixture(scope="session")
def make_shifted_domains():
    """Return a factory of (X, y, groups): 4 columns of Gaussian classes, shifted by domain."""
    return _make_shifted_domains


@pytest.fixture
def site_table():
    """A DataFrame of three sites, named in its `site` column, and its labels."""
    X, y, groups = _make_shifted_domains(n_domains=3, n_rows=40)
    frame = pd.DataFrame(X, columns=list("abcd"))
    return frame.assign(site=np.array(["north", "east", "south"])[groups]), y
