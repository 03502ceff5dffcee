"""Augmented DAGs, and learning them from the source domains."""

from skda._dag.graph.names import choose_label_name
from skda._dag.graph.search import learn_graph
from skda._dag.graph.structure import AugmentedDAG, Mechanism, make_supernode_graph

__all__ = [
    "AugmentedDAG",
    "Mechanism",
    "choose_label_name",
    "learn_graph",
    "make_supernode_graph",
]
