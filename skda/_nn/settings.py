"""The options of the neural networks, which can be checked without importing torch."""

import os
from dataclasses import dataclass, replace
from importlib.util import find_spec
from numbers import Integral, Real
from typing import Any, Self

from skda._utils.params import Interval, StrOptions, validate_parameter_constraints

NETWORK_CONSTRAINTS: dict[str, Any] = {
    "image_shape": [tuple, list, None],
    "network_params": [dict, None],
    "device": [str],
    "verbose": ["verbose"],
}
_PARAM_CONSTRAINTS = {
    "width": [Interval(Integral, 4, None, closed="left")],
    "steps": [Interval(Integral, 1, None, closed="left")],
    "batch_size": [Interval(Integral, 4, None, closed="left")],
    "learning_rate": [Interval(Real, 0, None, closed="neither")],
    "checkpoint_dir": [str, os.PathLike, None],
    "divergence": [StrOptions({"mmd", "discriminator"})],
    "joint": ["boolean"],
}


def require_torch() -> None:
    """Raise unless torch is installed. A method makes its `Settings` before it imports torch."""
    if find_spec("torch") is None:
        raise ModuleNotFoundError(
            'The neural methods need torch, which is not installed. Run: pip install "skda[torch]"',
            name="torch",
        )


@dataclass(frozen=True)
class Settings:
    """The size of a network, and how and where it is trained."""

    width: int
    steps: int
    batch_size: int
    learning_rate: float
    checkpoint_dir: str | os.PathLike[str] | None = None
    divergence: str = "mmd"
    joint: bool = False
    device: str = "auto"
    verbose: int = 0

    def with_params(
        self, params: dict[str, Any] | None, device: str, verbose: int, extra: tuple[str, ...] = ()
    ) -> Self:
        """Return these defaults with a user's `network_params`, which may hold `extra` keys too."""
        require_torch()
        params = params or {}
        valid_keys = ("width", "steps", "batch_size", "learning_rate", "checkpoint_dir", *extra)
        if unknown := [key for key in params if key not in valid_keys]:
            raise ValueError(
                f"network_params has the key {unknown[0]!r}, which this model does not take. "
                f"Its keys are {', '.join(valid_keys)}."
            )
        validate_parameter_constraints(_PARAM_CONSTRAINTS, params, "network_params")
        return replace(self, **params, device=device, verbose=verbose)


IMAGES = Settings(width=128, steps=8000, batch_size=256, learning_rate=1e-3)
TABLE_CLASSIFIER = Settings(width=128, steps=1000, batch_size=128, learning_rate=2e-3)
TABLE_CGAN = Settings(width=32, steps=600, batch_size=128, learning_rate=0.04)
MAX_TARGET_ROWS = 20_000
MIN_ROWS_PER_CLASS = 4
"""A smaller batch gets the unadapted prediction."""


def make_table_cgan_settings(params: dict[str, Any] | None, device: str, verbose: int) -> Settings:
    """Return the settings of a table's CGAN, whose defaults depend on its divergence."""
    adversarial = (params or {}).get("divergence") == "discriminator"
    defaults = replace(TABLE_CGAN, steps=1800, learning_rate=0.02) if adversarial else TABLE_CGAN
    return defaults.with_params(params, device, verbose, extra=("divergence", "joint"))
