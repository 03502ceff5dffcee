"""Rerun the papers' comparison tables, and print our accuracies beside the published ones.

    python examples/benchmarks/paper_tables.py figure1
    python examples/benchmarks/paper_tables.py wifi --repeats 3
    python examples/benchmarks/paper_tables.py flow --data gvhd.npz --methods PoolSVM DICA

    figure1   Zhang et al. (2020), Table 1
    wifi      Zhang et al. (2020), Table 2
    flow      Zhang et al. (2020), Table 2
    mnist     Stojanov et al. (2019), Table 2
    patients  Stojanov et al. (2019), Table 2: the lung protocol, on flow cytometry

A data file holds the arrays X, y and, but for MNIST, groups. Without one, wifi and mnist download
their data. Every method has its default settings, and none is tuned.
"""

import argparse
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.utils import Bunch

from skda import Comparison, compare, datasets
from skda._cli.methods import make_method

Experiment = tuple[Bunch, dict[str, Any]]
"""The data, and the options of `compare` that pick one split."""

DAG = "AugmentedDAGClassifier"
CGAN = f"{DAG}(mechanism='cgan', adaptation='full')"
MANIFOLD = "ManifoldReconstructionClassifier"
QP = f"{MANIFOLD}(solver='qp', adaptation='full')"
ALIASES = {"dag": DAG, "cgan": CGAN, "manifold": MANIFOLD, "qp": QP}

TABLE_1 = ["DICA", "WeighSample", "SimpleAdapt", "DistComb", "LMP", "PoolSVM", CGAN]
TABLE_2 = ["DICA", "WeighSample", "LMP", "PoolSVM", "MDAN", "PoolNN", CGAN]
TABLE_2019 = ["DistComb", "DistWeight", "SimpleAdapt", "UniformComb", "PoolSVM", "MargKernel", QP]
PUBLISHED = {
    "9 sources": "80.04(15.5) 72.1(14.5) 70.0(14.3) 72.34(16.24) 78.90(13.81) 71.8(11.43) "
    "83.90(9.02)",
    "4 sources": "74.16(13.2) 67.88(13.7) 65.22(16.00) 69.64(15.8) 79.06(13.93) 70.08(12.25) "
    "85.38(11.31)",
    "2 sources": "86.56(13.63) 75.04(18.8) 69.42(17.87) 74.28(18.2) 84.52(13.72) 83.84(13.7) "
    "93.10(7.17)",
    "Wi-Fi t1": "29.32(2.5) 43.71(3.02) 46.80(1.4) 40.25(1.6) 44.86(5.1) 42.88(1.6) 70.8(2.7)",
    "Wi-Fi t2": "24.5(3.6) 38.19(1.9) 39.11(2.1) 48.70(1.8) 44.95(4.4) 47.41(2.1) 84.5(2.9)",
    "Wi-Fi t3": "21.7(3.9) 36.03(1.85) 39.28(2.05) 40.46(1.4) 43.63(4.1) 41.00(1.8) 83.0(7.3)",
    "Flow, 3 sources": "79.2(11.0) 84.2(9.3) 91.6(8.4) 92.1(7.5) 89.0(9.7) 95.7(5.2) 96.8(3.5)",
    "Flow, 5 sources": "83.1(12.0) 92.9(7.0) 92.3(6.4) 94.7(6.1) 89.7(8.0) 96.0(5.1) 97.1(3.5)",
    "MNIST 4/9": "55.6391(4.43) 58.0(4.8) 54.0(3.4) 51.4(1.8) 57.93(15.9) 58.0(17.0) 65.8(9)",
    "MNIST 1/7": "76.81(7.4) 76.76(7.7) 72.0(8) 64.96(8.8) 77.74(8.8) 77.72(12.3) 84.4(2.7)",
    "Medical": "75.07(14.4) 79.39(15.0) 81.76(14.2) 81.75(13) 76.7(13.9) 81.41(14.7) 85.62(7.4)",
}
"""Each row's mean(s.d.) as printed, in the order of its table's columns."""


def make_figure1_experiment(data: None, n_sources: int, seed: int) -> Experiment:
    return datasets.make_figure1(n_sources + 1, 500, random_state=seed), {"targets": [n_sources]}


def make_wifi_experiment(data: Bunch | None, period: str, seed: int) -> Experiment:
    return data or datasets.fetch_wifi(), {"targets": [period], "max_rows": 700}


def make_flow_experiment(data: Bunch, n_sources: int, seed: int) -> Experiment:
    samples = np.unique(data.groups)
    target = samples[seed % len(samples)]
    return data, {"targets": [target], "n_sources": n_sources, "max_rows": 500}


def make_mnist_experiment(data: Bunch | None, classes: tuple[int, int], seed: int) -> Experiment:
    make = datasets.fetch_rotated_mnist
    if data is not None:
        make = partial(datasets.make_rotated_domains, data.X.reshape(-1, 28, 28), data.y)
    return make(classes=classes, target=seed % 20, random_state=seed), {"targets": [seed % 20]}


def make_patient_experiment(data: Bunch, n_sources: int, seed: int) -> Experiment:
    rng = np.random.default_rng(seed)
    patients, rows = rng.permutation(np.unique(data.groups))[: n_sources + 1], []
    for patient in patients:
        n_positive = round(250 * rng.uniform(0.2, 0.8))
        for label, size in zip(np.unique(data.y), [250 - n_positive, n_positive], strict=True):
            candidates = np.flatnonzero((data.groups == patient) & (data.y == label))
            rows.extend(rng.choice(candidates, size, replace=False))
    rows = rng.permutation(rows)
    return Bunch(X=data.X[rows], y=data.y[rows], groups=data.groups[rows]), {
        "targets": patients[:1]
    }


