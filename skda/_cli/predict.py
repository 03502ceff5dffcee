"""`skda predict`: fit or load a model, adapt one copy to each new domain, and score the rows."""

from argparse import Namespace
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from skda._cli.describe import describe_domain, describe_model
from skda._cli.fitting import (
    adapt_to_file,
    check_outputs,
    fit_and_save,
    list_classes,
    prepare_model,
)
from skda._cli.labels import match_labels
from skda._cli.limits import LIMITS
from skda._cli.messages import add_column_hint, print_note
from skda._cli.methods import DEFAULT_METHODS, make_method
from skda._cli.options import add_name_to_path
from skda._cli.output_columns import OutputColumns
from skda._cli.target_file import TargetFile, open_target
from skda._cli.writing import FORMATS, write_table
from skda._data.encoding.cells import normalize_text
from skda._evaluation import Assessment, assess
from skda._selection import select_rows_to_label
from skda.base._stacking import BaseStackingEstimator


class AdaptedDomain:
    """One domain of the new file, with the copy of the model that is adapted on its sample."""

    def __init__(
        self, model: Any, target: TargetFile, name: str, y: pd.Series | None, columns: OutputColumns
    ) -> None:
        self._name, self._columns = name or None, columns
        self._rows = target.samples[name]
        self._sample = self._rows.X.reset_index(drop=True)
        self._adapted = adapt_to_file(model, self._sample, self._name, y)
        self._all_predictions = None
        if target.is_sample_complete(name):  # many small domains would each cost a call per chunk
            self._all_predictions = columns.predict(self._adapted, self._sample)
        self.n_rows = 0
        self.predicted: Counter[str] = Counter()

    def predict_next(self, X: pd.DataFrame, n_explained: int) -> pd.DataFrame:
        """Return the output for the domain's next rows, with the first `n_explained` explained."""
        if self._all_predictions is None:
            table = self._columns.predict(self._adapted, X)
        else:
            table = self._all_predictions.iloc[self.n_rows : self.n_rows + len(X)]
        self.n_rows += len(X)
        if self._columns.classes:
            self.predicted.update(table["prediction"].value_counts().to_dict())
        if not self._columns.features:
            return table
        values = self._columns.explain(self._adapted, X.iloc[:n_explained], self._sample)
        names = self._columns.header[table.shape[1] :]
        return table.join(pd.DataFrame(values, table.index[:n_explained], names))

    def select_rows(self, n_rows: int) -> list[int]:
        """Return the data row numbers of the `n_rows` unlabelled rows whose labels help most."""
        X = self._rows.X[self._rows.y.isna().to_numpy()]
        if len(X) > n_rows:
            candidates = X.reset_index(drop=True)
            X = X.iloc[select_rows_to_label(self._adapted, candidates, n_rows, self._name)]
        return X.index.get_level_values(1).tolist()

    def assess(self, title: str) -> Assessment:
        assessment = assess(self._adapted, self._sample, self._name)
        return replace(assessment, domain=title, n_rows=self.n_rows)


def run_predict(args: Namespace) -> int:
    """Fit on labelled domains, predict new rows, and estimate the predictions' accuracy."""
    sources, path = _check_files(args)
    model = make_method(args.method or DEFAULT_METHODS[args.regress][0], args.regress)
    fitted, data = prepare_model(args, sources, model)
    model, layout, _ = fitted
    can_assess = isinstance(model, BaseStackingEstimator)
    if not can_assess and (flag := _find_stacking_option(args)):
        raise ValueError(f"A baseline does not support {flag}. Fit the model without --method.")
    classes = list_classes(fitted, data)
    if args.class_conditional and not (classes and args.coverage):
        raise ValueError("--class-conditional applies to sets of classes, which --coverage adds.")
    explained = layout.features if args.explain else []
    columns = OutputColumns(classes, args.coverage, args.class_conditional, explained, args.seed)
    ids, names = list(dict.fromkeys(args.id)), columns.header
    if conflicts := [name for name in ids if normalize_text(name) in map(normalize_text, names)]:
        raise ValueError(f"The output has its own column {conflicts[0]!r}. Rename that id column.")

    with ExitStack() as stack:
        if path:  # before the fit, so that an error in it is raised early
            target = stack.enter_context(open_target(path, fitted, args.seed, ids, args.use_labels))
            labels = _get_sample_labels(target, str(layout.label), classes, args.use_labels)
        if data is not None:
            fit_and_save(args, fitted, data)
        blocks = describe_model(model, str(layout.label))
        if path:
            with add_column_hint():
                domains = {
                    name: AdaptedDomain(model, target, name, labels.get(name), columns)
                    for name in target.samples
                }
                _write_predictions(args, [*ids, *names], target, domains)
                if args.to_label:
                    _write_rows_to_label(args.to_label, args.n_to_label or 10, target, domains)
            if not args.use_labels and str(layout.label) in target.file and can_assess:
                print_note(
                    f"{path}: ignored the column {layout.label}. --use-labels learns from it."
                )
            blocks += _describe_domains(domains, path, can_assess, args.report)
    print("\n\n".join(blocks))
    return 0


