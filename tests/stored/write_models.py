"""Write model files of the current format, with their outputs: python -m tests.stored.write_models

Run it before the release that introduces a format, and never for a format that is released.
"""

from pathlib import Path

import numpy as np

import skda
from skda._persistence.model_file import FORMAT_VERSION
from tests.persistence.estimators import STREAMING_NAMES, adapt_estimator, compute_output


def write_models():
    directory = Path(__file__).with_name(f"model_{FORMAT_VERSION}")
    directory.mkdir(exist_ok=True)
    for name in [*STREAMING_NAMES, "manifold_qp", "cgan"]:
        skda.save_model(model := adapt_estimator(name), directory / f"{name}.skda")
        np.save(directory / f"{name}.npy", compute_output(model))


if __name__ == "__main__":
    write_models()
