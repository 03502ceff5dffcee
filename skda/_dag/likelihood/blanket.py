"""The Markov blanket's encoded columns, and the role of each in the graph."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from skda._dag.graph import AugmentedDAG
from skda._data.columns import Columns
from skda._utils.typing import BoolArray, IntArray


class Child(NamedTuple):
    """A child of the label, by the positions of its columns and of its other parents'."""

    members: IntArray
    parents: IntArray
    changing: bool


@dataclass(frozen=True)
class Blanket:
    """A graph's Markov blanket. All positions but `columns` count within it."""

    columns: IntArray
    """The blanket's indices among the encoded columns."""
    names: np.ndarray
    """Each column's feature."""
    label_parents: IntArray
    children: list[Child]

    @classmethod
    def from_graph(cls, graph: AugmentedDAG, columns: Columns) -> Self:
        indices = columns.get_indices(graph.markov_blanket)

        def get_positions(features: Collection[str]) -> IntArray:
            return indices.searchsorted(columns.get_indices(features))

        children = [
            Child(get_positions(members), get_positions(parents), changing)
            for members, parents, changing in graph.mechanisms
        ]
        return cls(
            indices,
            columns.feature_names_by_column[indices],
            get_positions(graph.parents(graph.label)),
            children,
        )

    @property
    def changing(self) -> BoolArray:
        """Whether each column belongs to a changing child of the label."""
        mask = np.zeros(len(self.columns), dtype=bool)
        for child in self.children:
            mask[child.members] = child.changing
        return mask

    def merge_changing_children(self) -> list[Child]:
        """Return the children with all the changing ones as one supernode.

        This drops the graph's claim that their θ are independent, and keeps its other claims.
        """
        invariant = [child for child in self.children if not child.changing]
        if not (parents := [child.parents for child in self.children if child.changing]):
            return invariant
        members = np.flatnonzero(self.changing)
        return [*invariant, Child(members, np.setdiff1d(np.concatenate(parents), members), True)]
