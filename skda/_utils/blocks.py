"""Splitting rows into blocks of bounded size."""

from collections.abc import Callable, Iterable, Iterator

BLOCK_CELLS = 2**17
"""This many numbers fit in a processor's cache, where several passes over them cost little."""


def split_row_blocks(n_rows: int, n_columns: int) -> list[slice]:
    """Split the rows of an array of that shape into blocks of about `BLOCK_CELLS` numbers."""
    # A product of fewer than 128 rows spends its time on reading the other matrix.
    size = max(BLOCK_CELLS // max(n_columns, 1), 128)
    return [slice(start, start + size) for start in range(0, n_rows, size)]


def group_by_total_size[T](
    items: Iterable[T], size: Callable[[T], int], total: int
) -> Iterator[list[T]]:
    """Yield the items in order, in lists that end as soon as their sizes add up to `total`."""
    group, remaining = [], total
    for item in items:
        group.append(item)
        if (remaining := remaining - size(item)) <= 0:
            yield group
            group, remaining = [], total
    if group:
        yield group
