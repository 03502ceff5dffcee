"""Accuracy on the batches that sites send, on every data set in a directory.

    python examples/benchmarks/batches.py DIRECTORY --seeds 0 1 2 --figure gains.png

A .npz file holds the arrays X, y and groups, and a .parquet file the features beside the columns
`label` and `domain`. A set is subsampled to about 3,000 rows, with 200 to 700 per domain, and up to
four of its domains are held out in turn. docs/benchmarks.md describes the shift types.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import f_classif
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import skda

METHODS = ["AugmentedDAGClassifier", "ManifoldReconstructionClassifier"]


def fit_method(method, X, y, groups):
    if method != "forest":
        return getattr(skda, method)(random_state=0).fit(X, y, groups)
    encoder = make_column_transformer(
        (SimpleImputer(strategy="median"), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", max_categories=100, sparse_output=False),
    )
    return make_pipeline(encoder, RandomForestClassifier(random_state=0)).fit(X, y)


def make_splits(path, rng):
    """Yield (X, y, groups) of the sources, then X and y of the held-out domain."""
    if path.suffix == ".parquet":
        table = pd.read_parquet(path)
    else:
        data = np.load(path)
        table = pd.DataFrame(data["X"].astype(float)).add_prefix("x")
        table = table.assign(label=data["y"], domain=data["groups"])
    size = np.clip(3000 // table.domain.nunique(), 200, 700)
    X = table.sample(frac=1, random_state=rng).groupby("domain").head(size)
    y, groups = X.pop("label").to_numpy(), X.pop("domain").to_numpy()
    for target in rng.permutation(np.unique(groups))[:4]:
        is_source = groups != target
        yield (
            (X[is_source], y[is_source], groups[is_source]),
            X[~is_source].reset_index(drop=True),
            y[~is_source],
        )


def sample_batches(sources, X, y, rng):
    """Return pairs of a shift type and rows, whose index is their position in the domain."""
    members = [X[y == label] for label in rng.permutation(np.unique(y))]
    batches = [("representative", X), *(("single class", rows) for rows in members[:2])]
    for weights in rng.dirichlet([0.5] * len(members), size=2):
        pairs = zip(members, weights / weights.max(), strict=True)
        batches.append(
            ("label shift", pd.concat(rows[: round(w * len(rows))] for rows, w in pairs))
        )
    batches += [("small", X.sample(min(10, len(X)), random_state=rng)) for _ in range(5)]
    missing = rng.choice(X.columns, max(1, X.shape[1] // 4), replace=False)
    batches.append(("missing columns", X.assign(**{name: X[name].iloc[:0] for name in missing})))

    numbers = sources[0].select_dtypes("number").loc[:, lambda table: table.nunique() > 10]
    if numbers.shape[1]:
        strength = f_classif(numbers.fillna(numbers.median()), sources[1])[0]
        low, high, unit, sentinel = rng.choice(numbers.columns[np.argsort(-strength)[:3]], size=4)
        batches += [
            ("selection bias", X.nsmallest(len(X) // 3, low)),
            ("selection bias", X.nlargest(len(X) // 3, high)),
            ("unit", X.assign(**{unit: X[unit] * 10.0 ** rng.choice([-1, 1])})),
            ("sentinel", X.assign(**{sentinel: -999.0})),
        ]
    return [(shift_type, rows) for shift_type, rows in batches if len(rows)]


def score_method(method, sources, y, batches):
    start = time.process_time()
    model = fit_method(method, *sources)
    seconds = time.process_time() - start
    for index, (shift_type, rows) in enumerate(batches):
        proba, y_true = model.predict_proba(rows), y[rows.index]
        true_proba = np.where(model.classes_ == y_true[:, None], proba, 0).sum(axis=1)
        yield {
            "batch": index,
            "shift_type": shift_type,
            "accuracy": 100 * np.mean(model.classes_[proba.argmax(axis=1)] == y_true),
            "log loss": -np.log(true_proba.clip(1e-3)).mean(),
            "fit s": seconds,
        }


def plot_gains(gains, path):
    """Plot a table of sets by methods."""
    ax = Figure(figsize=(7, 6.5), layout="constrained").subplots()
    gains.sort_values(gains.columns[0]).plot.barh(ax=ax, width=0.8, color=["#0072b2", "#e69f00"])
    ax.axvline(0, color="black", linewidth=0.8)
    ax.set(xlabel="Accuracy on a held-out domain, in points above a random forest", ylabel="")
    ax.legend(loc="lower right", frameon=False, reverse=True)
    ax.figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", type=Path)
    parser.add_argument("--methods", nargs="+", default=METHODS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--figure", type=Path, help="a picture of the gains over the forest")
    args = parser.parse_args()
    warnings.simplefilter("ignore", skda.ShiftWarning)
    records = []
    for path in sorted([*args.directory.glob("*.npz"), *args.directory.glob("*.parquet")]):
        for seed in args.seeds:
            rng = np.random.default_rng(seed)
            for target, (sources, X, y) in enumerate(make_splits(path, rng)):
                batches = sample_batches(sources, X, y, rng)
                for method in ["forest", *args.methods]:
                    keys = {"method": method, "set": path.stem, "split": (seed, target)}
                    records += [keys | row for row in score_method(method, sources, y, batches)]
    results = pd.DataFrame(records)
    forest = results.groupby(["set", "split", "batch"]).accuracy.transform("first")
    results["gain"] = results.accuracy - forest
    results["harm"] = 100 * (results.gain < -5).mask(
        results.shift_type.isin(["single class", "small"])
    )
    for method, runs in results.groupby("method", sort=False):
        table = runs.pivot_table("accuracy" if method == "forest" else "gain", "set", "shift_type")
        table = table.join(runs.groupby("set")[["harm", "log loss", "fit s"]].mean()).astype(float)
        table.loc["mean"] = table.mean()
        print(f"{method}\n{table.round(2).to_string()}\n")
    if args.figure:
        whole = results[(results.shift_type == "representative") & (results.method != "forest")]
        plot_gains(whole.pivot_table("gain", "set", "method"), args.figure)


if __name__ == "__main__":
    main()
