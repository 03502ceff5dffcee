"""The papers' public data, downloaded once and cached by scikit-learn."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.io import loadmat
from sklearn.datasets import fetch_file, fetch_openml, get_data_home
from sklearn.utils import Bunch

from skda.datasets._rotated import make_rotated_domains

WIFI_URL = (
    "https://raw.githubusercontent.com/mgong2/DA_Infer/"
    "79adb2f830beb0fda38a548d60ccbda70f977080/data/DatasetWifi/aligned_data.mat"
)
WIFI_SHA256 = "6c2c845dc059e18af2c66d37125eca1d28fb17f1ccd92c90be2142c0e4b35efc"


def fetch_wifi(*, data_home: str | os.PathLike[str] | None = None) -> Bunch:
    """Load the Wi-Fi localisation data, as released with Zhang et al. (2020).

    Signal strengths were recorded at 19 locations along a hallway, in three periods. The file is
    downloaded on first use, and its checksum is verified on every use.

    Parameters
    ----------
    data_home : str or path-like, default=None
        The cache directory. By default, that of :func:`sklearn.datasets.get_data_home`.

    Returns
    -------
    data : Bunch
        X : ndarray of shape (3420, 67)
            The signal strengths.
        y : ndarray of shape (3420,)
            Each row's location, from 0 to 18.
        groups : ndarray of shape (3420,)
            Each row's period: "t1", "t2" or "t3".
        positions : ndarray of shape (19,)
            Each location's position along the hallway, in metres.
    """
    directory = Path(get_data_home(data_home)) / "skda"
    directory.mkdir(exist_ok=True)
    arrays = loadmat(fetch_file(WIFI_URL, directory, "wifi.mat", WIFI_SHA256))
    signals = [arrays[f"X{period}_new"] for period in (1, 2, 3)]
    metres = np.concatenate([arrays[f"Y{period}_new"].ravel() for period in (1, 2, 3)])
    positions, y = np.unique(metres, return_inverse=True)
    groups = np.repeat([f"t{period}" for period in (1, 2, 3)], [len(X) for X in signals])
    return Bunch(X=np.vstack(signals), y=y, groups=groups, positions=positions)


def fetch_rotated_mnist(
    classes: ArrayLike | None = (4, 9),
    *,
    data_home: str | os.PathLike[str] | None = None,
    **task: Any,
) -> Bunch:
    """Make the rotated-MNIST task of Stojanov et al. (2019, §4.2), with MNIST from OpenML.

    Parameters
    ----------
    classes : array-like of int or None, default=(4, 9)
        The digits to classify. The paper also has (1, 7). None keeps all ten.
    data_home : str or path-like, default=None
        The cache directory. By default, that of :func:`sklearn.datasets.get_data_home`.
    **task : dict
        Other parameters of :func:`make_rotated_domains`, such as `target` and `random_state`.

    Returns
    -------
    data : Bunch
        As from :func:`make_rotated_domains`, with 784 pixels from 0 to 255 in each row.
    """
    pixels, digits = fetch_openml(
        data_id=554,
        data_home=data_home,
        return_X_y=True,
        as_frame=False,
        read_csv_kwargs={"dtype": np.uint8},  # the digits too, which OpenML lists as categories
    )
    images = pixels.reshape(-1, 28, 28)
    return make_rotated_domains(images, digits.astype(int), classes=classes, **task)
