"""Multi-domain data sets. Each is a Bunch with `X`, `y` and `groups`."""

from skda.datasets._fetch import fetch_rotated_mnist, fetch_wifi
from skda.datasets._figure1 import make_figure1
from skda.datasets._rendered_digits import make_rendered_digits
from skda.datasets._rotated import make_rotated_digits, make_rotated_domains

__all__ = [
    "fetch_rotated_mnist",
    "fetch_wifi",
    "make_figure1",
    "make_rendered_digits",
    "make_rotated_digits",
    "make_rotated_domains",
]
