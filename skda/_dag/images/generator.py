"""The residual generator of images (Zhang et al. 2020, Table 4).

It returns flat rows of (height, width, channels) values in [-1, 1].
"""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from skda._nn.layers import Convolution, Linear, draw_normal

NOISE_SIZE = 64
THETA_SIZE = 4
CLASS_SIZE = 32


class ConditionalNorm(nn.Module):
    """Batch normalisation whose gain and bias depend on a condition, followed by a ReLU."""

    def __init__(self, n_channels: int, n_conditions: int, rng: np.random.Generator) -> None:
        super().__init__()
        self.norm = nn.BatchNorm2d(n_channels, affine=False)
        self.affine = nn.Parameter(draw_normal(rng, n_conditions, 2 * n_channels, scale=0.02))

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        gain, bias = (condition @ self.affine).to(x.dtype)[..., None, None].chunk(2, dim=1)
        return torch.addcmul(bias, self.norm(x), 1 + gain).relu_()


class UpBlock(nn.Module):
    """A conditional residual block that doubles an image's sides."""

    def __init__(self, n_in: int, n_out: int, n_conditions: int, rng: np.random.Generator) -> None:
        super().__init__()
        self.norms = nn.ModuleList(ConditionalNorm(n, n_conditions, rng) for n in (n_in, n_out))
        self.first = Convolution(n_in, n_out, 3, rng)
        self.second = Convolution(n_out, n_out, 3, rng)
        self.shortcut = Convolution(n_in, n_out, 1, rng)

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        hidden = self.first(F.interpolate(self.norms[0](x, condition), scale_factor=2))
        hidden = self.second(self.norms[1](hidden, condition))
        return hidden + F.interpolate(self.shortcut(x), scale_factor=2)


class ImageGenerator(nn.Module):
    """The mechanism image = g(label, noise, θ)."""

    def __init__(
        self, shape: tuple[int, ...], n_classes: int, width: int, rng: np.random.Generator
    ) -> None:
        super().__init__()
        self.shape = shape
        self.start = (math.ceil(shape[0] / 8), math.ceil(shape[1] / 8), width)
        self.classes = nn.Parameter(draw_normal(rng, n_classes, CLASS_SIZE))
        self.stem = Linear(NOISE_SIZE + CLASS_SIZE, math.prod(self.start), rng, spectral=True)
        self.blocks = nn.ModuleList(
            UpBlock(n_in, n_out, NOISE_SIZE + THETA_SIZE, rng)
            for n_in, n_out in [(width, width), (width, width // 2), (width // 2, width // 4)]
        )
        self.output = Convolution(width // 4, shape[2], 3, rng)

    def forward(self, y: Tensor, noise: Tensor, theta: Tensor) -> Tensor:
        content = torch.cat([noise, self.classes[y].to(noise.dtype)], dim=1)
        style = torch.cat([noise, theta], dim=1)
        x = self.stem(content).unflatten(1, self.start).permute(0, 3, 1, 2)
        for block in self.blocks:
            x = block(x, style)
        images = self.output(x.relu()).tanh()[:, :, : self.shape[0], : self.shape[1]]
        return images.permute(0, 2, 3, 1).flatten(1)
