"""`skda harmonise`: write files again, with the differences between their domains removed."""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from skda._cli.describe import describe_shifts
from skda._cli.fitting import check_outputs, fit_and_save, prepare_model
from skda._cli.limits import LIMITS
from skda._cli.messages import add_column_hint, format_list, print_note
from skda._cli.model_file import Fitted
from skda._cli.sources import Data, name_file_domains
from skda._cli.target_file import Rows, TargetFile, open_target
from skda._cli.writing import FORMATS, convert_to_strings, write_table
from skda._data.encoding.amounts import parse_amounts
from skda.preprocessing import Harmonizer


def run_harmonise(args: Namespace) -> int:
    """Write the table with the differences between domains removed."""
    sources, outputs = _plan_outputs(args)
    if not outputs and not args.save_model:
        raise ValueError("Name a file to write with -o or --save-model.")
    check_outputs(args, [(output, FORMATS) for _, output in outputs])
    fitted, data = prepare_model(args, sources, Harmonizer(correction=args.correction or "auto"))
    if data is not None:
        fitted, data = _drop_id_columns(fitted, data)
        fit_and_save(args, fitted, data)
        if fitted.model.source_shifts_.empty:
            raise ValueError("No column holds measurements, so there is nothing to harmonise.")
    source_names = {Path(path).resolve(): name for path, name in name_file_domains(sources).items()}
    shifts: dict[str, pd.DataFrame] = {}
    for path, output in outputs:
        with open_target(path, fitted, args.seed) as target, add_column_hint():
            source = None if fitted.layout.domain else source_names.get(path.resolve())
            copies = {
                name: fitted.model.adapt(sample.X, name or source)
                for name, sample in target.samples.items()
            }
            decimal = "," if _has_decimal_commas(target) else fitted.dialect.decimal
            chunks = _correct_chunks(
                target, copies, None if output.suffix.lower() == ".parquet" else decimal
            )
            file = target.file
            write_table(output, file.header, chunks, file.sep.replace("\t", ","), file.schema)
        print_note(f"wrote {output}")
        shifts |= {name or source or str(path): copy.shifts_ for name, copy in copies.items()}
    print(describe_shifts(fitted.model, shifts))
    return 0


def _plan_outputs(args: Namespace) -> tuple[list[Path], list[tuple[Path, Path]]]:
    """Return the sources, and each file to correct with its output."""
    *others, last = args.files
    if args.output is None:
        return args.files, []
    if args.output.suffix and not args.output.is_dir():
        return others or ([] if args.model else [last]), [(last, args.output)]
    args.output.mkdir(exist_ok=True)
    names = [p.name if p.suffix.lower() in FORMATS else f"{p.stem}.csv" for p in args.files]
    outputs = [(path, args.output / name) for path, name in zip(args.files, names, strict=True)]
    return [] if args.model else args.files, outputs


def _drop_id_columns(fitted: Fitted, data: Data, min_repeats: int = 15) -> tuple[Fitted, Data]:
    """Exclude integer columns that never repeat, where measurements would `min_repeats` times."""
    numbers, domains = data.X.select_dtypes("number"), data.groups.to_numpy()
    integers = numbers.loc[:, (numbers % 1 == 0).all()].groupby(domains)
    sizes, span = integers.count(), integers.max() - integers.min() + 1
    repeats = (sizes * (sizes - 1) / 2 / span).sum()  # the birthday problem
    ids = repeats.index[(integers.nunique() == sizes).all() & (repeats >= min_repeats)]
    if len(ids):
        print_note(f"copied unchanged, since they look like ids: {format_list(ids)}")
    X = data.X.drop(columns=ids)
    return fitted._replace(layout=replace(fitted.layout, features=list(X))), data._replace(X=X)


def _has_decimal_commas(target: TargetFile) -> bool:
    """Return whether the encoder parses commas as decimal separators in any column."""
    text = pd.concat(sample.X.select_dtypes(object) for sample in target.samples.values())
    samples = (text[name].dropna().astype(str).head(LIMITS.head_rows).tolist() for name in text)
    parsed = (parse_amounts(strings) for strings in samples if strings)
    return any(
        amounts.style == "," and 2 * amounts.n_matches > len(amounts.values) for amounts in parsed
    )


def _correct_chunks(
    target: TargetFile, copies: dict[str, Harmonizer], decimal: str | None
) -> Iterator[pd.DataFrame]:
    """Yield the file's chunks, with the corrected columns replaced and all others as they were.

    `decimal` is the decimal separator of a text file, or None for Parquet.
    """
    parsed = iter(target)
    rows, no_rows = next(parsed, None), next(iter(target.samples.values())).X.iloc[:0]
    corrected_names = next(iter(copies.values())).shifts_.index
    for cells in target.file.read_verbatim():
        # A chunk that holds only missing-value markers has no parsed rows.
        original, corrected = no_rows, no_rows[corrected_names].astype(float)
        if rows is not None and rows.X.index[0] in cells.index:
            original, corrected = rows.X, _transform_rows(rows, copies)
            rows = next(parsed, None)
        original, corrected = original.reindex(cells.index), corrected.reindex(cells.index)
        if decimal is None and target.file.schema is None:  # text to Parquet: type the numbers
            for name, column in original.select_dtypes("number").items():
                cells[target.file.get_position(name)] = column
        for name, column in corrected.items():
            i = target.file.get_position(name)
            if decimal is not None:
                column = _format_column(column, original[name], cells[i], decimal)
            cells[i] = column
        yield cells


def _transform_rows(rows: Rows, copies: dict[str, Harmonizer]) -> pd.DataFrame:
    """Return the columns that are corrected."""
    return pd.concat(
        copies[name].transform(rows.X.iloc[indices])[copies[name].shifts_.index]
        for name, indices in rows.group_by_domain().items()
    )


def _format_column(new: pd.Series, old: pd.Series, cells: pd.Series, decimal: str) -> pd.Series:
    """Return a column for a text file. Missing and unchanged values keep their original text."""
    is_unchanged = cells.notna() & (new.isna() | (new == pd.to_numeric(old, errors="coerce")))
    if decimal == "." and not is_unchanged.any():
        return new
    strings = np.array([str(number).replace(".", decimal) for number in new.tolist()], dtype=object)
    strings[new.isna()] = None
    strings[is_unchanged] = convert_to_strings(cells[is_unchanged])
    return pd.Series(strings, new.index, object)
