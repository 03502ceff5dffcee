"""`skda validate`: score a model on a labelled file whose labels it does not see."""

from argparse import Namespace
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from skda._cli.fitting import (
    adapt_to_file,
    check_outputs,
    fit_and_save,
    list_classes,
    prepare_model,
)
from skda._cli.labels import match_labels, read_amounts
from skda._cli.messages import add_column_hint, print_note
from skda._cli.methods import DEFAULT_METHODS, make_method
from skda._cli.metrics import check_positive
from skda._cli.reading import convert_to_text
from skda._cli.target_file import Rows, TargetFile, open_target
from skda._cli.text_file import Dialect, list_missing_markers
from skda._cli.writing import convert_to_strings
from skda._evaluation import validate_predictions


def run_validate(args: Namespace) -> int:
    """Report discrimination and calibration on a labelled file, by domain and by subgroup."""
    *sources, path = args.files
    check_outputs(args, [(args.output, (".html", ".htm"))] if args.output else [])
    if not sources and not args.model:
        raise ValueError("Give the training files and then the test file, or pass --model.")
    if path.resolve() in {source.resolve() for source in sources}:
        raise ValueError(f"{path} is also a training file. skda compare holds out its domains.")
    method = args.method or DEFAULT_METHODS[args.regress][0]
    fitted, data = prepare_model(args, sources, make_method(method, args.regress))
    classes, by = list_classes(fitted, data), list(dict.fromkeys(args.by))
    check_positive(args.positive, classes or [])
    if args.threshold and len(classes or []) != 2:
        raise ValueError("--threshold applies to a label of 2 classes only. Remove it.")

    with open_target(path, fitted, args.seed, by, use_labels=True) as target:
        y = pd.concat(rows.y for rows in target)
        is_labelled = y.notna().to_numpy()
        if not is_labelled.any():
            raise ValueError(f"{path} has no {fitted.layout.label} in any row. Use skda predict.")
        if count := len(y) - is_labelled.sum():
            print_note(f"{path}: rows with no {fitted.layout.label} are not scored: {count}")
        y = match_labels(y, classes) if classes else y
        if data is not None:
            fit_and_save(args, fitted, data)
        with add_column_hint():
            outputs = _predict_rows(fitted.model, target, classes)[is_labelled]
        domains = pd.concat(rows.domain for rows in target)[is_labelled]
        subgroups = pd.concat(rows.ids for rows in target)[is_labelled]

    arguments: dict[str, Any] = {"predictions": outputs}
    if classes:
        order = np.argsort([name == args.positive for name in classes], kind="stable")
        arguments = {"proba": outputs[:, order], "classes": np.array(classes)[order]}
    validation = validate_predictions(
        y[is_labelled].to_numpy(),
        **arguments,
        groups=domains.to_numpy() if domains.iloc[0] else None,
        by=subgroups.apply(_parse_subgroups, dialect=fitted.dialect) if by else None,
        threshold=args.threshold,
        name=args.model.name if args.model else method,
    )
    print(validation)
    if args.output:
        validation.save(args.output)
        print_note(f"wrote {args.output}")
    return 0


def _predict_rows(model: Any, target: TargetFile, classes: list[str] | None) -> np.ndarray:
    """Return every row's probabilities or prediction, after adapting without the labels."""
    copies = {
        name: adapt_to_file(model, rows.X, name or None) for name, rows in target.samples.items()
    }
    method = "predict_proba" if classes else "predict"

    def predict_block(rows: Rows) -> np.ndarray:
        indices = rows.group_by_domain()
        parts = [getattr(copies[name], method)(rows.X.iloc[indices[name]]) for name in indices]
        return np.concatenate(parts)[np.concatenate([*indices.values()]).argsort()]

    return np.concatenate([predict_block(rows) for rows in target.read_blocks()])


def _parse_subgroups(cells: pd.Series, dialect: Dialect) -> pd.Series:
    """Return a column as numbers if it holds amounts, which are then binned, or else as text."""
    text = convert_to_text(convert_to_strings(cells), list_missing_markers(dialect))
    with suppress(ValueError):
        return read_amounts(text)[0]
    return text
