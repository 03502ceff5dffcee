"""Accuracy on the field's benchmarks, beside the best published figure and skada's methods.

    python examples/benchmarks/published.py DIRECTORY --methods skda forest skada

DIRECTORY holds any of the files in BENCHMARKS, in the formats of batches.py. docs/benchmarks.md
gives the origin of each file and of each published figure. All source rows are labelled, all
target rows are unlabelled and scored, and a figure is the mean over a benchmark's tasks.
"""

import argparse
import itertools
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from batches import fit_method
from single_source_defaults import load_table
from sklearn import config_context
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler


def list_ordered_pairs(domains):
    return [((source,), target) for source, target in itertools.permutations(domains, 2)]


def list_leave_one_out(domains):
    """The music benchmark's recordings without noise are only a source."""
    targets = [domain for domain in domains if domain != "noiseless"]
    return [(tuple(d for d in domains if d != target), target) for target in targets]


def list_first_to_rest(domains):
    return [((domains[0],), target) for target in domains[1:]]


BENCHMARKS = {
    "decaf_single": ("office_caltech_decaf6.npz", list_ordered_pairs, 93.5),
    "decaf_multi": ("office_caltech_decaf6.npz", list_leave_one_out, 95.7),
    "pie_single": ("cmu_pie.npz", list_ordered_pairs, 84.7),
    "mnist_usps": ("mnist_usps.npz", list_ordered_pairs, 83.2),
    "amazon_single": ("amazon_reviews_400.npz", list_ordered_pairs, 79.5),
    "gas_first_batch": ("gas_sensor_drift_full.npz", list_first_to_rest, 73.2),
    "music_genre_multi": ("music_genre_noise.npz", list_leave_one_out, 81.9),
    "mushrooms": ("mushrooms.parquet", list_ordered_pairs, 87.0),
}
"""For each benchmark: its file, its tasks, and the best published accuracy in per cent."""
METHODS = {
    "skda": "AugmentedDAGClassifier",
    "manifold": "ManifoldReconstructionClassifier",
    "forest": "forest",
}


def predict_with_skada(X, y, is_source):
    """Yield the name and the target's predictions of three of skada's methods.

    Each has logistic regression on up to 100 principal components of the standardised columns.
    """
    Z = StandardScaler().fit_transform(pd.get_dummies(X).to_numpy(np.float32))
    Z = PCA(min(100, Z.shape[1]), random_state=0).fit_transform(Z).astype(float)
    domain = np.where(is_source, 1, -1)
    with config_context(enable_metadata_routing=True):
        import skada

        for method in skada.CORAL, skada.SubspaceAlignment, skada.LinearOTMapping:
            model = method(LogisticRegression(tol=1e-3))
            model.fit(Z, np.where(is_source, y, -1), sample_domain=domain)
            predictions = model.predict(Z[~is_source], sample_domain=domain[~is_source])
            yield f"skada.{method.__name__}", predictions


def measure_benchmark(path, list_tasks, method, seed):
    """Yield (method, accuracy) for each task. Rows are shuffled, since many files are sorted."""
    X, y, groups = load_table(path)
    order = np.random.default_rng(seed).permutation(len(y))
    X, y, groups = (
        X.iloc[order],
        np.unique(y, return_inverse=True)[1][order],
        np.array(groups)[order],
    )
    tasks = list_tasks(np.unique(groups).tolist())
    for sources, pairs in itertools.groupby(tasks, key=lambda task: task[0]):
        is_source = np.isin(groups, sources)
        if method != "skada":
            model = fit_method(METHODS[method], X[is_source], y[is_source], groups[is_source])
        for _, target in pairs:
            is_target = groups == target
            if method == "skada":
                rows = is_source | is_target
                results = predict_with_skada(X[rows], y[rows], is_source[rows])
            else:
                results = [(method, model.predict(X[is_target]))]
            for name, predictions in results:
                yield name, 100 * np.mean(predictions == y[is_target])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", type=Path)
    parser.add_argument("--methods", nargs="+", choices=[*METHODS, "skada"], default=["skda"])
    parser.add_argument("--benchmarks", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    table = {}
    for name in args.benchmarks:
        file_name, list_tasks, published = BENCHMARKS[name]
        if not (path := args.directory / file_name).exists():
            print(f"Skipping {name}: {path} does not exist.")
            continue
        table[name] = {"published": published}
        for method in args.methods:
            start_time = time.process_time()
            results = pd.DataFrame(measure_benchmark(path, list_tasks, method, args.seed))
            table[name] |= results.groupby(0)[1].mean().to_dict()
            table[name][f"{method}_cpu_s"] = time.process_time() - start_time
    frame = pd.DataFrame(table)
    print(frame.assign(mean=frame.mean(axis=1)).T.round(1).to_string())


if __name__ == "__main__":
    main()
