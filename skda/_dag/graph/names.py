"""The names of a graph's nodes: checking them, and putting them in order."""

import re
from collections.abc import Collection, Iterable

type Edge = tuple[str, str]
type Names = tuple[str, ...]


def choose_label_name(names: Collection[str]) -> str:
    """Return the name of the label's node: "y", with underscores added while a feature has it."""
    name = "y"
    while name in names:
        name += "_"
    return name


def check_edges(edges: Iterable[Edge]) -> list[Edge]:
    """Return the edges as a list of pairs of names."""
    pairs = []
    for edge in edges:
        if isinstance(edge, str) or not isinstance(edge, Collection) or len(edge) != 2:
            raise ValueError(f"Each edge must be a pair (parent, child); got {edge!r}.")
        parent, child = check_names(edge, "Each edge")
        pairs.append((parent, child))
    return pairs


def check_names(names: Iterable[str], parameter_name: str) -> list[str]:
    if isinstance(names, str):
        raise TypeError(f"{parameter_name} must be a collection of names. Write [{names!r}].")
    names = list(names)
    for name in names:
        if not isinstance(name, str):
            raise TypeError(
                f"{parameter_name} must hold strings; got {name!r}. An array's columns are "
                "'x0', 'x1', …"
            )
    return [str(name) for name in names]  # NumPy's strings print with their type


def sort_names(names: Iterable[str]) -> Names:
    """Return the distinct names in natural order, which has x2 before x10."""
    return tuple(sorted(set(names), key=lambda name: (re.sub(r"\d+", _pad_number, name), name)))


def _pad_number(number: re.Match[str]) -> str:
    return number[0].zfill(12)
