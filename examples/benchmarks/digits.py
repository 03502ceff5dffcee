"""Table 3 of Zhang et al. (2020): from MNIST, USPS and rendered digits to MNIST-M.

    python examples/benchmarks/digits.py DIRECTORY --figure generated.png

DIRECTORY holds mnist.npz, usps.npz and mnist_m.npz, each with flat uint8 rows `X`, labels `y` and
`image_shape`. Rendered digits substitute for the paper's SVHN and SynthDigits. Every method has the
same feature network and its default settings, which need a GPU; `--width` and `--steps` shrink
them. The target's labels are read only to print each method's accuracy.
"""

import argparse
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from skda import AugmentedDAGClassifier
from skda.baselines import MDAN, PoolDANN, PoolNN
from skda.datasets import make_rendered_digits

SIDE = 32
DOMAINS = ["mnist", "usps", "rendered", "mnist_m"]
METHODS = {
    "PoolNN": (PoolNN, {}),
    "PoolDANN": (PoolDANN, {}),
    "MDAN hard": (MDAN, {"variant": "hard"}),
    "MDAN soft": (MDAN, {"variant": "soft"}),
    "Infer": (AugmentedDAGClassifier, {"mechanism": "cgan"}),
}
COLUMNS_PER_DOMAIN = 6


def load_domain(name: str, directory: Path, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Return up to `n_rows` RGB images of one domain as flat rows, and their labels."""
    if name == "rendered":
        return make_rendered_digits(n_rows, size=SIDE, random_state=0)
    data = np.load(directory / f"{name}.npz")
    images = map(Image.fromarray, data["X"][:n_rows].reshape(-1, *data["image_shape"]))
    resized = [
        image.convert("RGB").resize((SIDE, SIDE), Image.Resampling.BILINEAR) for image in images
    ]
    return np.array(resized).reshape(len(resized), -1), data["y"][:n_rows]


def save_figure(models: list[Any], path: Path) -> None:
    """Save generated digits: a row for each class, and a block of columns for each domain."""
    blocks = []
    for model in models:
        X, y = model.sample(100 * COLUMNS_PER_DOMAIN, random_state=0)
        block = np.zeros((len(model.classes_), COLUMNS_PER_DOMAIN, X.shape[1]), dtype=np.uint8)
        for row, label in zip(block, model.classes_, strict=True):
            images = X[y == label][:COLUMNS_PER_DOMAIN]
            row[: len(images)] = images.round()
        blocks.append(block)
    grid = np.hstack(blocks).reshape(len(blocks[0]), -1, SIDE, SIDE, 3).swapaxes(1, 2)
    Image.fromarray(grid.reshape(len(grid) * SIDE, -1, 3)).save(path)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("directory", type=Path)
    parser.add_argument("--target", choices=DOMAINS, default="mnist_m")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--rows", type=int, default=20_000, help="the maximum images per domain")
    parser.add_argument("--width", type=int)
    parser.add_argument("--steps", type=int)
    parser.add_argument("--batch-size", type=int)
    parser.add_argument("--checkpoint-dir", type=Path)
    parser.add_argument("--figure", type=Path, help="a PNG for the first seed's generated digits")
    args = parser.parse_args()

    options = ("width", "steps", "batch_size", "checkpoint_dir")
    network_params = {name: value for name in options if (value := getattr(args, name))}
    sources = {name: load_domain(name, args.directory, args.rows) for name in DOMAINS}
    X_target, y_target = sources.pop(args.target)
    X, y = map(np.concatenate, zip(*sources.values(), strict=True))
    groups = np.repeat(list(sources), [len(labels) for _, labels in sources.values()])

    records = []
    for seed in args.seeds:
        for name in args.methods:
            cls, params = METHODS[name]
            model = cls(
                image_shape=(SIDE, SIDE, 3),
                network_params=network_params,
                random_state=seed,
                **params,
            )
            start = time.perf_counter()
            adapted = model.fit(X, y, groups=groups).adapt(X_target)
            accuracy = 100 * adapted.score(X_target, y_target)
            seconds = time.perf_counter() - start
            records.append({"method": name, "accuracy": accuracy, "seconds": seconds})
            print(f"seed {seed}, {name}: {accuracy:.1f}% in {seconds:.0f} s", flush=True)
            if args.figure and name == "Infer" and seed == args.seeds[0]:
                source_models = [
                    model.adapt(X[groups == source], groups=source) for source in sources
                ]
                save_figure([*source_models, adapted], args.figure)
    table = pd.DataFrame(records).groupby("method", sort=False).agg(["mean", "std"])
    print(table.round(1).to_string())


if __name__ == "__main__":
    main()
