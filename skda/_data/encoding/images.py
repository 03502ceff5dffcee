"""Rows that are flattened images."""

import math
from collections.abc import Sequence
from numbers import Integral
from typing import Self

import numpy as np
from sklearn.utils import check_array

from skda._data.columns import Columns
from skda._utils.typing import BoolArray, FloatArray, Table


class ImageEncoder:
    """Map the sources' range of pixel values to [-1, 1], alike for every pixel and channel.

    Values outside that range are clipped, and missing ones stay NaN.
    """

    def __init__(self, image_shape: Sequence[int]) -> None:
        if len(image_shape) not in {2, 3} or not all(
            isinstance(size, Integral) and size > 0 for size in image_shape
        ):
            raise ValueError(
                "image_shape must be (height, width) or (height, width, channels), "
                f"and got {image_shape}."
            )
        if not all(8 <= side <= 128 for side in image_shape[:2]):
            raise ValueError(
                f"image_shape={image_shape} has a side outside 8 to 128 pixels. "
                "Resize the images, and put their channels last."
            )
        self.shape = (*image_shape, 1)[:3]

    def fit(self, X: Table) -> Self:
        pixels = check_array(X, ensure_all_finite="allow-nan")
        size = math.prod(self.shape)
        if pixels.shape[1] != size:
            raise ValueError(
                f"X has {pixels.shape[1]} columns, but images of shape {self.shape} have {size} "
                "values. Correct image_shape, or pass images.reshape(len(images), -1)."
            )
        low, high = float(np.nanmin(pixels)), float(np.nanmax(pixels))
        self.centre, self.radius = (low + high) / 2, (high - low) / 2 or 1.0
        self.columns = Columns.numeric(size)
        return self

    def fit_pack(self, X: Table, labels: object = None) -> FloatArray:
        return self.fit(X).pack(X)

    def pack(self, X: Table) -> FloatArray:
        pixels = check_array(
            X, dtype=np.float32, order="C", ensure_all_finite="allow-nan", copy=True
        )
        pixels -= self.centre
        pixels /= self.radius
        return pixels.clip(-1, 1, out=pixels)

    def find_unknown(self, packed: FloatArray) -> BoolArray:
        return np.isnan(packed)

    def inverse_transform(self, X: FloatArray) -> FloatArray:
        return X * self.radius + self.centre
