import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from skda.baselines import MDAN, PoolDANN, PoolNN
from skda.baselines._networks import AdversarialObjective, reverse_gradient

SMALL = {"width": 32, "steps": 150, "batch_size": 64, "learning_rate": 0.01}


def test_the_reversed_gradient_is_the_plain_one_times_minus_lambda():
    x = torch.arange(3.0, requires_grad=True)
    reversed_ = reverse_gradient(x, torch.tensor(0.25))
    assert torch.equal(reversed_, x)
    (gradient,) = torch.autograd.grad(reversed_.square().sum(), x)
    assert torch.equal(gradient, -0.25 * 2 * x)


def test_objectives():
    label, domain = torch.tensor([0.3, 0.9, 0.8]), torch.tensor([1.0, 0.4, 1.2])
    for variant in ("pooled", "hard", "soft"):
        assert AdversarialObjective(variant, 0.1, 10).combine_losses(
            label[:1], domain[:1]
        ) == pytest.approx(0.4)
    assert AdversarialObjective("hard", 0.1).combine_losses(label, domain) == pytest.approx(
        0.9 + 0.04
    )
    excess = (
        AdversarialObjective("soft", 0.1, 10).combine_losses(label, domain)
        - (label + 0.1 * domain).max()
    )
    assert 0 < excess < np.log(3) / 10


@pytest.fixture(scope="module")
def shifted_task():
    """Two columns determine the label in the sources. In the target, one of them has moved."""
    rng = np.random.default_rng(0)
    y, groups = rng.integers(2, size=900), np.arange(900) % 3
    X = np.column_stack([4 * y, 4 * y]) + rng.normal(size=(900, 2))
    X[groups == 2, 1] += 4
    source = groups < 2
    return X[source], y[source], groups[source], X[~source], y[~source]


@pytest.mark.parametrize(
    "model", [PoolDANN(), MDAN(domain_weight=1), MDAN(variant="hard", domain_weight=1)], ids=repr
)
def test_adversarial_training_corrects_a_simulated_shift(model, shifted_task):
    X, y, groups, X_new, y_new = shifted_task
    model.set_params(network_params=SMALL, device="cpu", random_state=0).fit(X, y, groups=groups)
    pooled = PoolNN(network_params=SMALL, device="cpu", random_state=0).fit(X, y)
    assert model.score(X_new, y_new) > pooled.score(X_new, y_new) + 0.05
    assert_allclose(model.predict_proba(X_new[:7]), pooled.predict_proba(X_new[:7]), atol=1e-4)


def test_unavailable_device_raises(shifted_task):
    with pytest.raises(ValueError, match="'cuda:99' is not available"):
        PoolNN(device="cuda:99").fit(*shifted_task[:2])
