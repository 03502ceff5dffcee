import numpy as np
import pytest

from tests.streaming.helpers import fit_classifier


@pytest.fixture(scope="session")
def classifier():
    return fit_classifier()


@pytest.fixture
def rng():
    return np.random.default_rng(1)
