"""Turning users' tables and images into numbers of comparable scale."""

from collections.abc import Sequence

from skda._data.encoding.column_types import infer_column_kinds
from skda._data.encoding.images import ImageEncoder
from skda._data.encoding.labels import Labels
from skda._data.encoding.table import TableEncoder

__all__ = [
    "Encoder",
    "ImageEncoder",
    "Labels",
    "TableEncoder",
    "infer_column_kinds",
    "make_encoder",
]

type Encoder = ImageEncoder | TableEncoder


def make_encoder(image_shape: Sequence[int] | None) -> Encoder:
    """Return the encoder of images of that shape, or else of tables."""
    return TableEncoder() if image_shape is None else ImageEncoder(image_shape)
