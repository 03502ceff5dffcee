"""The types of batch that users send, simulated from the labelled rows of held-out domains."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skda._numerics.class_prior import UNINFORMATIVE_CONCENTRATION
from skda._utils.typing import FloatArray, IntArray


@dataclass(frozen=True)
class SimulationOptions:
    """The number and the size of the batches in one fold."""

    n_scored_batches: int = 6
    """Per shift type other than "whole", the batches on which the experts are scored."""
    max_scored_rows: int = 150
    n_gate_batches: int = 32
    """Per shift type, the batches that train the gate. Half as many more are small."""
    small_batch_rows: int = 10
    min_batch_rows: int = 20
    n_filter_columns: int = 5
    filter_fractions: tuple[float, float] = (0.2, 0.5)
    """The range of the fraction of a domain that a filter keeps."""


OPTIONS = SimulationOptions()


class SimulatedBatch(NamedTuple):
    """A batch, as indices into a fold's held-out rows."""

    shift_type: str
    rows: IntArray
    is_small: bool = False


def simulate_shift(
    shift_type: str, values: FloatArray, strata: IntArray, rng: np.random.Generator
) -> IntArray:
    """Return the row indices of one batch, in random order.

    A "whole" batch is a random sample. A "skewed" one is subsampled to other class proportions. A
    "filtered" one has the lowest or the highest rows on one of the first columns of `values`.
    """
    rows = rng.permutation(len(strata))
    if shift_type == "skewed":
        # Half way to equal proportions, so that a rare class too is sometimes the common one.
        rates = rng.gamma(UNINFORMATIVE_CONCENTRATION, size=int(strata.max()) + 1)
        rates = (rates / np.sqrt(np.bincount(strata) + 1))[strata]
        return rows[rng.random(len(rows)) * rates.max() <= rates[rows]]
    if shift_type == "one_class":
        return rows[strata[rows] == rng.choice(np.unique(strata))]
    if shift_type == "filtered":
        column = rng.integers(min(values.shape[1], OPTIONS.n_filter_columns))
        size = int(np.ceil(rng.uniform(*OPTIONS.filter_fractions) * len(rows)))
        keys = rng.choice([-1, 1]) * values[rows, column]
        return rows[np.sort(np.argsort(keys, kind="stable")[:size])]
    return rows


def simulate_batches(
    domains: Sequence[slice],
    values: FloatArray,
    strata: IntArray,
    shift_types: Collection[str],
    rng: np.random.Generator,
) -> tuple[list[SimulatedBatch], list[SimulatedBatch]]:
    """Return the batches on which the experts are scored, and those that train the gate."""

    def draw_rows(index: int, shift_type: str) -> IntArray:
        rows = domains[index % len(domains)]
        return rows.start + simulate_shift(shift_type, values[rows], strata[rows], rng)

    scored = [SimulatedBatch("whole", draw_rows(i, "whole")) for i in range(len(domains))]
    scored += [
        SimulatedBatch(shift_type, draw_rows(i, shift_type)[: OPTIONS.max_scored_rows])
        for shift_type in shift_types
        if shift_type != "whole"
        for i in range(OPTIONS.n_scored_batches)
    ]
    for_gate = []
    for shift_type in shift_types:
        for i in range(OPTIONS.n_gate_batches * 3 // 2):
            rows, is_small = draw_rows(i, shift_type), i >= OPTIONS.n_gate_batches
            if is_small:
                rows = rows[: OPTIONS.small_batch_rows]
            elif shift_type == "whole" and i >= len(domains):  # equal rows give equal features
                rows = rows[: max(OPTIONS.min_batch_rows, int(rng.uniform(0.15, 0.7) * len(rows)))]
            for_gate.append(SimulatedBatch(shift_type, rows, is_small))
    return scored, for_gate
