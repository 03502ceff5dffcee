import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from skda._nn import training
from skda._nn.layers import Convolution, Linear, Perceptrons, Posterior, draw_normal
from skda._nn.settings import TABLE_CLASSIFIER, Settings
from skda._nn.training import Trainer

SETTINGS = Settings(width=4, steps=1, batch_size=8, learning_rate=0.05)


def fit_line(settings, steps, slope=2.0, fail_at=None, tolerance=None):
    """Fit a noisy line, and return the layer, the losses and the number of steps taken."""
    layer = Linear(1, 1, np.random.default_rng(0))
    trainer = Trainer([layer], settings, seed=0)
    step_optimiser, taken = trainer.make_optimiser_step({layer: 1.0}), []

    def step():
        taken.append(1)
        if len(taken) == fail_at:
            raise KeyboardInterrupt
        x = trainer.sample_normal(32, 1)
        step_optimiser(
            loss := (layer(x) - slope * x - trainer.sample_normal(32, 1)).square().mean()
        )
        return loss

    return layer, trainer.run(step, steps, slope, tolerance), len(taken)


def test_an_interrupted_run_resumes_exactly(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "OPTIONS", replace(training.OPTIONS, checkpoint_interval=100))
    plain = replace(SETTINGS, device="cpu")
    saving = replace(plain, checkpoint_dir=tmp_path / "new")
    expected, losses, _ = fit_line(plain, 150)
    with pytest.raises(KeyboardInterrupt):
        fit_line(saving, 150, fail_at=120)
    resumed, resumed_losses, taken = fit_line(saving, 150)
    assert taken == 50
    assert resumed_losses == losses
    assert torch.equal(resumed.weight, expected.weight)
    assert fit_line(saving, 150)[2] == 0
    assert fit_line(saving, 150, slope=3.0)[2] == 150


class Payload:
    pass


def test_a_checkpoint_runs_no_code(tmp_path):
    settings = replace(SETTINGS, checkpoint_dir=tmp_path)
    fit_line(settings, 2)
    (path,) = tmp_path.iterdir()
    torch.save({"done": Payload()}, path)
    with pytest.raises(pickle.UnpicklingError):
        fit_line(settings, 2)


def test_loss_plateau_stops_the_run_early():
    layer, losses, _ = fit_line(SETTINGS, 5000, tolerance=0.01)
    assert len(losses) < 15
    assert layer.weight.item() == pytest.approx(2, abs=0.1)


def test_divergence_is_an_error():
    with pytest.raises(FloatingPointError, match="learning_rate"):
        fit_line(replace(SETTINGS, learning_rate=1e30), 5)


def test_verbose_shows_progress(capsys):
    fit_line(SETTINGS, 3)
    assert not capsys.readouterr().err
    fit_line(replace(SETTINGS, verbose=1), 3)
    assert "3/3" in capsys.readouterr().err


def test_draws_follow_their_distributions():
    trainer = Trainer([], replace(SETTINGS, device="cpu"), seed=0)
    chosen = trainer.sample_categorical(torch.tensor([0.2, 0.0, 0.8]).expand(4000, -1))
    assert_allclose(np.bincount(chosen) / 4000, [0.2, 0, 0.8], atol=0.02)
    group, requested = np.array([1, 0, 1, 2, 1]), torch.arange(300) % 3
    rows = trainer.make_row_sampler(group)(requested).numpy()
    assert_array_equal(group[rows], requested)
    assert set(rows) == set(range(5))


def test_spectral_norm_tends_to_one():
    layer = Convolution(3, 5, 3, np.random.default_rng(0))
    for _ in range(200):
        matrix = layer.compute_matrix()
    assert torch.linalg.matrix_norm(matrix, 2).item() == pytest.approx(1, abs=1e-3)


def test_spectral_norm_has_the_gradient_of_torchs():
    rng = np.random.default_rng(0)
    layer, x = Linear(6, 4, rng, spectral=True), draw_normal(rng, 5, 6)
    reference = torch.nn.Linear(6, 4, bias=False)
    reference.weight.data = layer.weight.data.clone()
    torch.nn.utils.parametrizations.spectral_norm(reference, n_power_iterations=200)
    for _ in range(200):
        layer.compute_matrix()
    for network in layer, reference:
        network(x).square().sum().backward()
    expected = reference.parametrizations.weight.original.grad
    assert_allclose(layer.weight.grad, expected, atol=1e-4)


def test_stacked_perceptrons_are_separate():
    rng = np.random.default_rng(0)
    networks = Perceptrons(3, 2, 4, 1, rng)
    networks.second.data = draw_normal(rng, 3, 4, 1)
    x = draw_normal(rng, 3, 5, 2).requires_grad_()
    networks(x)[1].sum().backward()
    assert_array_equal(x.grad.abs().sum(dim=(1, 2)) > 0, [False, True, False])


def test_kl_matches_torch():
    rng = np.random.default_rng(0)
    posterior = Posterior(draw_normal(rng, 2, 3), draw_normal(rng, 2, 3))
    q = torch.distributions.Normal(posterior.mean, posterior.log_scale.exp())
    expected = torch.distributions.kl_divergence(q, torch.distributions.Normal(0.0, 1.0))
    assert torch.allclose(posterior.compute_kl(), expected.sum(dim=1))


@pytest.mark.parametrize(
    ("params", "message"),
    [({"widht": 8}, "'widht'.*width"), ({"joint": True}, "'joint'"), ({"steps": 0}, "'steps'")],
)
def test_invalid_network_params_raise(params, message):
    with pytest.raises(ValueError, match=message):
        TABLE_CLASSIFIER.with_params(params, "auto", 0)


def test_importing_the_estimators_does_not_import_torch():
    code = "import sys, skda, skda.baselines; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
