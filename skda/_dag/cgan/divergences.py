"""Measures of how far generated rows are from real ones: the Div of Eq. A8.

Both MMDs are taken as scores, which are the squared MMD plus a term of the real rows alone. The
logarithm of a score, times the number of columns, then has the scale of a Gaussian log-likelihood
whatever the noise level, so that it can be added to the KL term.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from skda._dag.cgan.options import OPTIONS
from skda._nn.layers import Perceptrons
from skda._nn.training import Trainer


def compute_energy_score(real: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """Return each node's energy score, from two draws under each real row's own parents.

    The arguments are (nodes, rows, columns). This is the MMD between conditional distributions
    under the kernel ``-|a - b|``. It is unbiased, has no bandwidth and takes linear time.
    """
    distance = torch.linalg.vector_norm
    to_real = distance(first - real, dim=2) + distance(second - real, dim=2)
    return (to_real - distance(first - second, dim=2)).mean(dim=1)


def compute_marginal_score(real: Tensor, fake: Tensor, weights: Tensor) -> Tensor:
    """Return the score of weighted generated rows under the kernel ``-log(1 + |a - b|² / h)``.

    That kernel is a mixture of Gaussian ones of all widths above `h`, so it detects both a global
    shift and the position of each cluster.
    """
    rows = torch.cat([real, fake]) * (OPTIONS.bandwidth * real.shape[1]) ** -0.5
    norms = rows.square().sum(dim=1, keepdim=True)
    ones = torch.ones_like(norms)
    # One product gives 1 + |a|² + |b|² - 2a·b, so only the logarithm passes over all pairs.
    left = torch.cat([-2 * rows, norms + 1, ones], dim=1)
    right = torch.cat([rows, ones, norms], dim=1)[len(real) :]
    across, within = ((left @ right.T).log() @ weights).split([len(real), len(fake)])
    return 2 * across.mean() - within @ weights / (1 - weights @ weights)


def compute_log_score(score: Tensor, n_columns: Tensor | int) -> Tensor:
    return (n_columns * (score.clamp(min=0) + OPTIONS.score_floor).log()).sum()


class Critics:
    """Discriminators that estimate Jensen-Shannon divergences, and are trained on each call."""

    def __init__(self, count: int, n_in: int, trainer: Trainer) -> None:
        rng = np.random.default_rng(trainer.generator.initial_seed())
        self.networks = Perceptrons(count, n_in, OPTIONS.critic_width, 1, rng)
        trainer.model.append(self.networks.to(trainer.device, torch.float32))
        self.step_optimiser = trainer.make_optimiser_step({self.networks: 1.0}, momentum=0.5)

    def __call__(self, real: Tensor, fake: Tensor, weights: Tensor | float) -> Tensor:
        """Take one step on rows of shape (count, rows, n_in), and return the generators' loss."""
        logits = self.networks(torch.cat([real, fake.detach()], dim=1))
        real_scores, fake_scores = logits.chunk(2, dim=1)
        self.step_optimiser((F.softplus(-real_scores) + F.softplus(fake_scores)).mean(dim=1).sum())
        return 2 * (weights * F.softplus(-self.networks(fake)[..., 0])).sum()
