"""The command's options."""

import re
import sys
from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path
from typing import NoReturn

from skda import __version__
from skda._cli.compare import run_compare
from skda._cli.graph import run_graph
from skda._cli.harmonise import run_harmonise
from skda._cli.methods import DEFAULT_METHODS, list_methods
from skda._cli.predict import run_predict
from skda._cli.text_file import Dialect
from skda._cli.validate import run_validate
from skda.model_selection import DEFAULT_SCORING


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message}. See {self.prog} --help.")


def make_parser() -> ArgumentParser:
    parser = _Parser(prog="skda", description="Multi-source domain adaptation for tables.")
    parser.add_argument("--version", action="version", version=f"skda {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for add_options, command in [
        (_add_compare, run_compare),
        (_add_predict, run_predict),
        (_add_validate, run_validate),
        (_add_graph, run_graph),
        (_add_harmonise, run_harmonise),
    ]:
        name, summary = command.__name__.removeprefix("run_"), command.__doc__
        subparser = commands.add_parser(name, help=summary, description=summary)
        subparser.set_defaults(command=command, id=[])
        add_options(subparser)
        subparser.add_argument("--seed", type=int, default=0, help="the random seed (default: 0)")
        _add_input(subparser)
    return parser


def _add_compare(parser: ArgumentParser) -> None:
    add = parser.add_argument
    _add_files(parser, "labelled CSV, Excel or Parquet files; with none, a demo runs", nargs="*")
    add(
        "-o",
        "--output",
        type=Path,
        action="append",
        default=[],
        metavar="OUT",
        help="also write a .html, .md, .tex, .csv or .json file; can be repeated",
    )
    add("--predictions", type=Path, metavar="OUT", help="write each held-out row's predictions")
    add("--report", type=Path, metavar="PAGE", help="write a .html validation report per method")
    add(
        "--methods",
        nargs="+",
        metavar="METHOD",
        help=f"any of {', '.join(list_methods(regress=False))}, with parameters as in "
        "'PoolSVM(C=10)'. The others are tested against the first (default: "
        f"{' '.join(DEFAULT_METHODS[False])}, or with --regress {' '.join(DEFAULT_METHODS[True])})",
    )
    add(
        "--metrics",
        nargs="+",
        metavar="NAME",
        help="scikit-learn's scorers, such as balanced_accuracy or neg_log_loss "
        f"(default: {DEFAULT_SCORING[False]}, or with --regress {DEFAULT_SCORING[True]})",
    )
    add("--positive", metavar="CLASS", help="the class that metrics such as recall are about")
    add("--targets", nargs="+", metavar="DOMAIN", help="the domains to hold out (default: all)")
    add(
        "--forward",
        nargs="*",
        metavar="DOMAIN",
        help="fit on earlier domains only. List them in time order, unless they are numbered",
    )
    add(
        "--repeats",
        type=_parse_count,
        default=1,
        metavar="N",
        help="splits per target (default: 1)",
    )
    add("--sources", type=_parse_count, metavar="N", help="sources drawn per split (default: all)")
    add("--rows", type=_parse_count, metavar="N", help="rows drawn per domain (default: all)")
    add("--jobs", type=int, default=-1, metavar="N", help="runs at a time (default: one per core)")
    add("--cache", type=Path, metavar="DIR", help="keep finished runs here, and resume from them")


def _add_predict(parser: ArgumentParser) -> None:
    add = parser.add_argument
    _add_files(parser, "labelled CSV, Excel or Parquet files, then NEW: the rows to predict")
    add("-o", "--output", type=Path, metavar="OUT", help="a .csv, .tsv or .parquet file")
    add("--method", help="as in compare (default: the first of its default methods)")
    add(
        "--use-labels", action="store_true", help="learn from the labels that some rows of NEW have"
    )
    add(
        "--coverage",
        type=_parse_fraction,
        nargs="?",
        const=0.9,
        metavar="FRACTION",
        help="add each row's set of classes, or an interval's two ends, which should contain the "
        "label in this fraction of the rows (default: 0.9)",
    )
    add(
        "--class-conditional",
        action="store_true",
        help="make --coverage hold within each class, however rare, at the cost of larger sets",
    )
    add(
        "--to-label",
        type=Path,
        metavar="ROWS",
        help="write the rows of NEW whose labels would help most to a .csv, .tsv or .parquet file",
    )
    add(
        "--n-to-label",
        type=_parse_count,
        metavar="N",
        help="the number of such rows per domain (default: 10)",
    )
    add(
        "--explain",
        type=_parse_count,
        nargs="?",
        const=sys.maxsize,
        default=0,
        metavar="N",
        help="add each feature's Shapley value, for the first N rows (default: all). This takes "
        "about 0.1 s a row",
    )
    add("--report", type=Path, metavar="PAGE", help="write the assessment to a .html file")
    _add_model(parser, "columns of NEW to copy to OUT; they are not features")


