"""Seeds for estimators and their parts."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from skda._utils.typing import Seed


def draw_seed(random_state: Seed) -> int:
    """Return an integer seed, drawn from a scikit-learn `random_state`."""
    return check_random_state(random_state).randint(np.iinfo(np.int32).max)


def set_random_states(estimator: Any, seed: int) -> Any:
    """Set every `random_state` that is None, in an estimator and its parts, and return it."""
    unset = [
        name
        for name, value in estimator.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    ]
    return estimator.set_params(**dict.fromkeys(unset, seed))