@dataclass(frozen=True)
class Table:
    make_experiment: Callable[[Any, Any, int], Experiment]
    rows: dict[str, Any]
    """Each row's name, and the setting that `make_experiment` gets for it."""
    columns: list[str]
    ours: list[str]
    n_experiments: int
    differences: str


TABLES = {
    "figure1": Table(
        make_figure1_experiment,
        {f"{n} sources": n for n in (9, 4, 2)},
        TABLE_1,
        [DAG, MANIFOLD],
        10,
        "The paper gives neither its networks' activation nor how the label is made binary, so "
        "these draws are not its draws: compare the order of the methods, not the levels. The "
        "graph is learned from the sources.",
    ),
    "wifi": Table(
        make_wifi_experiment,
        {f"Wi-Fi {period}": period for period in ("t1", "t2", "t3")},
        TABLE_2,
        [DAG, MANIFOLD],
        10,
        "The data and the sample sizes are the paper's. The published figure of its own method is "
        "not comparable: the released training loop generates each target batch from those rows' "
        "true labels. No method here sees a target label. The experiments of a row share their "
        "domains and many of their rows, so p says nothing about other domains.",
    ),
    "flow": Table(
        make_flow_experiment,
        {f"Flow, {n} sources": n for n in (3, 5)},
        TABLE_2,
        [DAG, MANIFOLD],
        24,
        "The paper has 29 patients and 7 markers, and does not say how many cells it drew. This "
        "runs on the file given, with 500 cells per sample and each sample as the target in turn. "
        "Unless that file is the paper's, the levels are not comparable.",
    ),
    "mnist": Table(
        make_mnist_experiment,
        {"MNIST 4/9": (4, 9), "MNIST 1/7": (1, 7)},
        TABLE_2019,
        [MANIFOLD, DAG],
        20,
        "The protocol is the paper's. It reduced the pixels in a way that it does not describe, "
        "and gives no kernel widths. Here every method gets the raw pixels.",
    ),
    "patients": Table(
        make_patient_experiment,
        {"Medical": 7},
        TABLE_2019,
        [MANIFOLD, DAG],
        40,
        "The published figures are for lung fissures in COPDGene. This is the protocol of section "
        "4.3 on the file given, so the levels are not comparable.",
    ),
}


def run_experiment(table: Table, setting: Any, seed: int, args: argparse.Namespace) -> pd.DataFrame:
    data, options = table.make_experiment(args.data and Bunch(**np.load(args.data)), setting, seed)
    methods = {name: make_method(name) for name in args.methods}
    options |= {"random_state": seed, "cache_dir": args.cache, "progress": False}
    return compare(methods, data.X, data.y, data.groups, **options).runs.assign(target=seed)


def format_percent(mean: float, std: float) -> str:
    return f"{100 * mean:.1f}" + ("" if np.isnan(std) else f" ({100 * std:.1f})")


def format_report(row: str, table: Table, result: Comparison) -> Iterator[str]:
    summary = result.summary()
    published = dict(zip(table.columns, PUBLISHED[row].split(), strict=True))
    lines = {
        line.Index: {
            "here": "failed" if line.n_failed else format_percent(line.mean, line.std),
            "published": published.get(line.Index, "").replace("(", " ("),
            "p": "" if np.isnan(line.p) else f"{line.p:.2g}",
            "seconds": f"{line.seconds:.1f}",
        }
        for line in summary.itertuples()
    }
    yield f"{row}: accuracy (%), mean (s.d.) of {len(result.by_target())} experiments"
    yield pd.DataFrame(lines).T.to_string()
    if len(means := summary["mean"].dropna()):
        conclusion = (
            "The best is" if means.idxmax().startswith((DAG, MANIFOLD)) else "A baseline wins:"
        )
        yield f"{conclusion} {means.idxmax()}."
    for method, error in result.runs[["method", "error"]].drop_duplicates().to_numpy():
        if error:
            yield f"{method} failed. {error}"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("--data", type=Path, help="an .npz file")
    parser.add_argument("--methods", nargs="+", help=f"as in skda compare, or {', '.join(ALIASES)}")
    parser.add_argument("--skip", nargs="+", default=[], help="methods to leave out")
    parser.add_argument("--repeats", type=int, help="experiments per row")
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--cache", type=Path, help="a directory to resume from")
    args = parser.parse_args()
    if args.table in {"flow", "patients"} and args.data is None:
        parser.error(f"{args.table} needs --data")

    table = TABLES[args.table]
    default = [table.ours[0], table.columns[-1], *table.ours[1:], *table.columns[:-1]]
    chosen, skipped = (
        [ALIASES.get(m, m) for m in ms] for ms in (args.methods or default, args.skip)
    )
    args.methods = [name for name in chosen if name not in skipped]
    for row, setting in table.rows.items():
        runs = Parallel(args.jobs)(
            delayed(run_experiment)(table, setting, seed, args)
            for seed in range(args.repeats or table.n_experiments)
        )
        result = Comparison(pd.concat(runs), ["accuracy"])
        print(*format_report(row, table, result), sep="\n", end="\n\n", flush=True)
    test = f"p is from Wilcoxon's test against {args.methods[0]}, uncorrected as in the papers."
    print(textwrap.fill(f"{test} {table.differences}", 100))


if __name__ == "__main__":
    main()
