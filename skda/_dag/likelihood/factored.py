"""Eq. 4 of Zhang et al. (2020) on a graph's mechanisms, each with its own θ."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from skda._dag.graph import AugmentedDAG
from skda._dag.likelihood.blanket import Blanket
from skda._dag.likelihood.mechanisms import Children, LabelModel
from skda._data.sources import Sources
from skda._numerics.class_prior import ClassPriorAssumption, fit_dirichlet
from skda._numerics.em import EMOptions, MechanismPosterior
from skda._numerics.ragged import RaggedLayout
from skda._numerics.softmax import softmax
from skda._utils.typing import FloatArray

EM_OPTIONS = EMOptions(
    max_iter=8, row_weight=0.5, density_weight=1, noise_iter=8, match_counts=False, tolerance=0.015
)


class FactoredTheta(NamedTuple):
    """One domain's mechanisms."""

    expected: FloatArray
    """The class proportions before the label's children are seen."""
    posterior: MechanismPosterior


@dataclass(frozen=True)
class FactoredModel:
    """The label given its parents, and each child given the label and its other parents."""

    blanket: Blanket
    scale: FloatArray
    prior: FloatArray
    concentration: FloatArray
    children: Children
    label: LabelModel

    @classmethod
    def fit(cls, sources: Sources, graph: AugmentedDAG, rng: np.random.Generator) -> Self:
        blanket = Blanket.from_graph(graph, sources.columns)
        sources = sources.select_columns(blanket.columns)
        X, is_changing = sources.relevance * sources.X, graph.label in graph.changing
        children = Children.fit(blanket.children, sources, X, X, rng)
        label = LabelModel.fit(blanket.label_parents, is_changing, sources.with_values(X), rng)
        concentration = fit_dirichlet(sources.weighted_counts)
        return cls(blanket, sources.relevance, sources.proportions, concentration, children, label)

    def infer_thetas(
        self,
        layout: RaggedLayout,
        X: FloatArray,
        prior: ClassPriorAssumption,
        start: FloatArray,
        max_iter: int | None,
    ) -> tuple[list[FactoredTheta], FloatArray]:
        """Run EM from `start`, and return each batch's θ and the rows' class probabilities.

        In a batch that is not representative, even an invariant label may change.
        """
        X = self.scale * X[:, self.blanket.columns]
        scores = self.label.predict_log_proba(X)
        is_fixed = prior.is_representative & (not self.label.changing)
        expected = np.where(is_fixed, layout.compute_means(np.exp(scores)) + 1e-12, self.prior)
        # These densities account for every shift, so the source prior is not tempered.
        alpha = np.where(prior.is_representative, self.concentration, prior.concentration)
        alpha = np.where(is_fixed, 1e12 * expected, alpha)
        scores -= layout.repeat(np.log(expected))
        options, basis = EM_OPTIONS.limit_iterations(max_iter), self.label.compute_changing_basis(X)
        posteriors, log_joint = self.children.run_em(
            layout, X, X, scores, alpha, start, options, basis
        )
        thetas = list(map(FactoredTheta, expected, posteriors, strict=True))
        return thetas, softmax(scores + log_joint)

    def get_source_theta(self, source: int, proportions: FloatArray) -> FactoredTheta:
        proportions = proportions if self.label.changing else self.prior
        posterior = self.children.get_source_posterior(source, proportions, EM_OPTIONS)
        return FactoredTheta(self.prior, posterior)

    def predict_proba(self, X: FloatArray, theta: FactoredTheta) -> FloatArray:
        X = self.scale * X[:, self.blanket.columns]
        blocks, basis = self.children.make_blocks(X, X), self.label.compute_changing_basis(X)
        log_joint = theta.posterior.compute_log_joint(blocks, basis)
        return softmax(self.label.predict_log_proba(X) - np.log(theta.expected) + log_joint)
