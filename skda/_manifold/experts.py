"""The two solvers, as experts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from skda._data.sources import Sources
from skda._experts.base import SOURCE_PRIOR, Expert, ScoredBatch, concatenate_rows
from skda._manifold.initialization import InitialPosterior
from skda._manifold.kernel_pca import project_embeddings
from skda._manifold.qp import Reconstruction, SolverSettings, reconstruct_batch
from skda._manifold.source_densities import InterpolationWeights, SourceDensities, make_block
from skda._numerics.class_prior import estimate_source_proportions, fit_dirichlet
from skda._numerics.components import reduce_columns
from skda._numerics.em import EMOptions, MechanismPosterior, run_variational_em
from skda._numerics.ragged import RaggedLayout
from skda._numerics.softmax import average_scores, compute_clipped_log, softmax
from skda._utils.typing import ExpertScores, FloatArray, IntArray


@dataclass(frozen=True)
class ManifoldOptions:
    """The size of the densities, and the settings of their EM."""

    max_components: int = 40
    density_exponent: float = 0.5
    """Tempers the sources' densities, which are overconfident on any other rows."""
    em: EMOptions = EMOptions(20, 1, 0.6, noise_iter=20, tolerance=0.005)  # noqa: RUF009
    """Rows count in full, since classes such as rotated digits differ mostly in covariance."""
    small_rows_per_component: int = 6
    """A smaller batch's covariances converge in two iterations, which are the costly ones."""
    anchor_weight: float = 0.2
    """The exponent of the initial posterior in each E-step, which keeps the classes from drifting.
    Its class counts have the same weight in an uninformative prior."""


OPTIONS = ManifoldOptions()


class ManifoldExpert(Expert):
    """The sources' class-conditional distributions on some `columns`. A subclass adds a solver."""

    def __init__(self, columns: IntArray | slice) -> None:
        self.columns = columns

    def fit(self, sources: Sources, rng: np.random.Generator) -> Self:
        sources = sources.select_columns(self.columns)
        X = sources.relevance * sources.X
        axes, min_variance = reduce_columns(X, sources.columns.discrete, OPTIONS.max_components)
        self.projection = sources.relevance[:, None] * axes
        self.densities = SourceDensities.fit(sources.with_values(X @ axes), min_variance, rng)
        self.prior, self.concentration = sources.proportions, fit_dirichlet(sources.weighted_counts)
        return self

    def compute_source_coordinates(self) -> FloatArray:
        """Return ξ of each class in each source, which is NaN where it has no rows."""
        coordinates = project_embeddings(self.densities.manifolds, self.densities.embeddings)
        return np.where(self.densities.counts[..., None] > 0, coordinates, np.nan)

    def compute_coordinates(self, X: FloatArray, proba: FloatArray) -> FloatArray:
        """Return ξ of each class in a batch, of shape (n_classes, n_components)."""
        weights = proba + 1e-300
        features = self.densities.nystrom.transform(self._project_rows(X))
        embeddings = (weights / weights.sum(axis=0)).T @ features
        return project_embeddings(self.densities.manifolds, embeddings[None])[0]

    def _project_rows(self, X: FloatArray) -> FloatArray:
        return X[:, self.columns] @ self.projection

    def _compute_likelihoods(
        self, layout: RaggedLayout, Z: FloatArray, pooled: FloatArray, chart: InterpolationWeights
    ) -> FloatArray:
        """Return log p(x | class) from the pooled experts, and from the interpolated densities."""
        interpolated = OPTIONS.density_exponent * self.densities.compute_scores(layout, Z, chart)
        return np.array([pooled - np.log(self.prior), interpolated])

    def _initialize_batches(
        self, batches: Sequence[ScoredBatch]
    ) -> tuple[
        RaggedLayout, FloatArray, FloatArray, InterpolationWeights, InitialPosterior, FloatArray
    ]:
        """Return the layout, components, Dirichlet priors, charts, initial model and posterior."""
        layout, X, pooled, prior = concatenate_rows(batches)
        # The chart accounts for the shift, so the source prior is not tempered.
        alpha = np.where(prior.is_representative, self.concentration, prior.concentration)
        Z = self._project_rows(X)
        chart = self.densities.locate_batches(layout, Z)
        scores = self._compute_likelihoods(layout, Z, pooled, chart)
        initial = InitialPosterior.fit(layout, scores, prior.initial_proportions, alpha)
        return layout, Z, alpha, chart, initial, initial.predict_proba(layout, scores)

    def _get_source_proportions(self, source: int) -> FloatArray:
        return estimate_source_proportions(self.densities.counts)[source]


