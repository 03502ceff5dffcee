"""`skda compare`."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from skda._cli import writing
from skda._cli.describe import describe_data
from skda._cli.messages import print_note
from skda._cli.methods import DEFAULT_METHODS, make_method
from skda._cli.metrics import check_positive, make_scorers
from skda._cli.options import add_name_to_path, check_paths, read_sources
from skda._cli.sources import Data
from skda._comparison import Comparison, compare
from skda._comparison.result import FORMATS
from skda.datasets import make_figure1, make_rotated_digits
from skda.model_selection import DEFAULT_SCORING


def run_compare(args: Namespace) -> int:
    """Score several methods on each held-out domain."""
    outputs: list[tuple[Path, Any]] = [(path, FORMATS) for path in args.output]
    outputs += [(args.predictions, writing.FORMATS)] if args.predictions else []
    check_paths(outputs + ([(args.report, (".html", ".htm"))] if args.report else []), args.files)
    if not args.files and (args.label or args.domain or args.regress):
        raise ValueError("No file is given. Put the files first, before the options.")
    if args.regress:
        check_positive(args.positive, [])
    specifications = args.methods or DEFAULT_METHODS[args.regress]
    methods = {
        specification: make_method(specification, args.regress) for specification in specifications
    }
    metrics = args.metrics or [DEFAULT_SCORING[args.regress]]
    failed = False
    tasks = (
        [("", "", read_sources(args, args.files)[0])]
        if args.files
        else _generate_demo_tasks(args.seed)
    )
    for suffix, title, data in tasks:
        scorers: Any = metrics
        if not args.regress:
            scorers = make_scorers(metrics, args.positive, sorted(data.y.unique()))
        print(f"{title}{describe_data(data)}\n", flush=True)
        result = compare(
            methods,
            *data,
            scoring=scorers,
            targets=args.targets,
            forward=args.forward is not None and (args.forward or True),
            n_repeats=args.repeats,
            n_sources=args.sources,
            max_rows=args.rows,
            random_state=args.seed,
            n_jobs=args.jobs,
            cache_dir=args.cache,
        )
        if args.positive is not None:
            result.setting["positive class"] = args.positive
        print(f"{result}\n")
        _write_outputs(args, result, suffix)
        failed |= bool((result.runs["error"] != "").any())
    return int(failed)


def _write_outputs(args: Namespace, result: Comparison, suffix: str) -> None:
    def add_suffix(path: Path) -> Path:
        return path.with_stem(path.stem + suffix)

    for path in map(add_suffix, args.output):
        result.save(path)
        print_note(f"wrote {path}")
    if args.predictions and result.predictions is not None:
        table = result.predictions.drop(columns="row")
        table = table.reset_index(names=["file", "data row"] if args.files else "data row")
        writing.write_table(path := add_suffix(args.predictions), list(table), [table])
        print_note(f"wrote {path}")
    failed = set(result.runs["method"][result.runs["error"] != ""])
    for method in result.methods if args.report else []:
        if method not in failed:
            path = add_name_to_path(add_suffix(args.report), method)
            result.validate(method, pos_label=args.positive).save(path)
            print_note(f"wrote {path}")


def _generate_demo_tasks(seed: int) -> Iterator[tuple[str, str, Data]]:
    """Yield each built-in task's file name suffix, its title and its data."""
    digits = make_rotated_digits(range(0, 91, 15), random_state=seed)
    angles = [f"{angle:02.0f} degrees" for angle in digits.angles[digits.groups]]
    data = Data(pd.DataFrame(digits.X), pd.Series(digits.y), pd.Series(angles))
    yield "-digits", "scikit-learn's digits, rotated by another angle in each domain\n", data

    # Seed 0 leaves a pooled classifier almost no errors, and so nothing to compare.
    figure = make_figure1(n_domains=5, n_samples=200, random_state=seed + 1)
    data = Data(pd.DataFrame(figure.X), pd.Series(figure.y), pd.Series(figure.groups).astype(str))
    yield "-figure1", "A simulation from Figure 1 of Zhang et al. (2020)\n", data
