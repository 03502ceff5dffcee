"""Measure how well and how fast the graph is learned, and how reliable its stabilities are.

    python examples/benchmarks/graph_learning.py --wifi wifi.npz --peer-draws 3

The Wi-Fi file holds the arrays X, y and groups. The comparison needs causal-learn, and about
a minute per draw. Times are CPU seconds: set OMP_NUM_THREADS=1 to measure one core.
"""

import argparse
import time
from collections.abc import Callable, Collection
from contextlib import redirect_stderr
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from skda import learn_augmented_dag
from skda.datasets import make_figure1

WIFI_NOISE = {f"x{i}" for i in range(20, 67) if i != 43}
WIFI_ROWS = 700
STABILITY_BINS = [0, 0.5, 0.9, 1]

Learner = Callable[[Bunch], Collection[str]]


def learn_skda_blanket(data: Bunch) -> Collection[str]:
    return learn_augmented_dag(data.X, data.y, data.groups).markov_blanket


def learn_cdnod_blanket(data: Bunch) -> Collection[str]:
    """Return the label's neighbours, and the parents of those that can be its children."""
    from causallearn.search.ConstraintBased.CDNOD import cdnod

    table, domain = np.column_stack([data.X, data.y]), data.groups[:, None].astype(float)
    with redirect_stderr(StringIO()):  # it draws progress bars even with show_progress=False
        marks = cdnod(table, domain, indep_test="kci").G.graph
    label = data.X.shape[1]
    is_edge = (marks == -1) & (marks.T == 1)
    adjacent = marks[label] != 0
    learned = adjacent | is_edge[:, adjacent & ~is_edge[:, label]].any(axis=1)
    return [f"x{i}" for i in np.flatnonzero(learned[:label])]


def time_learner(learner: Learner, data: Bunch) -> tuple[set[str], float]:
    start = time.process_time()
    blanket = set(learner(data))
    return blanket, time.process_time() - start


def report_figure1(learner: Learner, n_sources: int, n_rows: int, seeds: range) -> float:
    """Print the blanket's mean F1 and the mean time over some draws, and return the time."""
    results = []
    for seed in seeds:
        data = make_figure1(n_sources, n_rows, random_state=seed)
        (learned, seconds), true = time_learner(learner, data), set(data.graph.markov_blanket)
        results.append((2 * len(learned & true) / (len(learned) + len(true)), seconds))
    f1, seconds = np.mean(results, axis=0)
    print(
        f"{learner.__name__}, {n_sources} sources of {n_rows} rows, {len(seeds)} draws: "
        f"F1 {f1:.3f}, {seconds:.3f} s",
        flush=True,
    )
    return seconds


def report_stability(n_sources: int, n_rows: int, seeds: range) -> None:
    """Print how many learned edges and θ are true, by their stability. Direction is ignored."""
    edges, thetas = [], []
    for seed in seeds:
        data = make_figure1(n_sources, n_rows, random_state=seed)
        graph = learn_augmented_dag(data.X, data.y, data.groups)
        true_edges = set(map(frozenset, data.graph.edges))
        edges += [
            (graph.edge_stability(*edge), frozenset(edge) in true_edges) for edge in graph.edges
        ]
        thetas += [(graph.theta_stability(v), v in data.graph.changing) for v in graph.changing]
    for name, learned in [("edges", edges), ("θ", thetas)]:
        table = pd.DataFrame(learned, columns=["stability", "true"])
        bins = table.groupby(
            pd.cut(table["stability"], STABILITY_BINS, include_lowest=True), observed=True
        )
        counts = [
            f"to {interval.right:.0%}: {sum(true)} of {len(true)}"
            for interval, true in bins["true"]
        ]
        print(f"True {name} by stability, {n_sources} sources of {n_rows} rows:", "; ".join(counts))


def report_wide_table(n_features: int, n_rows: int = 2000, n_blocks: int = 5) -> None:
    """Print the time and the supernodes for relevant features in correlated blocks."""
    rng = np.random.default_rng(0)
    y, groups = rng.integers(2, size=n_rows), rng.integers(5, size=n_rows)
    factors = rng.normal(size=(n_rows, n_blocks)) + y[:, None]
    X = factors[:, np.arange(n_features) % n_blocks] + rng.normal(size=(n_rows, n_features))
    start = time.process_time()
    sizes = [len(group) for group in learn_augmented_dag(X, y, groups).supernodes]
    print(f"{n_features} features: supernodes of {sizes}, {time.process_time() - start:.2f} s")


def report_wifi(path: Path, seeds: range) -> None:
    """Print the blankets learned from each pair of periods, over some samples of their rows."""
    arrays = np.load(path)
    X, y, groups = arrays["X"], arrays["y"], arrays["groups"]
    results = []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        periods = [rng.permutation(np.flatnonzero(groups == g)) for g in np.unique(groups)]
        for target in range(len(periods)):
            rows = np.concatenate([p[:WIFI_ROWS] for i, p in enumerate(periods) if i != target])
            learned, seconds = time_learner(
                learn_skda_blanket, Bunch(X=X[rows], y=y[rows], groups=groups[rows])
            )
            results.append((len(learned), len(learned & WIFI_NOISE), seconds))
    size, noise, seconds = np.transpose(results)
    print(
        f"Wi-Fi, {len(results)} tasks: {size.mean():.1f} features, of which {noise.mean():.2f} "
        f"noise (at most {noise.max():.0f}), {seconds.mean():.3f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--draws", type=int, default=50)
    parser.add_argument("--peer-draws", type=int, default=0, help="draws to run cdnod on")
    parser.add_argument("--seed", type=int, default=1000, help="that of the first draw")
    parser.add_argument("--wifi", type=Path)
    args = parser.parse_args()

    seeds = range(args.seed, args.seed + args.draws)
    for n_sources, n_rows in [(9, 500), (4, 500), (2, 500), (3, 200)]:
        report_figure1(learn_skda_blanket, n_sources, n_rows, seeds)
    for n_sources in (9, 4, 2):
        report_stability(n_sources, 500, seeds)
    for n_features in (500, 5000):
        report_wide_table(n_features)
    if args.wifi:
        report_wifi(args.wifi, seeds[:10])
    if args.peer_draws:
        ours, peer = (
            report_figure1(learner, 3, 200, seeds[: args.peer_draws])
            for learner in (learn_skda_blanket, learn_cdnod_blanket)
        )
        print(f"cdnod with KCI takes {peer / ours:.0f} times as long")


if __name__ == "__main__":
    main()
