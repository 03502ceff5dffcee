"""The residual network that reads images (Zhang et al. 2020, Table 4).

It takes flat rows of (height, width, channels) values in [-1, 1], so that inside it the channels
lie last in memory, as tensor cores require.
"""

import numpy as np
import torch
from torch import Tensor, nn

from skda._nn.layers import Convolution


def shift_images(rows: Tensor, shape: tuple[int, ...], uniform: Tensor) -> Tensor:
    """Translate each image by whole pixels, up to a tenth of its side, with edge padding.

    `uniform` has shape (n_rows, 2) and values in [0, 1).
    """
    images = rows.unflatten(1, shape)
    for axis in (1, 2):
        side = images.shape[axis]
        offset = ((2 * uniform[:, axis - 1, None] - 1) * 0.1 * side).round().long()
        index = (torch.arange(side, device=rows.device) + offset).clamp(0, side - 1)
        images = images.gather(axis, index.unsqueeze(3 - axis)[..., None].expand_as(images))
    return images.flatten(1)


class DownBlock(nn.Module):
    """A residual block that halves an image's sides."""

    def __init__(self, n_in: int, n_out: int, rng: np.random.Generator) -> None:
        super().__init__()
        self.first = Convolution(n_in, n_out, 4, rng, stride=2)
        self.second = Convolution(n_out, n_out, 3, rng)
        self.shortcut = Convolution(n_in, n_out, 2, rng, stride=2)

    def forward(self, x: Tensor) -> Tensor:
        return (self.second(self.first(x).relu_()) + self.shortcut(x)).relu_()


class ImageTrunk(nn.Module):
    """The feature extractor that the discriminator and all the image classifiers have."""

    def __init__(self, shape: tuple[int, ...], width: int, rng: np.random.Generator) -> None:
        super().__init__()
        self.shape = shape
        self.blocks = nn.Sequential(
            DownBlock(shape[2], width // 2, rng),
            DownBlock(width // 2, width, rng),
            DownBlock(width, width, rng),
        )

    def forward(self, rows: Tensor) -> Tensor:
        images = rows.unflatten(1, self.shape).permute(0, 3, 1, 2)
        # Spectrally normalised layers cannot amplify their input, so scale the features once.
        return 32.0 * self.blocks(images).mean(dim=(2, 3), dtype=torch.float32)
