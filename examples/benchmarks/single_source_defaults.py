"""Train the weights with which the classifiers adapt from one source.

    python examples/benchmarks/single_source_defaults.py DIRECTORY --output single_source.json

DIRECTORY holds data sets as for batches.py. Each gives random pairs of one source and one target,
and each target a whole, a skewed, and a one-class or a small batch. The script prints the gain over
the pooled models on data sets that were left out of training, and then trains on all of them. The
package's parameters are skda/_stacking/single_source.json.
"""

import argparse
import itertools
import json
import warnings
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from joblib import Memory
from scipy.optimize import minimize, minimize_scalar
from scipy.special import softmax

import skda
from skda._stacking import single_source
from skda._stacking.single_source import DefaultGate, DefaultParameters

METHODS = [skda.AugmentedDAGClassifier] * 6 + [skda.ManifoldReconstructionClassifier] * 2
COMPONENTS = {
    "whole": ["pooled", "offsets", "shapes", "graph", "chart", "aligned_forest", "self_training"],
    "skewed": ["pooled", "offsets_free", "shapes_free", "chart_free"],
    "one_class": ["pooled", "batch_pooled", "batch_mean"],
    "pooled": ["pooled"],
}
SHIFT_TYPES = list(COMPONENTS)[:-1]
FEATURES = [
    *["prior_distance", "max_proportion", "information", "free_prior_gain", "spread"],
    *["shift_distance", "truncation"],
]
BATCH_WEIGHTS = {"whole": 1.0, "skewed": 0.3, "one_class": 0.2, "small": 0.2}
PENALTIES = {"gate": 2e-3, "weights": 2e-3}
SHIFT_TYPE_LOSS = 0.05
"""The weight of the gate's own log loss, which keeps `batch_kind_` meaningful."""


class Record(NamedTuple):
    """Every expert's scores on one batch. `y` is negative for a class that the source lacks."""

    data_set: str
    batch_type: str
    features: dict
    scores: dict
    y: np.ndarray
    log_prior: np.ndarray
    is_homogeneous: bool


def load_table(path):
    if path.suffix == ".parquet":
        table = pd.read_parquet(path)
        return table.drop(columns=["label", "domain"]), table["label"].to_numpy(), table["domain"]
    data = np.load(path)
    return pd.DataFrame(data["X"].astype(float)).add_prefix("x"), data["y"], data["groups"]


def record_data_set(path, seed, max_rows=600):
    (X, y, groups), rng, records = load_table(path), np.random.default_rng(seed), []
    y, groups = (np.unique(values, return_inverse=True)[1] for values in (y, groups))
    pairs = rng.permutation(list(itertools.permutations(range(groups.max() + 1), 2)))
    samples = (
        [rng.permutation(np.flatnonzero(groups == domain))[:max_rows] for domain in pair]
        for pair in itertools.cycle(pairs)
    )
    usable = (rows for rows in samples if np.sum(np.bincount(y[rows[0]]) >= 5) >= 2)
    for index, (method, (source, target)) in enumerate(zip(METHODS, usable, strict=False)):
        model = method(require_groups=False, random_state=0).fit(X.iloc[source], y[source])
        experts, log_prior = model._model_.ensemble.adaptive, np.log(model._model_.prior)
        is_homogeneous = any(getattr(expert, "is_homogeneous", False) for expert in experts)
        fractions = rng.dirichlet(np.full(y.max() + 1, 0.5))[y[target]]
        is_kept = rng.random(len(target)) < fractions / fractions.max()
        batches = {"whole": target, "skewed": target[is_kept][:200]}
        if index % 2:
            batches["one_class"] = target[y[target] == rng.choice(np.unique(y[target]))][:100]
        else:
            batches["small"] = target[: rng.choice([3, 10, 25])]
        for batch_type, rows in batches.items():
            codes = pd.Index(model.classes_).get_indexer(y[rows])
            features, scores = score_batch(model, X.iloc[rows])
            records.append(
                Record(path.stem, batch_type, features, scores, codes, log_prior, is_homogeneous)
            )
    return records


def score_batch(estimator, X):
    """Return the gate's features, and the experts' scores under every shift type."""
    model, batch = estimator._model_, estimator._read_domain(X, None, None, None)
    correction = model.detector.detect_drift(batch.packed, model.used_columns)
    ensemble, diagnostics = model.ensemble, model.ensemble.diagnostics
    batch = ensemble.score_rows(
        model.correct_rows(batch, correction)[0], batch, correction.excluded
    )
    [statistics] = diagnostics.compute_statistics([diagnostics.extract_gate_inputs(batch)])
    [(_, groups)] = ensemble.infer_states(
        [replace(batch, statistics=statistics)], [dict.fromkeys(COMPONENTS, 1.0)]
    )
    scores = {name: values for group in groups.values() for name, values in group.items()}
    scores["pooled"] = np.mean(list(batch.pooled.values()), axis=0)
    return statistics.gate_features, {
        name: values.astype(np.float32) for name, values in scores.items()
    }


