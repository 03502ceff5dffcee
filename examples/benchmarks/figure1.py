"""How much of the pooled SVM's excess error adaptation removes on the Figure 1 simulation.

    python examples/benchmarks/figure1.py --draws 40

The excess is over boosted trees that are trained on 2,500 labelled rows of the target. Sources
and the target's test sample have 500 rows each. A draw whose sources hold one class is skipped.
"""

import argparse

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier

from skda import AugmentedDAGClassifier
from skda.baselines import PoolSVM
from skda.datasets import make_figure1

N_ROWS, N_LABELLED = 500, 2500


def simulate_task(n_sources, seed):
    """Return the sources' X, y and groups, the target's test and labelled rows, and the graph."""
    sizes = [N_ROWS] * n_sources + [N_ROWS + N_LABELLED]
    data = make_figure1(n_sources + 1, sizes, random_state=seed)
    cuts = [n_sources * N_ROWS, (n_sources + 1) * N_ROWS]
    sources, target, labelled = zip(np.split(data.X, cuts), np.split(data.y, cuts), strict=True)
    return (*sources, data.groups[: cuts[0]]), target, labelled, data.graph


def score_draw(n_sources, seed):
    (X, y, groups), (X_new, y_new), (X_labelled, y_labelled), graph = simulate_task(n_sources, seed)
    if len(set(y)) == 1:
        return None
    models = {
        "PoolSVM": PoolSVM(random_state=0).fit(X, y),
        "adapted": AugmentedDAGClassifier(random_state=0).fit(X, y, groups),
        "labelled": HistGradientBoostingClassifier(random_state=0).fit(X_labelled, y_labelled),
    }
    learned, true = set(models["adapted"].graph_.markov_blanket), set(graph.markov_blanket)
    scores = {name: 100 * model.score(X_new, y_new) for name, model in models.items()}
    return scores | {"blanket F1": 2 * len(learned & true) / (len(learned) + len(true))}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sources", type=int, nargs="+", default=[2, 4, 9])
    parser.add_argument("--draws", type=int, default=40)
    parser.add_argument("--first-seed", type=int, default=2000)
    args = parser.parse_args()
    seeds = range(args.first_seed, args.first_seed + args.draws)
    rows = {}
    for n_sources in args.sources:
        draws = pd.DataFrame(filter(None, (score_draw(n_sources, seed) for seed in seeds)))
        mean = draws.mean()
        rows[n_sources] = {
            "draws": len(draws),
            **mean,
            "excess removed %": 100
            * (mean.adapted - mean.PoolSVM)
            / (mean.labelled - mean.PoolSVM),
            "draws over 1 behind": np.sum(draws.adapted < draws.PoolSVM - 1),
            "draws over 5 behind": np.sum(draws.adapted < draws.PoolSVM - 5),
            "worst gap": (draws.adapted - draws.PoolSVM).min(),
        }
    print(pd.DataFrame(rows).T.rename_axis("sources").round(2).to_string())


if __name__ == "__main__":
    main()
