"""The generators of an augmented DAG, stacked so that one tensor operation runs them all."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from skda._dag.cgan.options import OPTIONS
from skda._dag.graph import AugmentedDAG
from skda._data.columns import Columns
from skda._data.sources import Sources
from skda._nn.layers import Perceptrons
from skda._numerics.groups import compute_group_means
from skda._utils.typing import FloatArray


class Node(NamedTuple):
    """A variable or supernode to generate."""

    depth: int
    """The length of the longest path from the label."""
    members: list[str]
    parents: tuple[str, ...]
    changing: bool


def find_generated_nodes(graph: AugmentedDAG) -> list[Node]:
    """Return the label's descendants within its Markov blanket, parents first."""
    inside = {graph.label, *graph.markov_blanket}
    groups = {group[0]: list(group) for group in graph.supernodes}
    heads = inside - {name for group in graph.supernodes for name in group[1:]}
    changing, depth, nodes = set(graph.changing), {graph.label: 0}, []
    for head in filter(heads.__contains__, graph.nodes):
        parents = tuple(name for name in graph.parents(head) if name in inside)
        if parent_depths := [depth[name] for name in parents if name in depth]:
            depth[head] = max(parent_depths) + 1
            nodes.append(Node(depth[head], groups.get(head, [head]), parents, head in changing))
    return nodes


def compute_class_scales(X: FloatArray, sources: Sources) -> FloatArray:
    """Return each class's standard deviation in each column of `X`, relative to an average class's.

    A class's offsets are in proportion to it. A signal that is absent in some classes, such as a
    distant transmitter's, then stays absent there while it moves in the others.
    """
    y, n_classes = sources.y, sources.n_classes
    variances = (
        compute_group_means((X - compute_group_means(X, y, n_classes)[y]) ** 2, y, n_classes) + 1e-4
    )
    relative = variances / variances.mean(axis=0)
    return np.sqrt((relative + OPTIONS.min_class_variance) / (1 + OPTIONS.min_class_variance))


def gather_columns(rows: Tensor, index: Tensor) -> Tensor:
    """Return the columns that each row of `index` names, of shape (len(index), rows, columns)."""
    return rows.index_select(1, index.flatten()).unflatten(1, index.shape).transpose(0, 1)


def encode_one_hot(codes: Tensor, size: int) -> Tensor:
    return (codes[:, None] == torch.arange(size, device=codes.device)).float()


