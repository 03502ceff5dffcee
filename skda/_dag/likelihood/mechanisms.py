"""The mechanisms of the label and its children, read off a graph and fitted on the sources."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from skda._dag.likelihood.blanket import Child
from skda._data.sources import Sources
from skda._numerics.components import compute_principal_axes, reduce_columns
from skda._numerics.em import EMOptions, MechanismPosterior, run_variational_em
from skda._numerics.gaussian import Block, Density, GaussianMechanism
from skda._numerics.kernels import Nystrom
from skda._numerics.mechanism_estimation import fit_mechanism
from skda._numerics.ragged import RaggedLayout
from skda._numerics.softmax import expand_binary_coef, softmax
from skda._utils.typing import FloatArray, IntArray


@dataclass(frozen=True)
class BasisOptions:
    """The dimensions of a mechanism."""

    max_components: int = 30
    """A wider supernode is modelled through this many principal components."""
    n_landmarks: int = 40
    n_curves: int = 12


OPTIONS = BasisOptions()


@dataclass(frozen=True)
class Basis:
    """Functions of some parents: a constant, the parents, and smooth curves, smoothest first.

    The curves are kernel principal components. They keep their small variances, so a ridge
    penalty suppresses those that the data do not support.
    """

    columns: IntArray
    curves: Nystrom | None = None
    mean: FloatArray | float = 0.0

    @classmethod
    def fit(cls, X: FloatArray, columns: IntArray, rng: np.random.Generator) -> Self:
        if not len(columns):
            return cls(columns)
        parents = X[:, columns]
        full = Nystrom.fit(parents, OPTIONS.n_landmarks, rng, width=np.sqrt(len(columns)))
        features = full.transform(parents)
        mean = features.mean(axis=0)
        axes = compute_principal_axes(features - mean, OPTIONS.n_curves + 2 * len(columns))
        return cls(
            columns, Nystrom(full.landmarks, full.width, full.projection @ axes), mean @ axes
        )

    def transform(self, X: FloatArray) -> FloatArray:
        constant = np.ones((len(X), 1))
        if self.curves is None:
            return constant
        parents = X[:, self.columns]
        linear = parents / (2 * len(self.columns) ** 0.5)
        return np.concatenate([constant, linear, self.curves.transform(parents) - self.mean], 1)


@dataclass(frozen=True)
class Children:
    """The fitted mechanisms of the label's children."""

    members: Sequence[IntArray]
    axes: Sequence[FloatArray]
    bases: Sequence[Basis]
    mechanisms: Sequence[GaussianMechanism]
    in_sources: Sequence[Sequence[Density]]
    """Per mechanism, its density in each source."""

    @classmethod
    def fit(
        cls,
        children: Sequence[Child],
        sources: Sources,
        X: FloatArray,
        values: FloatArray,
        rng: np.random.Generator,
    ) -> Self:
        """Model the children's columns of `values`, given their parents' in `X`."""
        axes, bases, fits = [], [], []
        for child in children:
            child_values = values[:, child.members]
            discrete = sources.columns.discrete[child.members]
            child_axes, floor = reduce_columns(child_values, discrete, OPTIONS.max_components)
            axes.append(child_axes)
            bases.append(Basis.fit(X, child.parents, rng))
            block = Block(child_values @ child_axes, bases[-1].transform(X))
            fits.append(fit_mechanism(block, sources.y, sources.domain, child.changing, floor))
        members = [child.members for child in children]
        return cls(members, axes, bases, [fit[0] for fit in fits], [fit[1] for fit in fits])

    def tie_covariances(self) -> Self:
        """Return these mechanisms with one noise covariance for all classes."""

        def tie_density(density: Density) -> Density:
            shared = np.broadcast_to(density.covariance.mean(axis=0), density.covariance.shape)
            return replace(density, covariance=shared)

        return replace(
            self,
            mechanisms=[
                replace(mechanism, density=tie_density(mechanism.density))
                for mechanism in self.mechanisms
            ],
            in_sources=[list(map(tie_density, densities)) for densities in self.in_sources],
        )

    def make_blocks(self, X: FloatArray, values: FloatArray) -> list[Block]:
        """Return each mechanism's values and basis functions on some rows."""
        return [
            Block(values[:, members] @ axes, basis.transform(X))
            for members, axes, basis in zip(self.members, self.axes, self.bases, strict=True)
        ]

    def run_em(
        self, layout: RaggedLayout, X: FloatArray, values: FloatArray, *evidence: Any
    ) -> tuple[list[MechanismPosterior], FloatArray]:
        """Run EM on batches. `evidence` has the other arguments of `run_variational_em`."""
        return run_variational_em(layout, self.mechanisms, self.make_blocks(X, values), *evidence)

    def get_source_posterior(
        self, source: int, proportions: FloatArray, options: EMOptions
    ) -> MechanismPosterior:
        """Return the mechanisms as a source's labelled rows gave them."""
        densities = [in_sources[source] for in_sources in self.in_sources]
        return MechanismPosterior(
            densities, options.density_weight, proportions, np.log(proportions)
        )


@dataclass(frozen=True)
class LabelModel:
    """The label's probabilities given its parents, in an average domain."""

    basis: Basis
    coef: FloatArray
    changing: bool

    @classmethod
    def fit(
        cls, parents: IntArray, changing: bool, sources: Sources, rng: np.random.Generator
    ) -> Self:
        basis = Basis.fit(sources.X, parents, rng)
        if not len(parents):
            return cls(basis, np.log(sources.proportions)[None], changing)
        features = basis.transform(sources.X)
        n_rows, q = features.shape
        # An intercept per domain keeps a change of the label from being attributed to its parents.
        intercepts = sparse.csr_array(
            (np.full(n_rows, 3.0 * changing), (range(n_rows), sources.domain))
        )
        model = LogisticRegression(alpha=1 / 3, fit_intercept=False, tol=1e-3, max_iter=1000)
        model.fit(sparse.hstack([features, intercepts]), sources.y, sources.weight)
        coef, by_domain = np.split(model.coef_.T, [q])
        coef[0] += 3.0 * by_domain.mean(axis=0)
        return cls(basis, expand_binary_coef(coef), changing)

    def predict_log_proba(self, X: FloatArray) -> FloatArray:
        return np.log(softmax(self.basis.transform(X) @ self.coef) + 1e-300)

    def compute_changing_basis(self, X: FloatArray) -> FloatArray | None:
        """Return the functions of the parents whose coefficients are part of θ, if any are."""
        if self.changing and len(self.basis.columns):
            return self.basis.transform(X)[:, 1:]
        return None
