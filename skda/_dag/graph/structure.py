"""The augmented DAG: which variables depend on which, and whose mechanisms change."""

from __future__ import annotations

import copy
import json
from collections.abc import Collection, Iterable
from graphlib import CycleError, TopologicalSorter
from operator import itemgetter
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from skda._dag.graph.names import Edge, Names, check_edges, check_names, sort_names
from skda._dag.graph.support import Support, find_most_shifted
from skda._display.files import write_atomically

if TYPE_CHECKING:
    import networkx

JSON_VERSIONS = (1, 2)
"""Version 2 adds `support`. A graph without support is written as version 1."""


class Mechanism(NamedTuple):
    """The distribution of one child of the label, given the label and its other parents."""

    members: Names
    """One feature, or all those of a supernode."""
    parents: Names
    """The parents other than the label."""
    changing: bool
    """Whether the distribution has a θ, and so differs between domains."""


class AugmentedDAG:
    """A directed acyclic graph over the label and features, marking the mechanisms that change.

    A graph is immutable. Two are equal if they describe the same model, in whatever order. A
    learned one also has the stability of its edges and θ, which equality ignores.

    Parameters
    ----------
    edges : iterable of (str, str)
        Pairs (parent, child) of column names, which are `x0`, `x1`, … for arrays.
    label : str, default="y"
        The name of the label's node.
    changing : iterable of str, default=()
        The nodes whose distribution given their parents differs between domains.
    supernodes : iterable of collections of str, default=()
        Groups of features, each modelled jointly with one θ. An edge into or out of one member
        counts for all, a group changes if any member does, and edges within a group are dropped.
        The label is always a node of its own.

    Examples
    --------
    >>> graph = AugmentedDAG(
    ...     [("age", "y"), ("y", "fever"), ("drug", "fever"), ("fever", "sweat")],
    ...     changing=["y", "fever"],
    ... )
    >>> graph.markov_blanket
    ('age', 'drug', 'fever')
    >>> graph.mechanisms
    (Mechanism(members=('fever',), parents=('drug',), changing=True),)
    >>> print(graph)
    age
    drug
    y <- age, θ
    fever <- drug, y, θ
    sweat <- fever
    """

    _support = Support({}, {}, {})

    def __init__(
        self,
        edges: Iterable[Edge],
        *,
        label: str = "y",
        changing: Iterable[str] = (),
        supernodes: Iterable[Collection[str]] = (),
    ) -> None:
        pairs = check_edges(edges)
        changing = check_names(changing, "changing")
        groups = [sort_names(check_names(group, "Each supernode")) for group in supernodes]
        (self._label,) = check_names([label], "label")

        # A node or a supernode is identified by its head, which is its first member.
        self._head = {name: name for names in ([label], changing, *pairs) for name in names}
        self._head |= _map_members_to_heads(groups, label)
        self._members: dict[str, Names] = {head: (head,) for head in self._head.values()}
        self._members |= {group[0]: group for group in groups if group}
        self._changing = frozenset(self._head[name] for name in changing)

        parents: dict[str, set[str]] = {head: set() for head in sort_names(self._members)}
        for parent, child in pairs:
            if parent == child or self._head[parent] != self._head[child]:
                parents[self._head[child]].add(self._head[parent])
        ordered = {head: sort_names(names) for head, names in parents.items()}
        try:
            self._parents = {h: ordered[h] for h in TopologicalSorter(ordered).static_order()}
        except CycleError as error:
            cycle = " -> ".join(map(self._format_node, error.args[1]))
            raise ValueError(
                f"The graph has the cycle {cycle}. Remove or reverse one of these edges."
            ) from None

    @property
    def label(self) -> str:
        """The name of the label's node."""
        return self._label

    @property
    def nodes(self) -> Names:
        """The label and the features, with parents before their children."""
        return tuple(name for head in self._parents for name in self._members[head])

    @property
    def edges(self) -> tuple[Edge, ...]:
        """Every (parent, child) pair, with those of a supernode given for each member."""
        return tuple(
            (parent, child)
            for head, heads in self._parents.items()
            for parent in self._expand_heads(heads)
            for child in self._members[head]
        )

    @property
    def changing(self) -> Names:
        """The nodes that have a θ, the label among them if its mechanism changes."""
        return self._expand_heads(self._changing)

    @property
    def supernodes(self) -> tuple[Names, ...]:
        """The groups of two or more features that are modelled jointly."""
        groups = (self._members[head] for head in self._parents)
        return tuple(group for group in groups if len(group) > 1)

    @property
    def markov_blanket(self) -> Names:
        """The label's parents, its children and their other parents."""
        family = [self.label, *self._get_child_heads(self.label)]
        heads = set(family).union(*(self._parents[head] for head in family))
        return self._expand_heads(heads - {self.label})

    @property
    def mechanisms(self) -> tuple[Mechanism, ...]:
        """The members, other parents and change of each child of the label, parents first."""
        return tuple(
            Mechanism(
                self._members[head],
                self._expand_heads(set(self._parents[head]) - {self.label}),
                head in self._changing,
            )
            for head in self._get_child_heads(self.label)
        )

    def parents(self, name: str) -> Names:
        """Return the parents of a node."""
        return self._expand_heads(self._parents[self._get_head(name)])

    def children(self, name: str) -> Names:
        """Return the children of a node."""
        return self._expand_heads(self._get_child_heads(self._get_head(name)))

    def edge_stability(self, parent: str, child: str) -> float | None:
        """Return the fraction of half-samples of the sources that have an edge, if measured."""
        return self._support.edges.get((self._get_head(parent), self._get_head(child)))

    def theta_stability(self, name: str) -> float | None:
        """Return the fraction of half-samples of the sources that have a node's θ, if measured."""
        return self._support.thetas.get(self._get_head(name))

    def member_shifts(self, name: str) -> dict[str, float]:
        """Return how far each member of a learned, changing supernode shifts, the farthest first.

        A shift is the root mean square distance of a source's class mean from that of all sources,
        in standard deviations. `name` is any member. For other nodes the result is empty.
        """
        shifts = self._support.shifts
        members = (member for member in self._members[self._get_head(name)] if member in shifts)
        return {member: shifts[member] for member in sorted(members, key=lambda m: -shifts[m])}

    def to_networkx(self) -> networkx.DiGraph:
        """Return a `networkx.DiGraph` of `nodes` and `edges`.

        Each node has the attributes `changing`, `in_blanket` and `supernode`, which is an index
        into `supernodes`, or -1. The graph's attribute `label` names the label's node.
        """
        import networkx

        changing, blanket = set(self.changing), set(self.markov_blanket)
        index = {name: i for i, group in enumerate(self.supernodes) for name in group}
        graph = networkx.DiGraph(label=self.label)
        for name in self.nodes:
            graph.add_node(
                name,
                changing=name in changing,
                in_blanket=name in blanket,
                supernode=index.get(name, -1),
            )
        graph.add_edges_from(self.edges)
        return graph

    def to_json(self) -> str:
        """Return the graph as JSON text: a version, the constructor's arguments, any stability."""
        fields = {"version": 1, **self._get_arguments()}
        if any(self._support):
            fields |= {"version": 2, "support": self._support.to_fields()}
        return json.dumps(fields, ensure_ascii=False)

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Read the text that `to_json` wrote."""
        fields = json.loads(text)
        if not isinstance(fields, dict) or not {"version", "edges"} <= fields.keys():
            raise ValueError(
                "This JSON is not a graph: it needs 'version' and 'edges', as to_json writes them."
            )
        if (version := fields.pop("version")) not in JSON_VERSIONS:
            raise ValueError(
                f"This graph has format version {version!r}, and this skda reads versions up to "
                f"{JSON_VERSIONS[-1]}. Upgrade skda."
            )
        support = Support.from_fields(**fields.pop("support", {}))
        return cls(**fields)._with_support(support)

    def save(self, path: str | PathLike[str]) -> None:
        """Write `to_json` to a file, atomically."""
        write_atomically(path, self.to_json() + "\n")

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read a file that `save` wrote."""
        return cls.from_json(Path(path).read_text(encoding="utf-8"))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, AugmentedDAG):
            return NotImplemented
        return self._get_arguments() == other._get_arguments()

    def __hash__(self) -> int:
        return hash(tuple(self._get_arguments().values()))

    def __repr__(self) -> str:
        arguments = self._get_arguments()
        edges = list(arguments.pop("edges"))
        keywords = "".join(f", {key}={value!r}" for key, value in arguments.items() if value)
        return f"{type(self).__name__}({edges}{keywords})"

    def __str__(self) -> str:
        lines = []
        for head, parents in self._parents.items():
            terms = [(self._format_node(p), self.edge_stability(p, head)) for p in parents]
            terms += [("θ", self.theta_stability(head))] * (head in self._changing)
            inputs = [name if value is None else f"{name} ({value:.0%})" for name, value in terms]
            lines.append(self._format_node(head) + (" <- " + ", ".join(inputs) if inputs else ""))
            if shifted := find_most_shifted(self.member_shifts(head)):
                listing = ", ".join(f"{name} ({shift:.2f} sd)" for name, shift in shifted.items())
                lines.append(f"    shifts most: {listing}")
        return "\n".join(lines)

    def _with_changing(self, names: Iterable[str]) -> Self:
        """Return a copy in which the mechanisms of `names` change too."""
        graph = copy.copy(self)
        graph._changing = self._changing | {self._head[name] for name in names}
        return graph

    def _with_support(self, support: Support) -> Self:
        """Return a copy with `support`. A supernode gets its members' highest stability."""
        graph = copy.copy(self)
        edges = sorted(support.edges.items(), key=itemgetter(1))
        thetas = sorted(support.thetas.items(), key=itemgetter(1))
        graph._support = Support(
            {(self._get_head(a), self._get_head(b)): stability for (a, b), stability in edges},
            {self._get_head(name): stability for name, stability in thetas},
            support.shifts,
        )
        return graph

    def _get_arguments(self) -> dict[str, Any]:
        """Return the shortest constructor arguments that give this graph, in a fixed order."""
        return {
            "edges": tuple((p, head) for head, parents in self._parents.items() for p in parents),
            "label": self.label,
            "changing": sort_names(self._changing),
            "supernodes": self.supernodes,
        }

    def _get_head(self, name: str) -> str:
        if name not in self._head:
            raise ValueError(f"The graph has no node {name!r}. Its `nodes` lists those it has.")
        return self._head[name]

    def _get_child_heads(self, head: str) -> list[str]:
        return [child for child, parents in self._parents.items() if head in parents]

    def _expand_heads(self, heads: Iterable[str]) -> Names:
        return sort_names(name for head in heads for name in self._members[head])

    def _format_node(self, head: str) -> str:
        members = self._members[head]
        if len(members) > 8:
            members = (*members[:6], f"and {len(members) - 6} more")
        return head if len(members) == 1 else "{" + ", ".join(members) + "}"


def make_supernode_graph(names: Iterable[str], label: str) -> AugmentedDAG:
    """Return the graph that assumes nothing: the label over one supernode, both changing."""
    names = list(names)
    return AugmentedDAG(
        [(label, name) for name in names[:1]],
        label=label,
        changing=[label, *names],
        supernodes=[names],
    )


def _map_members_to_heads(groups: list[Names], label: str) -> dict[str, str]:
    heads: dict[str, str] = {}
    for group in groups:
        for name in group:
            if name == label:
                raise ValueError(f"The label {label!r} cannot be in a supernode. Remove it.")
            if name in heads:
                raise ValueError(f"{name!r} is in two supernodes. Merge them, or keep it in one.")
            heads[name] = group[0]
    return heads
