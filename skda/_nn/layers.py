"""Layers that are initialised from an explicit generator, and compute in their input's type."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F


def draw_normal(rng: np.random.Generator, *shape: int, scale: float = 1.0) -> Tensor:
    """Return initial values, which are the same on every device."""
    return torch.from_numpy(rng.standard_normal(shape, dtype=np.float32)) * scale


class Linear(nn.Module):
    """An affine map; with `spectral`, its matrix is divided by its largest singular value.

    That value is tracked by one power iteration per training pass. torch's `spectral_norm` does
    the same, but a module that has it cannot be pickled, and it draws from the global generator.
    """

    left: Tensor

    def __init__(
        self, n_in: int, n_out: int, rng: np.random.Generator, spectral: bool = False
    ) -> None:
        super().__init__()
        self.spectral = spectral
        self.weight = nn.Parameter(draw_normal(rng, n_out, n_in, scale=n_in**-0.5))
        self.bias = nn.Parameter(torch.zeros(n_out))
        if spectral:
            self.register_buffer("left", draw_normal(rng, n_out))

    def compute_matrix(self) -> Tensor:
        if not self.spectral:
            return self.weight
        right = self.left @ self.weight.detach()
        left = self.weight @ (right / right.norm())
        if self.training:
            self.left.copy_(left.detach())
        return self.weight / left.norm()

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x, self.compute_matrix().to(x.dtype), self.bias.to(x.dtype))


class Convolution(Linear):
    """A spectrally normalised convolution, which divides the sides of an image by `stride`."""

    def __init__(
        self, n_in: int, n_out: int, size: int, rng: np.random.Generator, stride: int = 1
    ) -> None:
        super().__init__(n_in * size**2, n_out, rng, spectral=True)
        self.size, self.stride = size, stride

    def forward(self, x: Tensor) -> Tensor:
        kernel = self.compute_matrix().to(x.dtype).unflatten(1, (self.size, self.size, -1))
        padding = (self.size - 1) // 2
        return F.conv2d(x, kernel.permute(0, 3, 1, 2), self.bias.to(x.dtype), self.stride, padding)


class Perceptrons(nn.Module):
    """Separate networks with one hidden layer and a linear bypass, run as one batched product."""

    def __init__(
        self, count: int, n_in: int, width: int, n_out: int, rng: np.random.Generator
    ) -> None:
        super().__init__()
        self.first = nn.Parameter(draw_normal(rng, count, n_in, width, scale=0.5))
        self.first_bias = nn.Parameter(draw_normal(rng, count, 1, width, scale=0.5))
        self.second = nn.Parameter(torch.zeros(count, width, n_out))
        self.second_bias = nn.Parameter(torch.zeros(count, 1, n_out))
        self.bypass = nn.Parameter(torch.zeros(count, n_in, n_out))

    def forward(self, x: Tensor) -> Tensor:
        """Map (networks, rows, n_in) to (networks, rows, n_out)."""
        # Sums of many terms are scaled down, so that one learning rate suits every size.
        gain = min(1.0, 5 * x.shape[2] ** -0.5)
        hidden = torch.baddbmm(self.first_bias, x, self.first, alpha=gain).relu_()
        linear = torch.baddbmm(self.second_bias, x, self.bypass, alpha=gain)
        return torch.baddbmm(linear, hidden, self.second, alpha=hidden.shape[2] ** -0.5)


class Posterior(nn.Module):
    """A diagonal Gaussian q(θ) for each domain, under the prior N(0, I)."""

    def __init__(self, mean: Tensor, log_scale: Tensor | float) -> None:
        super().__init__()
        self.mean = nn.Parameter(mean)
        self.log_scale = nn.Parameter(torch.zeros_like(mean) + log_scale)

    def forward(self, noise: Tensor, domain: Tensor | slice = slice(None)) -> Tensor:
        """Return draws of θ in the given domains, as a function of standard normal `noise`."""
        return self.mean[domain] + self.log_scale[domain].exp() * noise

    def compute_kl(self) -> Tensor:
        """Return each domain's KL divergence from the prior (Eq. A6)."""
        terms = self.mean.square() + (2 * self.log_scale).exp() - 2 * self.log_scale - 1
        return terms.sum(dim=1) / 2
