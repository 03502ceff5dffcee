"""Which rows each run is fitted on, and which it is scored on."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from skda._numerics.sampling import group_rows
from skda._utils.typing import IntArray


class Split(NamedTuple):
    target: int
    repeat: int
    train: IntArray
    test: IntArray
    seed: int
    """For estimators that have none."""
    train_periods: IntArray | None
    """In a forward split, the position in time of each training row's domain."""


def draw_splits(
    codes: IntArray,
    targets: Iterable[int],
    n_repeats: int,
    n_sources: int | None,
    max_rows: int | None,
    seed: int,
    is_forward: bool,
) -> Iterator[Split]:
    """Yield each target's splits, which depend on no label and on no other split.

    If `is_forward`, `codes` are in time order, and the sources are the latest earlier domains.
    """
    domains = group_rows(codes)
    for target in targets:
        for repeat in range(n_repeats):
            rng = np.random.default_rng([seed, target, repeat])
            model_seed = int(rng.integers(2**31))
            others = rng.permutation(np.delete(np.arange(len(domains)), target))
            sources = (np.arange(target)[::-1] if is_forward else others)[:n_sources]
            test, *parts = (rng.permutation(domains[d])[:max_rows] for d in [target, *sources])
            train = np.sort(np.concatenate(parts))
            periods = codes[train] if is_forward else None
            yield Split(target, repeat, train, np.sort(test), model_seed, periods)


def find_targets(targets: Iterable[Any] | None, names: list[Any], first: int) -> list[int]:
    """Return the targets' positions in `names`; by default, all positions from `first`."""
    requested = names[first:] if targets is None else list(dict.fromkeys(targets))
    if early := [target for target in requested or names if target in names[:first]]:
        raise ValueError(
            f"A forward split needs {first} earlier domain{'s' * (first > 1)}, which {early} lack. "
            "Choose later targets."
        )
    if (unknown := [target for target in requested if target not in names]) or not requested:
        raise ValueError(f"The targets {unknown} are not domains. Choose among {names}.")
    return [names.index(target) for target in requested]