class Objective:
    """The penalised loss of the mixture, on the first rows of each batch, and its gradient.

    The loss is mostly the generalised cross-entropy, which tolerates confident errors. Some log
    loss keeps the probabilities calibrated.
    """

    def __init__(self, records, z_scores, max_rows=50):
        rows = [np.flatnonzero(record.y >= 0)[:max_rows] for record in records]
        self.z_scores, self.row_counts = z_scores, np.array(list(map(len, rows)))
        class_counts = np.array([record.scores["pooled"].shape[1] for record in records])
        self.cell_counts = self.row_counts * class_counts
        self.widths = np.repeat(class_counts, self.row_counts)
        y = np.concatenate([record.y[kept] for record, kept in zip(records, rows, strict=True)])
        self.true_cells = find_starts(self.widths) + y
        weights = [BATCH_WEIGHTS[record.batch_type] for record in records] / self.row_counts
        self.row_weights = np.repeat(weights / (weights @ self.row_counts), self.row_counts)
        types = ["whole" if r.batch_type == "small" else r.batch_type for r in records]
        self.type_weights = np.equal.outer(SHIFT_TYPES, types) * weights * self.row_counts
        self.type_weights *= SHIFT_TYPE_LOSS / self.type_weights.sum()
        sizes = np.array([len(record.y) for record in records])
        self.fractions = single_source.compute_adapted_fraction(sizes)
        self.origins = np.hstack(
            [np.tile(r.log_prior, n) for r, n in zip(records, self.row_counts, strict=True)]
        )
        self.origins, self.is_present, self.scores = self.origins.astype(np.float32), {}, {}
        for key, names in COMPONENTS.items():
            self.is_present[key] = np.array([[n in r.scores for r in records] for n in names])
            self.scores[key] = np.hstack(
                [
                    [get_evidence(record, name)[kept].ravel() for name in names]
                    for record, kept in zip(records, rows, strict=True)
                ]
            )
        self.sizes = [len(SHIFT_TYPES) * z_scores.shape[1], len(COMPONENTS)]
        self.sizes += map(len, COMPONENTS.values())
        is_slope = np.arange(self.sizes[0]) % z_scores.shape[1] > 0
        self.penalties = np.r_[
            PENALTIES["gate"] * is_slope, np.full(sum(self.sizes[1:]), PENALTIES["weights"])
        ]

    def split_parameters(self, x):
        """Return the gate's coefficients, the log totals and the log shares."""
        gate, totals, *shares = np.split(x, np.cumsum(self.sizes)[:-1])
        return gate.reshape(len(SHIFT_TYPES), -1), totals, shares

    def __call__(self, x, q=0.7):
        (gate, log_totals, log_shares), parts = self.split_parameters(x), []
        for key, total, logits in zip(COMPONENTS, np.exp(log_totals), log_shares, strict=True):
            shares = softmax(np.where(self.is_present[key], logits[:, None], -np.inf), axis=0)
            weights = np.repeat((total * shares).astype(np.float32), self.cell_counts, axis=1)
            odds = np.exp(self.origins + np.einsum("ec,ec->c", weights, self.scores[key])) + 1e-30
            proba = odds / np.repeat(np.add.reduceat(odds, find_starts(self.widths)), self.widths)
            parts.append((key, total, shares, proba))
        gate_proba = softmax(gate @ self.z_scores.T, axis=0)
        mixing = np.vstack([self.fractions * gate_proba, 1 - self.fractions])
        true_proba = np.array([part[-1][self.true_cells] for part in parts])
        row_mixing = np.repeat(mixing, self.row_counts, axis=1)
        p = np.sum(row_mixing * true_proba, axis=0) + 1e-6
        loss = self.row_weights @ (0.75 * (1 - p**q) / q - 0.25 * np.log(p + 0.01))
        slopes = -true_proba * self.row_weights * (0.75 * p ** (q - 1) + 0.25 / (p + 0.01))

        d_gate = np.add.reduceat(slopes[:-1], find_starts(self.row_counts), axis=1) * self.fractions
        d_gate = gate_proba * (d_gate - np.sum(gate_proba * d_gate, axis=0))
        loss -= np.sum(self.type_weights * np.log(gate_proba + 1e-12))
        d_gate += gate_proba * self.type_weights.sum(axis=0) - self.type_weights
        d_totals, d_shares = [], []
        for slope, (key, total, shares, proba) in zip(slopes * row_mixing, parts, strict=True):
            d_logits = -np.repeat(slope.astype(np.float32), self.widths) * proba
            d_logits[self.true_cells] += slope
            by_batch = np.add.reduceat(
                self.scores[key] * d_logits, find_starts(self.cell_counts), 1
            )
            d_log_weights = total * shares * by_batch
            d_log_shares = d_log_weights - shares * d_log_weights.sum(axis=0)
            d_totals.append(d_log_weights.sum())
            d_shares.extend(d_log_shares.sum(axis=1))
        gradient = np.r_[(d_gate @ self.z_scores).ravel(), d_totals, d_shares]
        return loss + self.penalties @ x**2, gradient + 2 * self.penalties * x