def _check_files(args: Namespace) -> tuple[list[Path], Path | None]:
    """Check the outputs, and return the labelled files and the new one."""
    outputs = [(args.output, FORMATS), (args.to_label, FORMATS), (args.report, (".html", ".htm"))]
    check_outputs(args, [(path, suffixes) for path, suffixes in outputs if path])
    if args.explain and not args.output:
        raise ValueError("--explain adds columns to the predictions. Name their file with -o.")
    if args.n_to_label and not args.to_label:
        raise ValueError("--n-to-label needs a file for the rows. Name it with --to-label.")
    if not any(path for path, _ in outputs):
        if not args.save_model:
            raise ValueError("Name a file to write with -o, --report, --to-label or --save-model.")
        if flag := _find_stacking_option(args):
            raise ValueError(
                f"{flag} applies to a new file, and is not saved in the model. Add NEW and -o."
            )
        return args.files, None
    if not args.model and len(args.files) < 2:
        raise ValueError("Give the labelled files and then the new one, or pass --model.")
    return args.files[:-1], args.files[-1]


def _find_stacking_option(args: Namespace) -> str | None:
    """Return the first given option that needs a target file and a stacking estimator."""
    names = ("use_labels", "coverage", "report", "to_label")
    return next((f"--{name.replace('_', '-')}" for name in names if vars(args)[name]), None)


def _get_sample_labels(
    target: TargetFile, label: str, classes: list[str] | None, use: bool
) -> dict[str, pd.Series]:
    """Return the labels of the samples that have any."""
    labels = {name: rows.y for name, rows in target.samples.items() if rows.y.notna().any()}
    if use and not labels:
        raise ValueError(f"{target.file.path} has no {label} in any row. Remove --use-labels.")
    return {name: match_labels(y, classes) for name, y in labels.items()} if classes else labels


def _write_predictions(
    args: Namespace, header: list[str], target: TargetFile, domains: dict[str, AdaptedDomain]
) -> None:
    """Score every row, and write it if there is a file to write."""
    path = args.output

    def predict_chunks() -> Iterator[pd.DataFrame]:
        n_to_explain = args.explain
        for rows in target.read_blocks():
            indices = rows.group_by_domain()
            parts = [
                domains[name].predict_next(rows.X.iloc[i], int(np.sum(i < n_to_explain)))
                for name, i in indices.items()
            ]
            n_to_explain -= len(rows.X)
            predictions = pd.concat(parts).iloc[np.concatenate([*indices.values()]).argsort()]
            yield pd.concat([rows.ids, predictions.set_axis(rows.ids.index)], axis=1)

    if path is None:
        deque(predict_chunks(), maxlen=0)
    else:
        write_table(path, header, predict_chunks())
        n_rows = sum(domain.n_rows for domain in domains.values())
        print_note(f"wrote {n_rows:,} row{'s' * (n_rows != 1)} to {path}")


def _write_rows_to_label(
    path: Path, n_rows: int, target: TargetFile, domains: dict[str, AdaptedDomain]
) -> None:
    """Copy each domain's selected rows from the target file, after their row numbers."""
    numbers = [number for domain in domains.values() for number in domain.select_rows(n_rows)]
    file = target.file
    rows = pd.concat(cells[cells.index.isin(numbers, level=1)] for cells in file.read_verbatim())
    rows.insert(0, "data row", rows.index.get_level_values(1))
    write_table(path, ["data row", *file.header], [rows], file.sep.replace("\t", ","))
    print_note(f"wrote {len(rows):,} rows to label to {path}")


def _describe_domains(
    domains: dict[str, AdaptedDomain], path: Path, can_assess: bool, report: Path | None
) -> list[str]:
    """Return summaries of the first domains, and write a report on every domain."""
    blocks = []
    for i, (name, domain) in enumerate(
        list(domains.items())[: None if report else LIMITS.printed_domains]
    ):
        assessment = domain.assess(name or path.name) if can_assess else None
        if i < LIMITS.printed_domains:
            blocks.append(describe_domain(name or str(path), domain.n_rows, domain.predicted))
            blocks += [str(assessment)] if assessment else []
        if assessment and report:
            page = report if len(domains) == 1 else add_name_to_path(report, name)
            assessment.save(page)
            print_note(f"wrote {page}")
    if len(domains) > LIMITS.printed_domains:
        more = f"{path} has {len(domains) - LIMITS.printed_domains} more domains."
        blocks.append(more + " --report writes a page on each." * (can_assess and not report))
    return blocks