class Generators(nn.Module):
    """The mechanisms V = g(parents, label, noise, θ), and the label's given its own parents.

    `rows` hold the columns in `used` and then a zero, at which all padding points. `theta` has one
    row per domain, or per draw, and `domain` is each row's index into it.

    The label's θ is some inputs to its network and an offset per class. A node's θ is some inputs
    to its network, and for each of its columns a shift and an offset per class. These last let a
    target differ in ways that no source showed.
    """

    members: Tensor
    parents: Tensor
    label_parents: Tensor
    is_member: Tensor
    reads_label: Tensor
    changing: Tensor
    min_spread: Tensor
    class_scales: Tensor

    def __init__(
        self, graph: AugmentedDAG, sources: Sources, width: int, rng: np.random.Generator
    ) -> None:
        super().__init__()
        self.label, self.label_changes = graph.label, graph.label in graph.changing
        self.nodes = nodes = find_generated_nodes(graph)
        self.depth = max((node.depth for node in nodes), default=0)
        self.used = sources.columns.get_indices(graph.markov_blanket)
        self._register_indices("label_parents", [graph.parents(graph.label)], sources.columns)
        self._register_indices("members", [node.members for node in nodes], sources.columns)
        self._register_indices("parents", [node.parents for node in nodes], sources.columns)
        self.register_buffer("is_member", (self.members < len(self.used)).float()[:, None])
        self._register_flags("reads_label", [graph.label in node.parents for node in nodes])
        self._register_flags("changing", [node.changing for node in nodes])

        self.n_classes = n_classes = sources.n_classes
        n_nodes, n_out = self.members.shape
        self.n_noise = min(n_out, OPTIONS.max_noise_inputs)
        self.n_theta_inputs = min(
            sources.n_domains // OPTIONS.sources_per_theta_input, OPTIONS.max_theta_inputs
        )
        self.label_parts = [self.n_theta_inputs, n_classes]
        self.node_parts = [self.n_theta_inputs, n_out * (1 + n_classes)]
        self.theta_size = sum(self.label_parts) + n_nodes * sum(self.node_parts)

        n_in = self.parents.shape[1] + n_classes + self.n_noise + self.n_theta_inputs
        self.networks = Perceptrons(n_nodes, n_in, width, n_out, rng)
        self.log_noise = nn.Parameter(torch.full((n_nodes, 1, n_out), -0.7))
        self.log_spread = nn.Parameter(torch.full((2, n_nodes, 1, 1, n_out), -2.5))
        min_std = torch.tensor([OPTIONS.min_shift_std, OPTIONS.min_class_offset_std])
        self.register_buffer("min_spread", min_std.view(2, 1, 1, 1, 1))
        scales = compute_class_scales(self.select_inputs(sources.X), sources)
        by_node = gather_columns(torch.tensor(scales, dtype=torch.float32), self.members)
        self.register_buffer("class_scales", (by_node * self.reads_label)[:, None])
        self.log_label_spread = nn.Parameter(torch.tensor(-2.0))
        n_in = self.label_parents.shape[1] + self.n_theta_inputs
        self.label_network = Perceptrons(1, n_in, width, n_classes, rng)
        self.label_network.second_bias.data += torch.tensor(
            sources.weighted_counts.sum(axis=0)
        ).log1p()

    def select_inputs(self, X: FloatArray) -> FloatArray:
        """Return the columns in `used`, clipped and without NaN, and then a column of zeros."""
        limit = OPTIONS.max_abs_value
        return np.pad(np.nan_to_num(X[:, self.used]).clip(-limit, limit), [(0, 0), (0, 1)])

    def compute_label_logits(self, rows: Tensor, theta: Tensor, domain: Tensor) -> Tensor:
        """Return the label's logits given its parents, of shape (n_rows, n_classes)."""
        inputs = theta[None, :, : sum(self.label_parts)].index_select(1, domain)
        latent, offsets = (inputs * self.label_changes).split(self.label_parts, dim=2)
        parents = gather_columns(rows, self.label_parents)
        logits = self.label_network(torch.cat([parents, latent], dim=2))
        return logits.addcmul(
            offsets, self.log_label_spread.exp() + OPTIONS.min_label_offset_std
        ).squeeze(0)

    def forward(
        self, rows: Tensor, y: Tensor, theta: Tensor, domain: Tensor, noise: Tensor
    ) -> Tensor:
        """Draw each node given its parents in `rows`, as (n_nodes, n_rows, columns)."""
        latent, added = (self._reshape_by_node(theta) * self.changing).split(self.node_parts, dim=2)
        added = added.unflatten(2, (1 + self.n_classes, self.members.shape[1]))
        shift, offsets = added.split([1, self.n_classes], dim=2)
        shift_spread, offset_spread = self.log_spread.exp().hypot(self.min_spread)
        offsets = (shift * shift_spread).addcmul(offsets, offset_spread * self.class_scales)
        inner_noise, outer_noise = noise.split([self.n_noise, self.members.shape[1]], dim=2)
        inputs = [
            gather_columns(rows, self.parents),
            2 * self.reads_label * encode_one_hot(y, self.n_classes),
            inner_noise,
        ]
        if self.n_theta_inputs:
            inputs.append(latent.index_select(1, domain))
        values = self.networks(torch.cat(inputs, dim=2)).addcmul(self.log_noise.exp(), outer_noise)
        values = values + offsets.flatten(1, 2).index_select(1, domain * self.n_classes + y)
        return values * self.is_member

    def generate_rows(
        self, rows: Tensor, y: Tensor, theta: Tensor, domain: Tensor, noise: Tensor
    ) -> Tensor:
        """Return `rows` with every node resampled. Other columns are kept.

        All nodes run in every pass, with the same noise, so each pass fixes one more level.
        """
        for _ in range(self.depth):
            values = self(rows, y, theta, domain, noise).transpose(0, 1).flatten(1)
            rows = rows.index_copy(1, self.members.flatten(), values)
        return rows

    def get_noise_shape(self, n_rows: int) -> tuple[int, int, int]:
        return len(self.nodes), n_rows, self.n_noise + self.members.shape[1]

    def split_theta(self, theta: Tensor) -> dict[str, Tensor]:
        """Split one θ among the changing mechanisms, each named by its first member."""
        entries = {self.label: theta[: sum(self.label_parts)]} if self.label_changes else {}
        by_node = self._reshape_by_node(theta[None])[:, 0]
        for node, values, is_member in zip(self.nodes, by_node, self.is_member > 0, strict=True):
            if node.changing:
                latent, added = values.split(self.node_parts)
                added = added.view(1 + self.n_classes, -1).masked_select(is_member)
                entries[node.members[0]] = torch.cat([latent, added])
        return entries

    def _reshape_by_node(self, theta: Tensor) -> Tensor:
        shape = len(self.nodes), sum(self.node_parts)
        return theta[:, sum(self.label_parts) :].unflatten(1, shape).transpose(0, 1)

    def _register_indices(
        self, name: str, groups: Iterable[Iterable[str]], columns: Columns
    ) -> None:
        indices = [self.used.searchsorted(columns.get_indices(group)) for group in groups]
        index = np.full((len(indices), max([1, *map(len, indices)])), len(self.used))
        for row, values in zip(index, indices, strict=True):
            row[: len(values)] = values
        self.register_buffer(name, torch.tensor(index))

    def _register_flags(self, name: str, values: list[bool]) -> None:
        self.register_buffer(name, torch.tensor(values, dtype=torch.float32).view(-1, 1, 1))
