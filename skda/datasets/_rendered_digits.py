"""Digits drawn from fonts, in the manner of house numbers."""

from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from skda._utils.params import Interval, validate_params
from skda._utils.typing import IntArray, Seed


@validate_params(
    {
        "n_samples": [Interval(Integral, 1, None, closed="left")],
        "size": [Interval(Integral, 8, None, closed="left")],
        "random_state": ["random_state"],
    },
    prefer_skip_nested_validation=True,
)
def make_rendered_digits(
    n_samples: int = 1000, *, size: int = 32, random_state: Seed = None
) -> tuple[NDArray[np.uint8], IntArray]:
    """Draw digits on coloured backgrounds, with the fonts that come with matplotlib.

    The font, size, position, tilt, blur and both colours vary, and a digit may have neighbours at
    its sides. The images substitute for the SynthDigits domain of the digits benchmark.

    Parameters
    ----------
    n_samples : int, default=1000
        The number of images.
    size : int, default=32
        The side of an image, in pixels.
    random_state : int, RandomState instance or None, default=None
        Seeds the drawing.

    Returns
    -------
    X : ndarray of shape (n_samples, size * size * 3)
        RGB images of shape (size, size, 3) as flat rows, with values from 0 to 255.
    y : ndarray of shape (n_samples,)
        The digit in the middle of each image.

    Examples
    --------
    >>> X, y = make_rendered_digits(5, size=16, random_state=0)
    >>> X.shape, y.shape
    ((5, 768), (5,))
    """
    rng = check_random_state(random_state)
    fonts = _load_fonts()
    y = rng.randint(10, size=n_samples)
    X = np.empty((n_samples, size * size * 3), dtype=np.uint8)
    for row, digit in zip(X, y, strict=True):
        alpha = _render_digit(digit, fonts[rng.randint(len(fonts))], size, rng).reshape(-1, 1)
        background, foreground = _sample_colours(rng)
        pixels = background + alpha * (foreground - background) + rng.normal(0, 3, alpha.shape)
        row[:] = pixels.clip(0, 255).ravel()
    return X, y


def _load_fonts() -> list[Any]:
    import matplotlib
    from PIL import ImageFont

    directory = Path(matplotlib.get_data_path(), "fonts", "ttf")
    patterns = "DejaVuSans*", "DejaVuSerif*", "STIXGeneral*", "cmb10", "cmr10", "cmss10", "cmtt10"
    paths = sorted(path for pattern in patterns for path in directory.glob(f"{pattern}.ttf"))
    return [
        ImageFont.truetype(path, points)
        for path in paths
        if "Display" not in path.name  # these hold mathematical signs only
        for points in (48, 56, 64)
    ]


def _render_digit(digit: int, font: Any, size: int, rng: np.random.RandomState) -> NDArray[Any]:
    """Return each pixel's opacity. The digit is rendered at 64 × 64 pixels, and then resized."""
    from PIL import Image, ImageDraw, ImageFilter

    image = Image.new("L", (64, 64))
    canvas = ImageDraw.Draw(image)
    x, top = 32 + rng.randint(-4, 5), (64 - 0.7 * font.size) / 2 + rng.randint(-4, 5)
    for offset, numeral in [(-1, rng.randint(10)), (0, digit), (1, rng.randint(10))]:
        if offset == 0 or rng.rand() < 0.5:
            canvas.text(
                (x + offset * font.getlength("0"), top), str(numeral), 255, font, anchor="mt"
            )
    image = image.rotate(rng.uniform(-15, 15), Image.Resampling.BILINEAR)
    image = image.filter(ImageFilter.GaussianBlur(rng.uniform(0, 2)))
    return np.asarray(image.resize((size, size), Image.Resampling.BOX)) / 255


def _sample_colours(rng: np.random.RandomState, min_contrast: float = 60) -> NDArray[Any]:
    """Return two RGB colours whose luminances differ by at least `min_contrast`."""
    while True:
        colours = rng.uniform(0, 255, (2, 3))
        if abs((colours[0] - colours[1]) @ [0.299, 0.587, 0.114]) >= min_contrast:
            return colours
