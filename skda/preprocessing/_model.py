"""Each domain's correction, and the choice between correcting columns and classes."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist

from skda._data.batch import Batch
from skda._data.encoding import TableEncoder
from skda._data.sources import Sources
from skda._drift import ColumnCorrection
from skda._numerics.alignment import Moments
from skda._numerics.sampling import group_rows
from skda._numerics.selection_bias import compute_prior_factors, reweight_probabilities
from skda._stacking.cross_validation import OPTIONS as FOLDS
from skda._utils.typing import FloatArray, IntArray
from skda.preprocessing._bounds import ValueBounds
from skda.preprocessing._class_model import ClassPosterior, fit_class_model
from skda.preprocessing._clusters import ClusterModel
from skda.preprocessing._correction import AffineCorrection
from skda.preprocessing._measurements import MeasurementColumns
from skda.preprocessing._options import OPTIONS
from skda.preprocessing._outliers import OutlierRule, compute_trimmed_moments, mask_outliers
from skda.preprocessing._reference import ReferenceDomain
from skda.preprocessing._units import UnitDriftDetector


class HarmonizationModel:
    """The reference domain, each source's correction, and the models that infer a new domain's."""

    bounds: ValueBounds | None = None
    """None in a model from version 0.2."""

    def fit(
        self, sources: Sources, encoder: TableEncoder, correction: str, rng: np.random.Generator
    ) -> Self:
        """`correction` is the parameter of `Harmonizer`."""
        self.encoder, self.detector = encoder, UnitDriftDetector().fit(sources, encoder, rng)
        sample = sources.sample(OPTIONS.max_reference_rows, rng)
        self.measurements = MeasurementColumns.fit(sample.X, encoder)
        self.detector.measurement_columns = self.measurements.columns
        measured = self.measurements.extract_sources(sources)
        self.outlier_rule = OutlierRule.fit(measured.sample(OPTIONS.max_reference_rows, rng))
        X = measured.X.copy()
        for rows in group_rows(sources.domain):
            X[rows] = mask_outliers(X[rows], self.outlier_rule.compute_fences(X[rows]))
        measured = measured.with_values(X)
        self.reference = ReferenceDomain.fit(measured.sample(OPTIONS.max_reference_rows, rng))
        self.corrections = self.reference.fit_source_corrections(measured)
        self.source_priors = sources.counts / sources.counts.sum(axis=1, keepdims=True)
        self.mean_prior = self.source_priors.mean(axis=0)
        self.max_shift = self._compute_max_shift()
        self.class_model = self.cluster_model = None
        if sources.n_classes > 1 and len(self.measurements.columns):
            sample = measured.sample(FOLDS.max_training_rows, rng)
            self.cluster_model = ClusterModel.fit(sample, self.reference, self.corrections)
            self.class_model = fit_class_model(sources, self.detector, rng)
        self._fit_class_corrections(measured, correction)
        self.bounds = ValueBounds.fit(X, self.reference.std)
        self.corrections = [replace(c, bounds=self.bounds) for c in self.corrections]
        return self

    @cached_property
    def outlier_rule(self) -> OutlierRule:
        """The rule of a model from version 0.2, which stored none. `fit` overrides it."""
        return OutlierRule(8 * self.reference.std, 3 * self.reference.std)

    def infer_correction(self, batch: Batch) -> tuple[AffineCorrection, FloatArray]:
        """Return a new domain's correction and class prior, given its unscaled rows."""
        n_rows = self.class_model.max_batch_rows if self.class_model else FOLDS.max_batch_rows
        n_rows = np.clip(
            OPTIONS.max_sample_cells // len(batch.columns.variable), n_rows // 2, n_rows
        )
        sample = batch.sample(n_rows, self.measurements.variables[: OPTIONS.n_key_columns])
        drift, posterior = self._classify_rows(sample)
        factor, offset = self.detector.get_conversions(drift)
        X = self.measurements.extract_values(sample.packed)
        fences = self.outlier_rule.compute_fences(X, factor)
        size, mean, variance = compute_trimmed_moments(
            self.measurements.extract_values(batch.packed), fences
        )
        is_constant = drift.excluded[self.measurements.columns] & (variance <= 0)
        moments = Moments(size * ~is_constant, factor * mean + offset, factor**2 * variance)
        X = factor * mask_outliers(X, fences) + offset
        bounds = self.bounds and self.bounds.adapt_to_domain(X, factor, offset)
        X[:, is_constant] = np.nan

        if self.class_model is not None:
            posterior = self._refine_posterior(posterior, sample, X, moments)
        prior = posterior.prior if batch.class_prior is None else batch.class_prior
        # The spread of a single class says little about the domain's scale or its class offsets.
        weight = 1 - posterior.single_class_probability
        result = self.reference.fit_column_correction(moments, prior, weight)
        if self.corrects_classes:
            result = self.reference.add_class_correction(result, X, posterior.proba)
        return replace(
            result,
            mean=(result.mean - offset) / factor,
            std=result.std / factor,
            offsets=weight * result.offsets,
            bounds=bounds,
        ), prior

    def scale_rows(self, unscaled: Batch) -> Batch:
        """Return the rows in the encoding of `Sources`."""
        packed, numeric = unscaled.packed.copy(), self.encoder.numeric
        if len(numeric):
            packed[:, numeric] = self.encoder.scaling.transform(packed.take(numeric, axis=1))
        return Batch(packed, unscaled.columns)

    def _compute_max_shift(self) -> float:
        """Return the largest shift distance at which uncorrected rows are classified."""
        if len(self.corrections) > 1:
            return OPTIONS.max_shift_ratio * max(c.shift_distance for c in self.corrections)
        class_distance = pdist(self.reference.alignment.means).max(initial=0)
        return OPTIONS.max_single_source_shift * float(class_distance)

    def _classify_rows(self, unscaled: Batch) -> tuple[ColumnCorrection, ClassPosterior]:
        """Return the drift of the columns, and the rows' classes."""
        batch = self.scale_rows(unscaled)
        if self.class_model is None:
            drift = self.detector.detect_drift(batch.packed)
            drift.warn()
            return drift, ClassPosterior.from_proba(
                np.tile(self.mean_prior, (len(batch.packed), 1))
            )
        [(state, proba)] = self.class_model.predict_batches([batch])
        if len(self.corrections) == 1:
            return state.correction, ClassPosterior.from_impurity(proba, self.mean_prior)
        return state.correction, ClassPosterior.from_gate(proba, state.mixture.proba)

    def _refine_posterior(
        self, posterior: ClassPosterior, sample: Batch, X: FloatArray, moments: Moments
    ) -> ClassPosterior:
        """Improve the stacked model's `posterior`, given the sample's measurements `X`.

        A shift beyond `max_shift` biases that model's experts. A representative batch with such a
        shift is corrected under the sources' mean prior, and classified again.
        """
        reference, known_prior = self.reference, sample.class_prior
        correction = reference.fit_column_correction(moments, posterior.prior)
        if correction.shift_distance > self.max_shift and not posterior.has_label_shift:
            prior = self.mean_prior if known_prior is None else known_prior
            correction, packed = (
                reference.fit_column_correction(moments, prior),
                sample.packed.copy(),
            )
            packed[:, self.measurements.variables] = correction.transform(X)
            _, posterior = self._classify_rows(replace(sample, packed=packed))
        if known_prior is not None:
            factors = compute_prior_factors(posterior.proba, known_prior, self.mean_prior)
            return ClassPosterior.from_proba(reweight_probabilities(posterior.proba, factors))
        if self.cluster_model is None:
            return posterior
        return self.cluster_model.refine_posterior(posterior, X, self.mean_prior)

    def _fit_class_corrections(self, measured: Sources, correction: str) -> None:
        """Validate the class correction on held-out sources, and apply it if it is selected."""
        held_out = {source: rest for source, *rest in self._iterate_held_out(measured)}
        squares = pd.DataFrame(
            [self._compute_distances(*arrays) for arrays in held_out.values()],
            pd.Index(list(held_out), dtype=int),
            ["columns", "classes", "chance"],
            dtype=float,
        )
        self.validation = np.sqrt(squares).sort_index()
        before, after, chance = squares.sum()
        helps = (
            OPTIONS.min_distance_ratio * chance < before and after < OPTIONS.max_loss_ratio * before
        )
        is_selected = helps if correction == "auto" else correction == "classes"
        self.corrects_classes = bool(held_out and is_selected)
        for source, (X, y, proba) in held_out.items() if self.corrects_classes else ():
            self.corrections[source] = self.reference.add_class_correction(
                self.corrections[source], X, proba, measured.outcome.make_targets(y)
            )

    def _iterate_held_out(self, measured: Sources) -> Iterator[tuple[int, Any, Any, Any]]:
        """Yield each source's index, measurements, labels and out-of-fold probabilities."""
        for batch in self.class_model.held_out if self.class_model else ():
            sources, codes = np.unique(batch.domain, return_inverse=True)
            for source, rows in zip(sources.tolist(), group_rows(codes), strict=True):
                yield source, measured.X[batch.rows[rows]], batch.y[rows], batch.predictions[rows]

    def _compute_distances(self, X: FloatArray, y: IntArray, proba: FloatArray) -> list[float]:
        """Return the class means' squared error after each correction, and by chance."""
        reference = self.reference
        by_column = reference.fit_column_correction(Moments.from_rows(X), proba.mean(axis=0))
        by_class = reference.add_class_correction(by_column, X, proba)
        before, chance = reference.compute_class_distances(by_column.transform(X), y)
        return [before, reference.compute_class_distances(by_class.transform(X), y)[0], chance]
