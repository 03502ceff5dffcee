"""The estimators that stack a method's expert with the pooled ones."""

import copy
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.callback import CallbackSupportMixin, with_callbacks
from sklearn.utils.parallel import Parallel
from sklearn.utils.validation import check_is_fitted

from skda._data.batch import Batch
from skda._data.encoding import TableEncoder
from skda._data.sources import Sources
from skda._data.targets import ClassificationTarget
from skda._data.validation import split_domains
from skda._drift import ColumnDriftDetector
from skda._drift.columns import MAX_ROWS
from skda._drift.shifts import FeatureShifts
from skda._experts import pooled
from skda._experts.aligned import AlignedClassifier
from skda._experts.base import Expert
from skda._experts.pooled import PooledModels, choose_model_names
from skda._experts.user_estimator import FoldUserEstimators, UserEstimators, name_estimators
from skda._stacking.default_experts import make_ensemble_factory
from skda._stacking.ensemble import ExpertEnsemble
from skda._stacking.interface import DomainModel
from skda._stacking.model import StackedModel
from skda._stacking.training import EnsembleFitters, fit_stacked_model
from skda._stacking.validation import LabeledPredictions, score_sources
from skda._streaming.inference import compute_whole_odds, inherit_labels, shrink_class_prior
from skda._utils.blocks import group_by_total_size
from skda._utils.params import StrOptions
from skda._utils.serialization import Transient
from skda._utils.threads import limit_threads
from skda._utils.typing import FloatArray, IntArray, Table
from skda.base._distributed import PartitionedTable
from skda.base._estimator import BaseDomainEstimator
from skda.base._streaming import BaseStreamingEstimator