def _add_validate(parser: ArgumentParser) -> None:
    add = parser.add_argument
    _add_files(parser, "labelled files to fit on, then NEW: the labelled file to score")
    add("-o", "--output", type=Path, metavar="PAGE", help="also write a .html report with plots")
    add("--method", help="as in predict")
    add(
        "--by",
        nargs="+",
        action="extend",
        default=[],
        metavar="COL",
        help="columns of NEW that define subgroups; numbers are cut at their quartiles",
    )
    add("--positive", metavar="CLASS", help="the event (default: the second of 2 sorted classes)")
    add(
        "--threshold",
        type=_parse_fraction,
        metavar="FRACTION",
        help="the probability from which a row is classified as an event (default: 0.5)",
    )
    _add_model(parser, "columns that are not features, like those of --drop")


def _add_harmonise(parser: ArgumentParser) -> None:
    add = parser.add_argument
    _add_files(parser, "the sources, then NEW: the file to correct. A single file is both")
    add(
        "-o",
        "--output",
        type=Path,
        metavar="OUT",
        help="a .csv, .tsv or .parquet file. Or a directory: all files are then sources, and each "
        "is corrected",
    )
    add(
        "--correction",
        choices=["auto", "columns", "classes"],
        help="shift and scale each column, or also move each class (default: auto)",
    )
    _add_model(parser, "columns to copy unchanged, like those of --drop")


def _add_files(parser: ArgumentParser, help_text: str, nargs: str = "+") -> None:
    parser.add_argument("files", nargs=nargs, type=Path, metavar="FILE", help=help_text)


def _add_model(parser: ArgumentParser, id_help: str) -> None:
    add = parser.add_argument
    add(
        "--save-model",
        type=Path,
        metavar="MODEL",
        help="write the fitted model to this file. To fit and save only, leave out NEW and -o",
    )
    add(
        "--model",
        type=Path,
        metavar="MODEL",
        help="use a saved model, and give NEW alone. Loading it runs no code",
    )
    add("--id", nargs="+", action="extend", default=[], metavar="COL", help=id_help)


def _add_graph(parser: ArgumentParser) -> None:
    add = parser.add_argument
    _add_files(parser, "labelled CSV, Excel or Parquet files")
    add("-o", "--output", type=Path, metavar="OUT", help="also write a .json, .png or .svg file")
    add("--alpha", type=float, default=0.05, help="the level of the tests (default: 0.05)")


def _add_input(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("columns").add_argument
    add("--label", metavar="COL", help="the column of outcomes")
    add("--regress", action="store_true", help="the outcome is a number, and not a class")
    add("--domain", metavar="COL", help="the column of domains (default: each file is a domain)")
    for flag, help_text in [
        ("--drop", "columns to exclude, such as ids"),
        ("--text", "columns of categories that look like numbers or dates"),
    ]:
        add(flag, nargs="+", action="extend", default=[], metavar="COL", help=help_text)

    add = parser.add_argument_group("file format").add_argument
    add(
        "--sep", type=_parse_character, metavar="CHAR", help="default: detected among , ; | and tab"
    )
    add("--decimal", type=_parse_character, metavar="CHAR", help="default: a point")
    add("--thousands", type=_parse_character, metavar="CHAR", help="default: none")
    add("--encoding", metavar="NAME", help="default: utf-8")
    add("--skip-rows", type=_parse_line_count, metavar="N", help="lines to skip")
    add("--names", type=_parse_names, metavar="A,B,...", help="the columns of files with no header")
    add(
        "--na",
        nargs="+",
        action="extend",
        metavar="TEXT",
        help=f"markers of a missing value, besides an empty cell (default: {' '.join(Dialect.na)})",
    )
    add("--date-format", metavar="FORMAT", help="such as %%d/%%m/%%Y, for ambiguous dates")
    add("--sheet", metavar="NAME", help="of a workbook (default: the first)")


def _parse_count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"{text!r} is not a positive integer")
    return int(text)


def _parse_fraction(text: str) -> float:
    if not re.fullmatch(r"0?\.\d*[1-9]\d*", text):
        raise ArgumentTypeError(f"{text!r} is not a fraction between 0 and 1, such as 0.9")
    return float(text)


def _parse_line_count(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a number of lines")
    return int(text)


def _parse_character(text: str) -> str:
    character = "\t" if text in {"tab", r"\t"} else text
    if len(character) != 1 or not character.isascii():
        raise ArgumentTypeError(f"{text!r} is neither one ASCII character nor 'tab'")
    return character


def _parse_names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")] if text else []
