"""CPU seconds and peak memory of the estimators on large synthetic tables.

    OMP_NUM_THREADS=1 python examples/benchmarks/scaling.py million growth groups rare baselines

Each run has a process of its own, which loads the data ready-made, so that the peak memory is that
of the libraries, the data and the estimator. Gradient boosting on the same rows is the reference.
"""

import argparse
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from sklearn.base import is_classifier, is_regressor
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import average_precision_score
from workloads import get_peak_gb, make_data, time_call

import skda
from skda import baselines

MAIN = {"DAG": skda.AugmentedDAGClassifier, "manifold": skda.ManifoldReconstructionClassifier}
TASKS = {"regressor": skda.AugmentedDAGRegressor, "Harmonizer": skda.Harmonizer}
OTHERS = {name: getattr(baselines, name) for name in baselines.__all__} | {
    "UDICA": partial(baselines.DICA, supervised=False),
    "CGAN": partial(skda.AugmentedDAGClassifier, mechanism="cgan"),
    "qp": partial(skda.ManifoldReconstructionClassifier, solver="qp"),
}
ESTIMATORS = MAIN | TASKS | OTHERS
N_LABELS = 100

MILLION = {"rows": 1_000_000, "new_rows": 1_000_000}
BASE = {"rows": 3000, "new_rows": 1000, "features": 20, "classes": 2, "domains": 5}
AXES = [["rows", "new_rows"], ["features"], ["classes"], ["domains"]]
GROWN = [{name: times * BASE[name] for name in axis} for axis in AXES for times in (10, 100)]
CASES = {
    "million": ([MILLION, MILLION | {"mixed": True}], ["boosting", *MAIN]),
    "growth": ([BASE | case for case in [{}, *GROWN]], [*MAIN, *TASKS]),
    "groups": ([{"rows": 3000, "new_rows": 50_000, "groups": 500}], MAIN),
    "rare": (
        [{"rows": 1_000_000, "new_rows": 100_000, "rare": fraction} for fraction in (0.01, 0.002)],
        ["boosting", *MAIN],
    ),
    "baselines": ([{"rows": 100_000, "new_rows": 100_000}], ["boosting", *OTHERS]),
}


def measure_boosting(X, y, groups, X_new, y_new):
    if isinstance(X, pd.DataFrame):
        text = X.select_dtypes(exclude=["number", "datetime"])
        types = dict.fromkeys(text, "category") | {"day": "int64"}
        X, X_new = X.astype(types), X_new.astype(types)
    ridge = 10 if y.mean() < 0.1 else 0  # regularises the leaves of a rare class
    model = HistGradientBoostingClassifier(early_stopping=False, l2_regularization=ridge)
    fit = time_call(model.fit, X, y)[1]
    proba, predict = time_call(model.predict_proba, X_new)
    return {"fit": fit, "predict": predict} | compute_scores(proba, y_new)


def measure_skda(model, n_groups, X, y, groups, X_new, y_new):
    if is_regressor(model):
        noise = np.random.default_rng(0).normal
        y, y_new = y + noise(size=len(y)), y_new + noise(size=len(y_new))
    results = {"fit": time_call(model.fit, X, y, groups)[1]}
    names = ("predict_proba", "predict", "transform")
    predict = next(getattr(model, name) for name in names if hasattr(model, name))
    output, results["predict"] = time_call(predict, X_new)
    if n_groups:
        results["in groups"] = time_call(predict, X_new, -1 - np.arange(len(X_new)) % n_groups)[1]
    if hasattr(model, "held_out_"):
        partial_labels = np.where(np.arange(len(y_new)) < N_LABELS, y_new, np.nan)
        results["adapt with labels"] = time_call(model.adapt, X_new, y=partial_labels)[1]
        results["assess"] = time_call(skda.assess, model, X_new)[1]
    return results | (compute_scores(output, y_new) if is_classifier(model) else {})


def compute_scores(proba, y):
    results = {"accuracy": 100 * np.mean(proba.argmax(axis=1) == y)}
    if y.mean() < 0.1:
        results["average precision"] = average_precision_score(y, proba[:, 1])
        results["predicted / true prior"] = proba[:, 1].mean() / y.mean()
    return results


def measure_method(name, path, n_groups):
    warnings.simplefilter("ignore", skda.ShiftWarning)
    data = joblib.load(path)
    if name == "boosting":
        return measure_boosting(*data) | {"GB": get_peak_gb()}
    return measure_skda(ESTIMATORS[name](random_state=0), n_groups, *data) | {"GB": get_peak_gb()}


def run_cases(cases, methods, seed):
    """Yield each case's label and each method's name, with its figures."""
    pool = ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1)
    with pool, tempfile.TemporaryDirectory() as directory:
        for case in cases:
            label = ", ".join(f"{k}={v}" for k, v in case.items() if v != BASE.get(k)) or "base"
            sizes = {name: size for name, size in case.items() if name != "groups"}
            joblib.dump(make_data(**sizes, seed=seed), path := Path(directory, "data"))
            for method in methods:
                if method == "regressor" and sizes.get("classes", 2) > 2:
                    continue
                try:
                    results = pool.submit(measure_method, method, path, case.get("groups")).result()
                except ValueError as error:
                    print(error)
                else:
                    yield (label, method), results


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="+", choices=CASES)
    parser.add_argument("--methods", nargs="+", choices=["boosting", *ESTIMATORS])
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    for name in args.cases:
        cases, methods = CASES[name]
        table = pd.DataFrame(dict(run_cases(cases, args.methods or methods, args.seed))).T
        print(table.round(3).to_string(na_rep=""), "\n", flush=True)


if __name__ == "__main__":
    main()
