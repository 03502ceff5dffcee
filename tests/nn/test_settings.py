"""The neural methods under the caller's torch settings, and without torch."""

import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from skda import AugmentedDAGClassifier
from skda.baselines import MDAN, PoolDANN

TINY = {"network_params": {"width": 8, "steps": 2, "batch_size": 8}, "random_state": 0}
MODELS = {
    "table baseline": MDAN(**TINY),
    "image baseline": PoolDANN(image_shape=(8, 8), **TINY),
    "table CGAN": AugmentedDAGClassifier(
        graph="supernode", mechanism="cgan", adaptation="full", **TINY
    ),
    "image CGAN": AugmentedDAGClassifier(mechanism="cgan", image_shape=(8, 8), **TINY),
}


@contextmanager
def use_double_precision():
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


SETTINGS = {
    "inference mode": torch.inference_mode,
    "no_grad": torch.no_grad,
    "default dtype": use_double_precision,
    "default device": lambda: torch.device("meta"),
    "autocast": lambda: torch.autocast("cpu"),
}


def get_torch_state():
    return (
        torch.is_inference_mode_enabled(),
        torch.is_grad_enabled(),
        torch.is_autocast_enabled("cpu"),
        torch.get_default_dtype(),
        torch.get_default_device(),
        torch.get_num_threads(),
    )


def compute_outputs(model):
    X, y = np.random.default_rng(0).random((24, 64)), np.arange(24) % 2
    adapted = clone(model).set_params(device="cpu").fit(X, y, np.arange(24) // 12).adapt(X)
    generated = adapted.sample(24, random_state=0)[0] if hasattr(adapted, "sample") else X
    return np.hstack([adapted.predict_proba(X), generated])


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("name", MODELS)
def test_the_callers_settings_change_nothing_and_are_not_changed(name, setting):
    expected, seeds = compute_outputs(MODELS[name]), torch.get_rng_state()
    with SETTINGS[setting]():
        state = get_torch_state()
        actual = compute_outputs(MODELS[name])
        assert get_torch_state() == state
    assert_allclose(actual, expected, atol=1e-5)
    assert_array_equal(torch.get_rng_state(), seeds)


WITHOUT_TORCH = """
import sys
from importlib.machinery import PathFinder

find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *args: None if name == "torch" else find(name, *args)

import pytest
from skda import AugmentedDAGClassifier
from skda.baselines import MDAN, PoolNN
from skda.datasets import make_figure1

data = make_figure1(n_domains=2, n_samples=32, random_state=0)
task = data.X[:, [0, 1] * 32], data.y, data.groups
AugmentedDAGClassifier(graph="supernode").fit(*task).predict(task[0])
cgans = (AugmentedDAGClassifier(mechanism="cgan", image_shape=shape) for shape in (None, (8, 8)))
for model in PoolNN(), MDAN(), *cgans:
    with pytest.raises(ImportError, match=r'pip install "skda\\[torch\\]"'):
        model.fit(*task)
"""


def test_without_torch_the_defaults_work_and_a_neural_method_states_the_fix():
    subprocess.run([sys.executable, "-c", WITHOUT_TORCH], check=True)
