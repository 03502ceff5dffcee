"""Fitting or loading the model of a command."""

import copy
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from skda._cli.describe import describe_data
from skda._cli.messages import print_note
from skda._cli.model_file import Fitted, refuse_to_replace_data
from skda._cli.options import check_paths, get_dialect, read_sources
from skda._cli.sources import Data
from skda._utils.seeds import set_random_states
from skda.preprocessing import Harmonizer


def check_outputs(args: Namespace, outputs: list[tuple[Path, tuple[str, ...]]]) -> None:
    """Check the options about saved models, and each output against its allowed suffixes."""
    fit_options = ("method", "correction", "save_model", "drop", "text")
    if args.model and (given := [name for name in fit_options if vars(args).get(name)]):
        raise ValueError(f"--model is fitted already. Remove --{given[0].replace('_', '-')}.")
    if args.save_model:
        outputs = [*outputs, (args.save_model, ())]
    check_paths(outputs, [*args.files, *filter(None, [args.model])])
    if args.save_model:
        refuse_to_replace_data(args.save_model)


def prepare_model(args: Namespace, sources: list[Path], model: Any) -> tuple[Fitted, Data | None]:
    """Return `model` and the data to fit it on. With --model, return the saved one and no data."""
    is_harmonizer = isinstance(model, Harmonizer)
    if not args.model:
        data, layout = read_sources(args, sources, needs_label=not is_harmonizer)
        print(f"{describe_data(data)}\n", flush=True)
        return Fitted(set_random_states(model, args.seed), layout, get_dialect(args)), data
    if sources:
        raise ValueError("--model needs no labelled files. Give only the new file.")
    model, layout, dialect = Fitted.load(args.model)
    if isinstance(model, Harmonizer) != is_harmonizer:
        raise ValueError(f"{args.model} is for skda {'predict' if is_harmonizer else 'harmonise'}.")
    if args.regress and not layout.amount:
        raise ValueError(f"{args.model} was fitted without --regress. Remove it, or fit again.")
    layout = replace(layout, label=args.label or layout.label, domain=args.domain or layout.domain)
    return Fitted(model, layout, get_dialect(args, dialect)), None


def list_classes(fitted: Fitted, data: Data | None) -> list[str] | None:
    """Return the classes that the model has or will have. None in regression."""
    if fitted.layout.amount:
        return None
    return list(fitted.model.classes_) if data is None else sorted(data.y.unique())


def fit_and_save(args: Namespace, fitted: Fitted, data: Data) -> None:
    fitted.model.fit(*data)
    if args.save_model:
        fitted.save(args.save_model)
        print_note(f"wrote {args.save_model}")


def adapt_to_file(model: Any, sample: pd.DataFrame, name: str | None, y: Any = None) -> Any:
    """Return a copy for one domain of a file, which treats `sample` as `predict` treats a batch."""
    model = copy.copy(model)
    model._adapts_to_complete_batches = True
    return model.adapt(sample, name, y=y)
