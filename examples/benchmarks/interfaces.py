"""CPU seconds that each interface takes, on small tables and on large ones.

    OMP_NUM_THREADS=1 python examples/benchmarks/interfaces.py start tables command

The command's times include starting Python. It is compared with a script that reads both files with
pandas, fits, predicts and writes the same columns.
"""

import argparse
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from workloads import make_data, time_call, time_fastest_call

import skda

IN_MEMORY = """
import sys, pandas as pd, skda
old, new = map(pd.read_csv, sys.argv[1:3])
model = skda.AugmentedDAGClassifier(domain_column="site", random_state=0)
proba = model.fit(old.drop(columns="label"), old["label"]).predict_proba(new)
table = pd.DataFrame(proba).assign(prediction=model.classes_[proba.argmax(axis=1)])
table.to_csv(sys.argv[3], index=False)
"""
COMMAND = "import sys, skda._cli; assert skda._cli.main(sys.argv[1:]) == 0"
PEAK = "\nfrom workloads import get_peak_gb; print(get_peak_gb())"


def run_python(*arguments):
    """Run Python beside this script, and return the last line that it prints."""
    command = [sys.executable, *map(str, arguments)]
    process = subprocess.run(command, check=True, capture_output=True, cwd=Path(__file__).parent)
    return process.stdout.decode().strip().rpartition("\n")[2]


def measure_start(seed):
    commands = {
        "import sklearn.ensemble": ["-c", "import sklearn.ensemble"],
        "import skda": ["-c", "import skda"],
        "skda --help": ["-m", "skda", "--help"],
    }
    # Interleaved, so that changes of the machine's load affect all three.
    rounds = [
        [time_call(run_python, *command)[1] for command in commands.values()] for _ in range(5)
    ]
    return pd.DataFrame(rounds, columns=list(commands)).median()


def make_table(kind, rows, seed):
    """Return (X, y, groups, X_new), with as many new rows as labelled ones."""
    X, y, groups, X_new, y_new = make_data(rows, rows, domains=5, mixed=kind == "mixed", seed=seed)
    if kind in {"array", "mixed"}:
        return X, y, groups, X_new
    # Each row has 30 of 50,000 words, and its class makes the even or the odd ones likelier.
    rng, labels = np.random.default_rng(seed), np.r_[y, y_new][:, None]
    shape = len(labels), 30
    words = 2 * (rng.zipf(1.3, shape) % 25_000) + (labels ^ (rng.random(shape) < 0.4))
    if kind == "free text":
        both = pd.DataFrame({"note": [" ".join(map("w{}".format, row)) for row in words.tolist()]})
    else:
        indices = np.arange(len(words)).repeat(shape[1]), words.ravel()
        both = sparse.csr_array((np.ones(words.size), indices), shape=(len(words), 50_000))
    return both[:rows], y, groups, both[rows:]


def measure_tables(seed):
    results = {}
    for kind in ("array", "mixed", "free text", "sparse"):
        for rows in (1000, 100_000):
            X, y, groups, X_new = make_table(kind, rows, seed)
            model, fit = time_call(skda.AugmentedDAGClassifier(random_state=0).fit, X, y, groups)
            results[kind, rows] = {
                "fit": fit,
                "predict": time_call(model.predict_proba, X_new)[1],
                "learn_augmented_dag": time_call(skda.learn_augmented_dag, X, y, groups)[1],
                "one row, ms": 1000
                * time_fastest_call(20, model.adapt(X_new).predict_proba, X_new[:1]),
            }
    return pd.DataFrame(results).T


def measure_command(seed):
    X, y, groups, X_new, _ = make_data(10_000, 100_000, mixed=True, seed=seed)
    results = {}
    with tempfile.TemporaryDirectory() as directory:
        old, new, out = (Path(directory, f"{name}.csv") for name in ("old", "new", "out"))
        X.assign(label=y, site=groups).to_csv(old, index=False, float_format="%.4f")
        header, _, rows = X_new.to_csv(index=False, float_format="%.4f").partition("\n")
        predict = ["predict", old, new, "--label", "label", "--domain", "site", "-o", out]
        variants = {
            "command": [COMMAND + PEAK, *predict],
            "script": [IN_MEMORY + PEAK, old, new, out],
        }
        for copies in (1, 10, 30):
            new.write_text(f"{header}\n{copies * rows}")
            for name, arguments in variants.items():
                peak, seconds = time_call(run_python, "-c", *arguments)
                results[copies * len(X_new), name] = {"seconds": seconds, "GB": float(peak)}
    return pd.DataFrame(results).T.unstack()


def main():
    parts = {"start": measure_start, "tables": measure_tables, "command": measure_command}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    warnings.simplefilter("ignore", skda.ShiftWarning)
    for name in args.parts:
        print(parts[name](args.seed).round(2).to_string(), "\n", flush=True)


if __name__ == "__main__":
    main()