def get_evidence(record, name):
    """Return an expert's scores less the log prior, or zeros if the model lacks that expert."""
    scores = record.scores.get(name, record.log_prior + 0 * record.scores["pooled"])
    return (scores - record.log_prior).astype(np.float32)


def find_starts(counts):
    return np.cumsum(counts) - counts


def train_parameters(records):
    records = [record for record in records if np.any(record.y >= 0)]
    table = pd.DataFrame([record.features for record in records])[FEATURES]
    moments = table.agg(["mean", "std"]).round(3).to_dict("list")
    scaler = DefaultParameters(moments, {}, {}, {})
    objective = Objective(
        records, np.array([scaler.standardize_features(record.features) for record in records])
    )
    start = np.zeros(len(objective.penalties))
    solution = minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": 60})
    gate, log_totals, log_shares = objective.split_parameters(solution.x)
    parameters = DefaultParameters(
        moments,
        dict(zip(SHIFT_TYPES, gate.round(3).tolist(), strict=True)),
        {
            key: dict(zip(names, softmax(values).round(4).tolist(), strict=True))
            for (key, names), values in zip(COMPONENTS.items(), log_shares, strict=True)
        },
        dict(zip(COMPONENTS, np.exp(log_totals).round(3).tolist(), strict=True)),
    )
    return calibrate_parameters(parameters, records)


def calibrate_parameters(parameters, records):
    """Scale all weights by the factor of least log loss, since the robust loss is overconfident."""

    def scale_totals(factor):
        totals = {key: round(float(factor * total), 3) for key, total in parameters.totals.items()}
        return parameters._replace(totals=totals)

    def compute_loss(factor):
        scaled, loss = scale_totals(factor), 0
        for record in records:
            proba = predict_record(scaled, record)[record.y >= 0, record.y[record.y >= 0]]
            loss -= BATCH_WEIGHTS[record.batch_type] * np.log(proba + 1e-3).mean()
        return loss

    return scale_totals(minimize_scalar(compute_loss, bounds=(0.2, 2), options={"xatol": 0.02}).x)


def predict_record(parameters, record):
    proba = DefaultGate.from_parameters(parameters).predict_proba(record.features, len(record.y))
    weights, result = parameters.compute_weights(record.scores, record.is_homogeneous), 0
    for key, probability in proba.items():
        logits = sum(weight * get_evidence(record, name) for name, weight in weights[key].items())
        result += probability * softmax(record.log_prior + logits, axis=1)
    return result


def cross_validate_parameters(records, n_folds=4):
    """Return each batch's accuracy under parameters that were trained without its data set."""
    names, rows = sorted({record.data_set for record in records}), []
    for held_out in (names[fold::n_folds] for fold in range(min(n_folds, len(names)))):
        parameters = train_parameters([r for r in records if r.data_set not in held_out])
        for record in (r for r in records if r.data_set in held_out):
            sides = record.scores["pooled"], predict_record(parameters, record)
            rows.append(
                [*record[:2], *(100 * np.mean(s.argmax(axis=1) == record.y) for s in sides)]
            )
    table = pd.DataFrame(rows, columns=["data_set", "batch_type", "pooled", "adapted"])
    return table.assign(gain=table.adapted - table.pooled, harm=lambda t: 100 * (t.gain < -5))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", type=Path)
    parser.add_argument("--output", type=Path, help="the JSON file to write")
    parser.add_argument("--seed", type=int, default=5)
    parser.add_argument("--cache", type=Path, help="a directory for the experts' scores")
    args = parser.parse_args()
    paths = sorted([*args.directory.glob("*.npz"), *args.directory.glob("*.parquet")])
    record = Memory(args.cache, verbose=0).cache(record_data_set)
    with warnings.catch_warnings(action="ignore", category=skda.ShiftWarning):
        records = [item for path in paths for item in record(path, args.seed)]
    table = cross_validate_parameters(records)
    for key, rows in ("data_set", table[table.batch_type == "whole"]), ("batch_type", table):
        print(rows.groupby(key).mean(numeric_only=True).round(1), end="\n\n")
    if args.output:
        args.output.write_text(json.dumps(train_parameters(records)._asdict(), indent=1) + "\n")


if __name__ == "__main__":
    main()
