"""Eq. 4 of Zhang et al. (2020) for a continuous label, where it has a closed form.

With φ some smooth functions of a variable's other parents, the mechanisms in domain d are

    y     = φ w + m_d + e,            e ~ N(0, s²),    m_d ~ N(0, τ²)
    child = φ A + b y + δ_d + ε,      ε ~ N(0, Σ),     δ_d ~ N(0, Ω)

and θ is m with each child's δ. A mechanism that does not change has τ = 0 or Ω = 0. A batch's means
are sufficient for θ: the children's move along b with the label's, and δ takes what is left.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from skda._dag.graph import AugmentedDAG
from skda._dag.likelihood.blanket import Blanket, Child
from skda._dag.likelihood.mechanisms import OPTIONS, Basis
from skda._data.sources import Sources
from skda._numerics.components import reduce_columns
from skda._numerics.random_intercepts import RandomIntercepts
from skda._utils.typing import BoolArray, FloatArray


class Offsets(NamedTuple):
    """One domain's θ."""

    label: float
    children: list[FloatArray]


@dataclass(frozen=True)
class LinearMechanism:
    """A child of the label, along some axes of its columns."""

    child: Child
    axes: FloatArray
    basis: Basis
    fit: RandomIntercepts
    """Its last coefficients are those on the label."""

    @classmethod
    def from_sources(
        cls, child: Child, sources: Sources, X: FloatArray, rng: np.random.Generator
    ) -> Self:
        values, basis = X[:, child.members], Basis.fit(X, child.parents, rng)
        axes, floor = reduce_columns(
            values, sources.columns.discrete[child.members], OPTIONS.max_components
        )
        design = np.c_[basis.transform(X), sources.y]
        fit = RandomIntercepts.fit(design, values @ axes, sources.domain, child.changing, floor)
        return cls(child, axes, basis, fit)

    @property
    def slope(self) -> FloatArray:
        return self.fit.coef[-1]

    def compute_signal(self, X: FloatArray) -> FloatArray:
        """Return b y + δ + ε: what the other parents leave unexplained."""
        return X[:, self.child.members] @ self.axes - self.basis.transform(X) @ self.fit.coef[:-1]


@dataclass(frozen=True)
class GaussianModel:
    """The label given its parents, and each child given the label and its other parents."""

    blanket: Blanket
    movable: BoolArray
    scale: FloatArray
    basis: Basis
    label: RandomIntercepts
    mechanisms: list[LinearMechanism]

    @classmethod
    def fit(cls, sources: Sources, graph: AugmentedDAG, rng: np.random.Generator) -> Self:
        blanket = Blanket.from_graph(graph, sources.columns)
        sources = sources.select_columns(blanket.columns)
        X, is_changing = sources.relevance * sources.X, graph.label in graph.changing
        basis = Basis.fit(X, blanket.label_parents, rng)
        label = RandomIntercepts.fit(
            basis.transform(X), sources.y[:, None], sources.domain, is_changing
        )
        mechanisms = [
            LinearMechanism.from_sources(child, sources, X, rng) for child in blanket.children
        ]
        movable = blanket.changing & ~sources.columns.discrete
        return cls(blanket, movable, sources.relevance, basis, label, mechanisms)

    def infer_offsets(self, X: FloatArray, is_representative: bool) -> Offsets:
        """Return θ's posterior mean. Unless `is_representative`, the label may have any mean."""
        X, n_rows = self.scale * X[:, self.blanket.columns], len(X)
        between = self.label.between.item() + (not is_representative)
        variance = between + self.label.noise.item() / n_rows
        expected = self._predict_from_parents(X).mean()
        residuals = [m.compute_signal(X).mean(axis=0) - expected * m.slope for m in self.mechanisms]
        inverses = [np.linalg.inv(m.fit.between + m.fit.noise / n_rows) for m in self.mechanisms]
        parts = list(zip(self.mechanisms, inverses, residuals, strict=True))
        precision = 1 / variance + sum(m.slope @ inverse @ m.slope for m, inverse, _ in parts)
        label_shift = (
            sum(m.slope @ inverse @ residual for m, inverse, residual in parts) / precision
        )
        offsets = [
            m.fit.between @ inverse @ (residual - label_shift * m.slope)
            for m, inverse, residual in parts
        ]
        return Offsets(float(label_shift) * between / variance, offsets)

    def get_source_offsets(self, source: int) -> Offsets:
        """Return a source's θ, as its labelled rows gave it."""
        children = [m.fit.intercepts[source] for m in self.mechanisms]
        return Offsets(self.label.intercepts[source].item(), children)

    def predict(self, X: FloatArray, theta: Offsets) -> FloatArray:
        """Return each row's posterior mean of the label. It is linear in θ, whose mean will do."""
        X = self.scale * X[:, self.blanket.columns]
        precision = 1 / self.label.noise.item()
        total = precision * (self._predict_from_parents(X) + theta.label)
        for mechanism, offset in zip(self.mechanisms, theta.children, strict=True):
            direction = np.linalg.solve(mechanism.fit.noise, mechanism.slope)
            total += (mechanism.compute_signal(X) - offset) @ direction
            precision += float(mechanism.slope @ direction)
        return total / precision

    def compute_shifts(self, theta: Offsets) -> FloatArray:
        """Return the children's offsets per column of the blanket, in standard deviations."""
        shifts = np.zeros(len(self.scale))
        for mechanism, offset in zip(self.mechanisms, theta.children, strict=True):
            shifts[mechanism.child.members] = mechanism.axes @ offset
        return shifts / self.scale

    def _predict_from_parents(self, X: FloatArray) -> FloatArray:
        return self.basis.transform(X) @ self.label.coef[:, 0]
