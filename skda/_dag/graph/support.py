"""The statistical support of a learned graph."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any, NamedTuple, Self

from skda._dag.graph.names import Edge


class Support(NamedTuple):
    """The stability of each edge and θ, and the shift of each member of a changing supernode."""

    edges: Mapping[Edge, float]
    thetas: Mapping[str, float]
    shifts: Mapping[str, float]

    @classmethod
    def from_fields(
        cls, edges: Iterable[tuple[str, str, float]] = (), thetas: Any = (), shifts: Any = ()
    ) -> Self:
        return cls({(a, b): stability for a, b, stability in edges}, dict(thetas), dict(shifts))

    def to_fields(self) -> dict[str, Any]:
        """Return the arguments of `from_fields`, in a fixed order and in types that JSON has."""
        return {
            "edges": sorted((*edge, stability) for edge, stability in self.edges.items()),
            "thetas": dict(sorted(self.thetas.items())),
            "shifts": dict(sorted(self.shifts.items())),
        }


def find_most_shifted(shifts: Mapping[str, float], count: int = 3) -> dict[str, float]:
    """Return the first `count` of a graph's `member_shifts`, without zeros."""
    return {name: shift for name, shift in islice(shifts.items(), count) if shift}