class BaseStackingEstimator(CallbackSupportMixin, BaseStreamingEstimator):
    """An estimator that weights its experts by their results on held-out sources.

    A subclass supplies `_fit_expert`. It gets the check of each batch's columns, `adaptation`,
    known sources, `validation_`, `held_out_` and `weights_`, and serves `skda.assess`.
    """

    _parameter_constraints = {
        **BaseDomainEstimator._parameter_constraints,
        "adaptation": [StrOptions({"auto", "full", "none"})],
        "n_jobs": [Integral, None],
        "verbose": ["verbose"],
    }
    _takes_labels = True
    _keeps_missing = True
    _model_: Any
    _index_ = Transient(None)
    """The index of the table that `fit` received, or None for the default one."""

    adaptation: str
    estimator: Any = None
    n_jobs: int | None
    verbose: int

    @property
    def held_out_(self) -> pd.DataFrame:
        """The predictions for held-out rows, with each row's `source`, label `y` and index.

        A classifier adds a column `proba_<class>` for each class, and a regressor `prediction`.
        An index may identify people, so a pickle or a model file keeps only the default one.
        """
        check_is_fitted(self)
        empty = np.arange(0)
        parts: list[Any] = [(empty, empty, self._outcome_.make_targets(empty), empty)]
        batches = [b for b in self._get_held_out_predictions() if not b.is_simulated]
        parts += [(b.rows, b.domain, b.predictions, b.y) for b in batches]
        rows, domain, predictions, y = map(np.concatenate, zip(*parts, strict=True))
        index = rows if self._index_.value is None else self._index_.value.take(rows)
        table = {"source": self.domains_[domain], "y": self._outcome_.decode(y)}
        table |= self._format_predictions(predictions)
        return pd.DataFrame(table, np.full(len(rows), np.nan) if self._index_.is_lost else index)

    @property
    def _keeps_table(self) -> bool:  # type: ignore[override]
        return self.estimator is not None

    @with_callbacks
    def fit(
        self,
        X: Table,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Any:
        context = self._init_callback_context(max_subtasks=2)
        context.call_on_fit_task_begin(estimator=self, X=X, y=y)
        if (table := PartitionedTable.from_arguments(X, y, groups, sample_weight)) is not None:
            X, y, groups, sample_weight = table.draw_sample(self)
        fitted = copy.copy(self)
        super(BaseStackingEstimator, fitted).fit(X, y, groups, sample_weight)
        if table is not None:
            table.refit_boosting(fitted)
        self.__dict__ = fitted.__dict__
        is_indexed = isinstance(X, pd.DataFrame) and not X.index.equals(pd.RangeIndex(len(X)))
        self._index_ = Transient(X.index if is_indexed else None)
        context.call_on_fit_task_end(estimator=self, X=X, y=y, reconstruction_attributes={})
        return self

    fit.__doc__ = BaseDomainEstimator.fit.__doc__

    @abstractmethod
    def _fit_expert(self, sources: Sources, rng: np.random.Generator) -> Expert:
        """Return the method's fitted expert, and leave the estimator unchanged.

        It is called for each fold and for all the sources, so it runs every step that reads labels.
        """

    def _read_sources(
        self, X: Table, y: ArrayLike, groups: ArrayLike | None, sample_weight: ArrayLike | None
    ) -> Sources:
        sources = super()._read_sources(X, y, groups, sample_weight)
        if not (isinstance(self._encoder_, TableEncoder) and pooled.is_large(sources)):
            return sources
        if not len(variables := self._encoder_.find_target_encoded_variables()):
            return sources
        packed = self._encoder_.pack(split_domains(X, groups, self._domain_column_)[0])
        return replace(sources, category_scores=packed[np.ix_(sources.positions, variables)])

    def _make_final_fitter(self) -> Any:
        """Return what replaces `_fit_expert` for all the sources."""
        return self._fit_expert

    def _fit_ensemble(
        self,
        fit_expert: Any,
        make_pooled: Any,
        make_ensemble: Any,
        sources: Sources,
        rng: np.random.Generator,
    ) -> ExpertEnsemble:
        sample = sources.thin(pooled.OPTIONS.max_rows, rng)
        expert = fit_expert(sample, rng)
        ensemble = make_ensemble(make_pooled(expert.columns).fit(sources, rng), expert, sample, rng)
        if self.estimator is None or self.adaptation == "full" or not is_classifier(self):
            return ensemble
        aligned = AlignedClassifier(ensemble.pooled).fit(sample, rng)
        return replace(ensemble, adaptive=[aligned, *ensemble.adaptive])

    @limit_threads()
    def _fit_model(self, sources: Sources, rng: np.random.Generator) -> DomainModel:
        """Return the object to which the contract's hooks delegate."""
        assert isinstance(self._encoder_, TableEncoder)
        make_fold: Any = partial(PooledModels, choose_model_names(sources))
        make_final = make_holdout = partial(make_fold, is_full_size=pooled.is_large(sources))
        if self.estimator is not None:
            named = name_estimators(self.estimator, sources.outcome)
            make_final = partial(UserEstimators, named)
            make_fold = make_holdout = partial(FoldUserEstimators, named)
        detector = ColumnDriftDetector().fit(sources, self._encoder_, rng)
        factory = make_ensemble_factory(sources, detector.imputer, self.adaptation, rng)
        fit_final = self._make_final_fitter()
        fitters = EnsembleFitters(
            fold=partial(self._fit_ensemble, self._fit_expert, make_fold, factory),
            holdout=partial(self._fit_ensemble, fit_final, make_holdout, factory),
            final=partial(self._fit_ensemble, fit_final, make_final, factory),
            can_skip_refit=self.estimator is None,
        )
        return fit_stacked_model(fitters, detector, sources, self.adaptation, self._run_jobs, rng)

    def _run_jobs(self, jobs: Sequence[Any]) -> list[Any]:
        """Run one stage of the fit, and report each of its jobs to the callbacks."""
        stage = self._callback_fit_ctx.subcontext(task_name="stage", max_subtasks=len(jobs))
        stage.call_on_fit_task_begin(estimator=self)
        # joblib's multiprocessing backend can only return a list.
        mode = "generator" if hasattr(self, "_skl_callbacks") else "list"
        outputs = iter(Parallel(self.n_jobs, verbose=self.verbose, return_as=mode)(jobs))
        results = []
        for _ in jobs:
            task = stage.subcontext(task_name="job")
            task.call_on_fit_task_begin(estimator=self)
            results.append(next(outputs))
            task.call_on_fit_task_end(estimator=self)
        stage.call_on_fit_task_end(estimator=self)
        return results + list(outputs)

    def _fit(self, sources: Sources, rng: np.random.Generator) -> None:
        self._model_ = self._fit_model(sources, rng)
        scores = score_sources(self._model_.held_out, sources.outcome)
        self.validation_ = scores.set_axis(pd.Index(self.domains_[scores.index], name="source"))
        self.weights_ = pd.DataFrame(self._model_.weights).rename_axis("expert")
        self._shifts_ = None
        if isinstance(self._model_, StackedModel):
            sample = sources.sample(MAX_ROWS, rng)
            self._shifts_ = FeatureShifts.fit(sample, self._get_used_columns())
        is_class = isinstance(sources.outcome, ClassificationTarget)
        self._fit_tracker(sources, can_track=is_class and self.adaptation != "none")

    def _get_held_out_predictions(self) -> list[LabeledPredictions]:
        """Return those for the classes that their fold had, since the final model has all."""
        batches = [b.take(b.is_learnable) for b in self._model_.held_out if b.is_learnable.any()]
        if self.adaptation != "none":
            return batches
        return [replace(b, predictions=b.pooled, posterior=None) for b in batches]

    def _get_labeled_predictions(self) -> LabeledPredictions | None:
        """Return those of an adapted copy's labelled rows, each predicted from the others."""
        return getattr(getattr(self, "_inferred_", None), "labeled", None)

    def _format_predictions(self, predictions: FloatArray) -> dict[str, FloatArray]:
        return {"prediction": self._outcome_.decode(predictions[:, 0])}

    def _get_used_columns(self) -> IntArray | slice:
        return self._model_.used_columns

    def _get_max_batch_rows(self) -> int:
        return self._model_.max_batch_rows

    def _warn_discarded(self, batch: Batch) -> None:
        if isinstance(self._model_, StackedModel):
            positions, size = np.arange(len(batch.packed)), self._get_chunk_size()
            for start in range(0, len(positions), size):
                rows = slice(start, start + size)
                X = batch.columns.unpack(batch.packed[rows])
                self._inferred_.correction.warn_discarded(X, batch.columns, positions[rows])

    def _infer(self, batch: Batch) -> Any:
        return self._model_.infer_state(batch)

    def _get_validated_gain(self) -> float | None:
        if self.validation_.empty or "adapted_accuracy" not in self.validation_:
            return None
        return float((self.validation_.adapted_accuracy - self.validation_.pooled_accuracy).mean())

    def _infer_stream(self, sample: Batch, inherited: Any) -> Any:
        state = self._infer(replace(sample, whole_odds=compute_whole_odds(len(sample.packed))))
        if inherited is not None:
            return inherit_labels(state, inherited)
        if isinstance(self._model_, StackedModel) and isinstance(
            self._outcome_, ClassificationTarget
        ):
            return shrink_class_prior(state, self._model_.prior, len(sample.packed))
        return state

    def _predict_batches(self, batches: Iterable[Batch]) -> Iterator[FloatArray]:
        """Adapt to many batches at once. One that is its own sample needs no second pass."""
        size = self._get_chunk_size()
        for group in group_by_total_size(batches, lambda batch: len(batch.packed), size):
            samples = list(map(self._sample_batch, group))
            results = self._model_.predict_batches(samples)
            for batch, sample, (state, predictions) in zip(group, samples, results, strict=True):
                if len(predictions) == len(batch.packed):
                    yield predictions[np.argsort(sample.rows)]
                else:
                    yield self._predict_chunks(batch, state)

    def _predict_batch(self, batch: Batch, inferred: Any) -> FloatArray:
        return self._model_.predict(batch, inferred)

    def _predict_rows(self, X: FloatArray, inferred: Any) -> FloatArray:
        columns = self._encoder_.columns
        return self._predict_batch(Batch(columns.repack(X), columns), inferred)

    def _describe(self, inferred: Any) -> dict[str, Any]:
        return self._model_.get_adapted_attributes(inferred)