class EMExpert(ManifoldExpert):
    """Fits the domain's class densities by likelihood, starting from the interpolated ones."""

    posterior_names = ("chart",)

    def infer_states(
        self, batches: Sequence[ScoredBatch], max_iter: int | None
    ) -> list[tuple[MechanismPosterior, ExpertScores]]:
        min_rows = OPTIONS.small_rows_per_component * self.projection.shape[1]
        small_options = replace(OPTIONS.em, noise_iter=2, tolerance=0.03)
        results: dict[int, tuple[MechanismPosterior, ExpertScores]] = {}
        for is_small, options in [(True, small_options), (False, OPTIONS.em)]:
            if group := {i: b for i, b in enumerate(batches) if (len(b.X) < min_rows) == is_small}:
                inferred = self._run_em([*group.values()], options.limit_iterations(max_iter))
                results |= zip(group, inferred, strict=True)
        return [results[i] for i in range(len(batches))]

    def get_source_state(self, source: int) -> MechanismPosterior:
        proportions, density = (
            self._get_source_proportions(source),
            self.densities.by_source[source],
        )
        return MechanismPosterior(
            [density], OPTIONS.density_exponent, proportions, np.log(proportions)
        )

    def predict(self, batch: ScoredBatch, state: MechanismPosterior) -> ExpertScores:
        return self._name_scores(state.compute_log_joint([make_block(self._project_rows(batch.X))]))

    def _run_em(
        self, batches: Sequence[ScoredBatch], options: EMOptions
    ) -> list[tuple[MechanismPosterior, ExpertScores]]:
        layout, Z, alpha, chart, _, start = self._initialize_batches(batches)
        proportions = layout.compute_means(start)
        anchor = OPTIONS.anchor_weight * np.log(start / layout.repeat(proportions))
        free_rows = [len(batch.X) * (not batch.prior.is_representative) for batch in batches]
        alpha += OPTIONS.anchor_weight * np.array(free_rows)[:, None] * proportions
        mechanisms, blocks = [self.densities.interpolate_mechanism(chart)], [make_block(Z)]
        states, scores = run_variational_em(
            layout, mechanisms, blocks, anchor, alpha, start, options
        )
        return list(zip(states, layout.split_scores(self._name_scores(scores)), strict=True))

    def _name_scores(self, scores: FloatArray) -> ExpertScores:
        return {"chart": compute_clipped_log(softmax(scores), self.prior)}


class QPState(NamedTuple):
    """What `QPExpert` infers about one domain."""

    chart: InterpolationWeights
    initial: InitialPosterior
    reconstruction: Reconstruction | None
    """None for a source, which needs no solver."""


class QPExpert(ManifoldExpert):
    """Runs Algorithm 1 from the initial posterior. It is too slow for other shift types."""

    assumptions = {"whole": (SOURCE_PRIOR,)}

    def __init__(self, columns: IntArray | slice, settings: SolverSettings) -> None:
        self.columns, self.settings = columns, settings

    def infer_state(self, batch: ScoredBatch) -> QPState:
        _, Z, _, chart, initial, start = self._initialize_batches([batch])
        features, manifolds = self.densities.nystrom.transform(Z), self.densities.manifolds
        return QPState(chart, initial, reconstruct_batch(features, start, manifolds, self.settings))

    def get_source_state(self, source: int) -> QPState:
        chart = InterpolationWeights(np.array([[source]]), np.ones((1, 1)))
        proportions = self._get_source_proportions(source)[None]
        return QPState(chart, InitialPosterior(np.log(proportions), proportions), None)

    def predict(self, batch: ScoredBatch, state: QPState) -> ExpertScores:
        layout, Z = RaggedLayout([len(batch.X)]), self._project_rows(batch.X)
        scores = self._compute_likelihoods(layout, Z, average_scores(batch.pooled), state.chart)
        proba = state.initial.predict_proba(layout, scores)
        if state.reconstruction is not None:
            proba = state.reconstruction.predict_proba(self.densities.nystrom.transform(Z), proba)
        return {"qp": compute_clipped_log(proba, self.prior)}

    def get_adapted_attributes(self, state: QPState) -> dict[str, Any]:
        result = state.reconstruction
        return {"objective_": np.empty(0) if result is None else result.objective}
