"""How many rows the command holds in memory, and how many items it prints."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CommandLimits:
    header_search_lines: int = 100
    head_rows: int = 2048
    """The rows from which column types are first inferred, and the minimum size of a chunk."""
    chunk_cells: int = 2**21
    """A chunk of this size amortises the cost of a call, and takes some tens of megabytes."""
    sample_rows: int = 20_000
    """The size of each target domain's reservoir sample, on which the model adapts."""
    labelled_rows: int = 1000
    """The labelled rows that are added to the sample. They are too few to bias it."""
    explained_rows: int = 256
    """The rows whose Shapley values are computed at a time."""
    printed_domains: int = 5
    printed_shift_domains: int = 20
    printed_shift_columns: int = 8


LIMITS = CommandLimits()
