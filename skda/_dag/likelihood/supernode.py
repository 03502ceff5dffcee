"""The label's changing children as one supernode, with classifiers that stabilise its EM."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from skda._dag.graph import AugmentedDAG
from skda._dag.likelihood.blanket import Blanket
from skda._dag.likelihood.mechanisms import Children
from skda._data.sources import Sources
from skda._experts.pooled import PooledModels
from skda._numerics.alignment import Alignment, Moments, Shift, fit_alignment
from skda._numerics.class_prior import ClassPriorAssumption, fit_sinkhorn_weights, infer_proportions
from skda._numerics.em import EMOptions, MechanismPosterior
from skda._numerics.ragged import RaggedLayout
from skda._numerics.softmax import average_scores, softmax
from skda._utils.typing import BoolArray, ExpertScores, FloatArray


@dataclass(frozen=True)
class SupernodeOptions:
    """The settings of the two runs of EM."""

    classifier_weight: float = 0.4
    """The classifiers' exponent in an E-step: a supernode's densities classify poorly alone."""
    offsets: EMOptions = EMOptions(max_iter=3, row_weight=0.5, tolerance=0.02)  # noqa: RUF009
    shapes: EMOptions = EMOptions(max_iter=5, noise_iter=5, tolerance=0.02)  # noqa: RUF009


OPTIONS = SupernodeOptions()


class SupernodeTheta(NamedTuple):
    """One domain's alignment, and the two posteriors that start from it."""

    shift: Shift
    offsets: MechanismPosterior
    shapes: MechanismPosterior


@dataclass(frozen=True)
class SupernodeModel:
    """Models that drop a graph's claim that its θ are independent.

    Two runs of EM start from the classifiers' predictions on raw rows and on aligned ones.

    - `offsets`: EM on aligned rows, with an offset per class and one covariance for all;
    - `shapes`: EM on raw rows, with each class's covariance free as well;
    - `graph`: both, without the classifiers of raw rows, unless a `FactoredModel` replaces it.
    """

    blanket: Blanket
    scale: FloatArray
    movable: BoolArray
    alignment: Alignment
    shifts: Sequence[Shift]
    classifiers: PooledModels
    raw: Children
    aligned: Children

    @classmethod
    def fit(
        cls,
        sources: Sources,
        graph: AugmentedDAG,
        model_names: Collection[str],
        rng: np.random.Generator,
    ) -> Self:
        blanket = Blanket.from_graph(graph, sources.columns)
        sources = sources.select_columns(blanket.columns)
        scale, movable = sources.relevance, blanket.changing & ~sources.columns.discrete
        alignment, shifts, X_aligned = fit_alignment(sources.X, sources.y, sources.domain, movable)
        classifiers = PooledModels(model_names).fit(sources.with_values(X_aligned), rng)
        X, children = scale * sources.X, blanket.merge_changing_children()
        raw = Children.fit(children, sources, X, X, rng)
        aligned = Children.fit(children, sources, X, scale * X_aligned, rng).tie_covariances()
        return cls(blanket, scale, movable, alignment, shifts, classifiers, raw, aligned)

    def infer_thetas(
        self,
        layout: RaggedLayout,
        X: FloatArray,
        pooled: FloatArray,
        prior: ClassPriorAssumption,
        max_iter: int | None,
    ) -> tuple[list[SupernodeTheta], ExpertScores]:
        """Return each batch's θ, and `predict_proba` on the rows."""
        X, (alpha, initial, is_representative) = X[:, self.blanket.columns], prior
        parts = [X[rows] for rows in layout.rows]
        shifts = list(
            map(self.alignment.infer_shift, map(Moments.from_rows, parts), initial, strict=True)
        )
        aligned = np.vstack(list(map(Shift.align_rows, shifts, parts, strict=True)))
        aligned_scores, scores = self._compute_likelihoods(aligned, pooled)
        # Under the uninformative prior the classifiers' estimate overshoots, and is a poor start.
        padded = layout.pad(scores)
        proportions = np.where(is_representative, infer_proportions(padded, alpha), initial)
        start = softmax(scores + layout.repeat(fit_sinkhorn_weights(padded, proportions)))
        X, evidence = self.scale * X, (OPTIONS.classifier_weight * scores, alpha, start)
        offsets, by_offsets = self.aligned.run_em(
            layout, X, self.scale * aligned, *evidence, OPTIONS.offsets.limit_iterations(max_iter)
        )
        shapes, by_shapes = self.raw.run_em(
            layout, X, X, *evidence, OPTIONS.shapes.limit_iterations(max_iter)
        )
        thetas = list(map(SupernodeTheta, shifts, offsets, shapes, strict=True))
        return thetas, _combine_evidence(by_offsets, by_shapes, aligned_scores, scores)

    def get_source_theta(self, source: int, proportions: FloatArray) -> SupernodeTheta:
        offsets = self.aligned.get_source_posterior(source, proportions, OPTIONS.offsets)
        shapes = self.raw.get_source_posterior(source, proportions, OPTIONS.shapes)
        return SupernodeTheta(self.shifts[source], offsets, shapes)

    def predict_proba(
        self, X: FloatArray, pooled: FloatArray, theta: SupernodeTheta
    ) -> ExpertScores:
        X = X[:, self.blanket.columns]
        X, aligned = self.scale * X, theta.shift.align_rows(X)
        blocks = self.aligned.make_blocks(X, self.scale * aligned), self.raw.make_blocks(X, X)
        return _combine_evidence(
            theta.offsets.compute_log_joint(blocks[0]),
            theta.shapes.compute_log_joint(blocks[1]),
            *self._compute_likelihoods(aligned, pooled),
        )

    def describe_shift(self, shift: Shift) -> pd.DataFrame:
        """Return the shift and the scale of each column that has them."""
        values = np.column_stack([shift.shift, np.exp(shift.log_scale)])[self.movable]
        return pd.DataFrame(values, *self._shift_labels)

    @cached_property
    def _shift_labels(self) -> tuple[pd.Index, pd.Index]:
        features = pd.Index(self.blanket.names, name="feature")[self.movable]
        return features, pd.Index(["shift", "scale"])

    def _compute_likelihoods(
        self, aligned: FloatArray, pooled: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return log p(x | class) from the aligned rows, and its mean with the pooled experts'."""
        log_prior = np.log(self.classifiers.prior)
        scores = average_scores(self.classifiers.compute_scores(aligned))
        return scores - log_prior, (scores + pooled) / 2 - log_prior


def _combine_evidence(
    by_offsets: FloatArray, by_shapes: FloatArray, aligned: FloatArray, both: FloatArray
) -> ExpertScores:
    """Return the models' probabilities, given the two log joints and the classifiers' scores."""
    return {
        "offsets": softmax(by_offsets + OPTIONS.classifier_weight * both),
        "shapes": softmax(by_shapes + OPTIONS.classifier_weight * both),
        "graph": softmax((by_offsets + by_shapes) / 2 + OPTIONS.classifier_weight * aligned),
    }
