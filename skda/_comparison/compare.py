"""Leave-one-domain-out over several methods."""

import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from numbers import Integral
from os import PathLike
from typing import Any

import joblib
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from skda._comparison.arguments import (
    are_regressors,
    check_counts,
    check_data,
    find_domain_column,
    name_methods,
    name_scorers,
)
from skda._comparison.cache import Cache, compute_fingerprint
from skda._comparison.predictions import tabulate_predictions
from skda._comparison.result import Comparison
from skda._comparison.run import MethodSpecification, Scorer, run_method
from skda._comparison.splits import draw_splits, find_targets
from skda._comparison.workers import CaughtWarnings, Task, run_tasks
from skda._data import limits
from skda._data.frames import convert_to_pandas
from skda._data.validation import DOMAIN_COLUMN, DomainColumn, list_domain_columns
from skda._display.html import format_library_versions
from skda._drift import ShiftWarning
from skda._utils.params import HasMethods, Interval, validate_params
from skda._utils.seeds import draw_seed
from skda._utils.typing import IntArray, Seed, Table
from skda.model_selection import DEFAULT_SCORING, ForwardDomainSplit


@validate_params(
    {
        "estimators": [dict, list, tuple, HasMethods("fit")],
        "domain_column": DOMAIN_COLUMN,
        "scoring": [str, callable, list, tuple, dict, None],
        "param_grids": [dict, None],
        "targets": ["array-like", None],
        "forward": ["boolean", "array-like"],
        "n_repeats": [Interval(Integral, 1, None, closed="left")],
        "n_sources": [Interval(Integral, 1, None, closed="left"), None],
        "max_rows": [Interval(Integral, 1, None, closed="left"), None],
        "reference": [str, None],
        "random_state": ["random_state"],
        "n_jobs": [Integral, None],
        "cache_dir": [str, PathLike, None],
        "progress": ["boolean", None],
    },
    prefer_skip_nested_validation=False,
)
def compare(
    estimators: Mapping[str, Any] | Sequence[Any],
    X: Table,
    y: ArrayLike,
    groups: ArrayLike | None = None,
    *,
    domain_column: DomainColumn = None,
    scoring: str | Scorer | Sequence[str] | Mapping[str, str | Scorer] | None = None,
    param_grids: Mapping[str, Any] | None = None,
    targets: Iterable[Any] | None = None,
    forward: bool | Sequence[Any] = False,
    n_repeats: int = 1,
    n_sources: int | None = None,
    max_rows: int | None = None,
    reference: str | None = None,
    random_state: Seed = 0,
    n_jobs: int | None = None,
    cache_dir: str | PathLike[str] | None = None,
    progress: bool | None = None,
) -> Comparison:
    """Hold out each domain in turn, and score several methods on the same splits.

    Each method is fitted on the sources, with `groups` if it or a part of it takes them. It
    then predicts the target as one batch, without the target's labels or name.

    Parameters
    ----------
    estimators : dict of str to estimator, or list of estimators
        Classifiers or regressors of skda, scikit-learn or skada, Pipelines or searches. A list is
        named by class. skada's are fitted on the sources and the unlabelled target together.
    X : array-like, sparse matrix or DataFrame of shape (n_samples, n_features)
        The rows of all domains. A polars or Arrow table reaches the estimators as a pandas one.
    y : array-like of shape (n_samples,)
        Classes, or a continuous target for regressors.
    groups : array-like of shape (n_samples,), default=None
        The domain of each row. Not needed with `domain_column`.
    domain_column : str or list of str, default=None
        The column of `X` that holds the domains, or several that name them together. By default,
        what the estimators name or `groups` was taken from. Only estimators that name it get it.
    scoring : str, callable, list of str or dict, default=None
        scikit-learn's scorers or their names. The first one is used for tuning. By default
        "accuracy", or for regressors "neg_root_mean_squared_error".
    param_grids : dict of str to grid, default=None
        For any method's name, a grid as in :class:`sklearn.model_selection.GridSearchCV`.
        It is searched again in each split, over up to three folds of whole sources.
    targets : array-like, default=None
        The domains to hold out. By default, all.
    forward : bool or sequence, default=False
        Whether to fit and tune on earlier domains only, as in
        :class:`skda.model_selection.ForwardDomainSplit`. A sequence lists the domains in time
        order. The first domain is then no target, and `n_sources` takes the most recent sources.
    n_repeats : int, default=1
        The number of splits per target. Each draws its own sources, rows and estimators' seed.
    n_sources : int, default=None
        The number of sources to draw for each split. By default, all other domains.
    max_rows : int, default=None
        The most rows to draw from each domain, the target included. By default, all.
    reference : str, default=None
        The method that the others are tested against. By default, the first.
    random_state : int, RandomState instance or None, default=0
        Seeds the splits, and every estimator whose own `random_state` is None.
    n_jobs : int, default=None
        The number of runs at a time, on the current joblib backend. -1 uses every core.
    cache_dir : str or path-like, default=None
        A directory in which finished runs are kept, so that an interrupted comparison resumes.
    progress : bool, default=None
        Whether to show a progress bar. By default, it shows in a terminal or a notebook.

    Returns
    -------
    result : Comparison
        Every run's scores and times, or its error, and the predictions on the held-out rows.

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from skda import compare
    >>> from skda.baselines import PoolSVM
    >>> from skda.datasets import make_figure1
    >>> data = make_figure1(n_domains=3, n_samples=100, random_state=0)
    >>> result = compare([PoolSVM(), GaussianNB()], data.X, data.y, data.groups, progress=False)
    >>> result.by_target().shape
    (3, 2)
    >>> result.summary().index.tolist()
    ['PoolSVM', 'GaussianNB']
    """
    methods = name_methods(estimators)
    regress = are_regressors(methods)
    scorers = name_scorers(DEFAULT_SCORING[regress] if scoring is None else scoring)
    grids = param_grids or {}
    for name in [*grids, *([] if reference is None else [reference])]:
        if name not in methods:
            raise ValueError(f"{name!r} is not a method. Choose among {list(methods)}.")
    X, setting = convert_to_pandas(X), _describe_setting(y, random_state)
    column = domain_column or find_domain_column(methods, X, groups)
    index = next(
        (part.index for part in (X, y) if isinstance(part, pd.DataFrame | pd.Series)), None
    )
    X, y, domains = check_data(X, y, groups, column, regress)
    codes, names = pd.factorize(pd.Series(domains), sort=True)
    limits.DOMAINS.check(len(names))
    check_counts(len(names), n_sources, grids)
    is_ordered = not isinstance(forward, bool | np.bool_)
    is_forward = is_ordered or bool(forward)
    if is_forward:
        order: Any = forward if is_ordered else None
        codes = ForwardDomainSplit(column, order=order)._rank_domains(X, groups)
        names = pd.Series(domains).iloc[np.unique(codes, return_index=True)[1]]
        setting["split"] = "forward, with earlier domains as the only sources"
    # Tuning holds out a source, so a forward target then needs two earlier domains.
    held_out = find_targets(targets, names.tolist(), is_forward * (2 if grids else 1))
    labels = [name if isinstance(name, str | int | float) else str(name) for name in names.tolist()]
    classes, columns = None if regress else np.unique(y), tuple(list_domain_columns(column))
    specifications = {
        name: MethodSpecification(model, grids.get(name), scorers, columns, classes)
        for name, model in methods.items()
    }
    seed = draw_seed(random_state)
    splits = draw_splits(codes, held_out, n_repeats, n_sources, max_rows, seed, is_forward)

    cache = None if cache_dir is None else Cache(cache_dir)
    hashes = {name: compute_fingerprint(method) for name, method in specifications.items() if cache}
    data_hash = joblib.hash((X, y, domains), "sha1", coerce_mmap=True) if cache else None
    is_nested = joblib.effective_n_jobs(n_jobs) > 1
    records: list[dict[str, Any]] = []
    test_rows: list[IntArray] = []
    keys: list[str] = []

    def generate_tasks() -> Iterator[tuple[int, Task]]:
        for split in splits:
            for name, method in specifications.items():
                keys.append(joblib.hash((hashes[name], data_hash, split), "sha1") if cache else "")
                cached = cache.get(keys[-1]) if cache else None
                record = {"method": name, "target": labels[split.target], "repeat": split.repeat}
                records.append(record | {"n_rows": len(split.test)} | (cached or {}))
                test_rows.append(split.test)
                if cached is None:
                    task = partial(run_method, method, X, y, domains, split, is_nested)
                    yield len(records) - 1, task
                else:
                    bar.update()

    with _make_progress_bar(len(held_out) * n_repeats * len(methods), progress) as bar:
        for position, record, caught in run_tasks(generate_tasks(), n_jobs):
            _reissue_warnings(caught, records[position]["target"])
            records[position] |= record
            if cache and "error" not in record:
                cache.put(keys[position], record)
            bar.update()
    index = pd.RangeIndex(len(y)) if index is None else index
    predictions = tabulate_predictions(zip(records, test_rows, strict=True), y, classes, index)
    return Comparison(
        pd.DataFrame(records), list(scorers), reference, setting, predictions, classes, len(y)
    )


def _describe_setting(y: ArrayLike, random_state: Seed) -> dict[str, str]:
    """Return the metadata that reproducing the comparison requires."""
    label = getattr(y, "name", None)
    return ({} if label in (None, "") else {"label": str(label)}) | {
        "seed": str(random_state) if isinstance(random_state, Integral) else "not fixed",
        "versions": format_library_versions(),
    }


def _reissue_warnings(caught: CaughtWarnings, target: Any) -> None:
    """Issue a run's warnings in the calling process. A ShiftWarning names the target."""
    for message, category in caught:
        prefix = f"With {target} held out: " if issubclass(category, ShiftWarning) else ""
        warnings.warn(prefix + message, category, stacklevel=4)


def _make_progress_bar(total: int, progress: bool | None) -> Any:
    from tqdm import tqdm

    if progress is None:
        progress = sys.stderr.isatty() or "ipykernel" in sys.modules
    return tqdm(total=total, unit="run", leave=False, disable=not progress)
