"""Whether a domain is similar enough to the sources for their held-out errors to apply to it."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from skda._evaluation.assessment.diagnostics import BatchDiagnostics
from skda._evaluation.assessment.intervals import estimate_variance_ratio
from skda._evaluation.assessment.options import OPTIONS
from skda._utils.typing import FloatArray


class Verdict(NamedTuple):
    """`extra_spreads` widens the intervals, and is zero for a domain like the sources."""

    text: str
    extra_spreads: float


def compute_verdict(reasons: Sequence[str], excess_distance: float, is_tested: bool) -> Verdict:
    """Return the verdict, given `compute_excess_distance` and any other `reasons` for doubt."""
    if not is_tested:
        return Verdict(
            "Untested: no source was held out to check these estimates, which takes a table, two "
            "or more sources, and adaptation other than 'full'. The intervals are wide, and may "
            "still miss." + "".join(f" Also, {reason}." for reason in reasons),
            OPTIONS.max_extra_spreads,
        )
    if excess_distance > 0:
        reasons = [
            "its columns differ from the sources' more than those do from each other",
            *reasons,
        ]
    if not reasons:
        return Verdict(
            "Within what the sources showed: this domain's columns differ from theirs about as "
            "much as theirs do from each other, or less.",
            0.0,
        )
    return Verdict(
        f"Beyond what the sources showed: {', and '.join(reasons)}. The intervals were widened, "
        "and may still miss. Check the columns. Labelled rows make the estimates more reliable.",
        min(OPTIONS.min_extra_spreads * (1 + max(excess_distance, 0)), OPTIONS.max_extra_spreads),
    )


def compute_excess_distance(distance: float, source_distances: FloatArray) -> float:
    """Return the log ratio of a domain's feature `distance` to the limit that the sources imply."""
    logs = np.log(source_distances + OPTIONS.distance_offset)
    variance = OPTIONS.distance_spread**2 * estimate_variance_ratio(
        logs - logs.mean(), OPTIONS.distance_spread
    )
    quantile = stdtrit(len(logs) - 1 + OPTIONS.prior_sources, OPTIONS.distance_level)
    limit = logs.mean() + quantile * np.sqrt(variance * (1 + 1 / len(logs)))
    return float(np.log(distance + OPTIONS.distance_offset) - max(limit, logs.max()))


def list_column_problems(columns: pd.DataFrame, row_count: int) -> list[str]:
    """Describe the columns that were corrected, or have far more unknown values than usual."""
    is_corrected = columns["action"] != ""
    increase = columns["missing"] - columns["sources_missing"]
    limit = OPTIONS.max_missing_increase + 1 / np.sqrt(row_count)  # two standard errors at most
    problems = {
        "{} needed a correction": columns.index[is_corrected],
        "many more values of {} are missing or unseen": columns.index[
            ~is_corrected & (increase > limit)
        ],
    }
    return [text.format(_format_names(names)) for text, names in problems.items() if len(names)]


def list_batch_problems(diagnostics: BatchDiagnostics) -> list[str]:
    """Describe contamination, and a poor fit of the classes."""
    problems = []
    if (fraction := diagnostics.outlier_fraction) > OPTIONS.max_outlier_fraction:
        problems.append(
            f"{fraction:.0%} of its rows are outliers (unlike every class, or copies of one row), "
            "which the estimates cannot vouch for"
        )
    if diagnostics.excess_scatter > OPTIONS.max_excess_scatter:
        problems.append(
            "its classes scatter more than a source's, as when several sites are in one batch "
            "(pass each site separately)"
        )
    return problems


def _format_names(columns: Collection[str]) -> str:
    if len(columns) > 2:
        return f"{len(columns)} columns"
    return " and ".join(repr(str(name)) for name in columns)
