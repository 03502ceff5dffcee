"""The transformer that maps every domain's rows to the distribution of the average source."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skda._data.batch import Batch
from skda._data.encoding import TableEncoder
from skda._data.sources import Sources
from skda._data.validation import DomainColumn, list_domain_columns
from skda._utils.params import StrOptions
from skda._utils.threads import limit_threads
from skda._utils.typing import FloatArray, Seed, Table
from skda.base import BaseDomainEstimator
from skda.base._streaming import BaseStreamingEstimator
from skda.preprocessing._correction import AffineCorrection
from skda.preprocessing._model import HarmonizationModel
from skda.preprocessing._strata import StratifiedTarget
from skda.preprocessing._tables import replace_features


class Harmonizer(OneToOneFeatureMixin, TransformerMixin, BaseStreamingEstimator):
    """Remove the differences between domains from a table, and keep those between classes.

    Each domain gets one affine map, which gives its measurements the moments of an average source
    with the same class prior. A new domain needs no labels and no refit, and no row's correction
    depends on its own label. A column that is non-negative in the sources, or within [0, 1], stays
    so. See :doc:`/harmonizer`.

    Parameters
    ----------
    correction : {"auto", "columns", "classes"}, default="auto"
        "columns" shifts and scales each column. "classes" then also moves each class, as inferred
        without the domain's labels, to its mean in the average source. "auto" takes that second
        step if the sources' class means differ, unless it clearly harmed held-out sources.
    domain_column : str or list of str, default=None
        The column of `X` that names each row's domain, in place of `groups`. It is no feature, and
        the output leaves it out.
    require_groups : bool, default=True
        Whether `fit` raises if it gets no domains. If not, all rows are then one source.
    random_state : int, RandomState instance or None, default=None
        Seeds the samples of rows and the classifier's random features.

    Attributes
    ----------
    correction_ : {"columns", "classes"}
        The correction in use.
    source_shifts_ : DataFrame
        For each source and harmonised feature, its `shift` from the average source in the feature's
        units, and the ratio of their standard deviations, `scale`.
    validation_ : DataFrame
        For each held-out source, the error of its class means after correcting by `columns` and by
        `classes`, and the error by `chance`, in standard deviations. It has no rows without labels,
        or with one source.
    shifts_ : DataFrame
        Only after `adapt`: the `shift` and `scale` of each harmonised feature in that domain.
    class_prior_ : Series
        Only after `adapt`, and if `y` held classes: their proportions in that domain.
    domains_ : ndarray of shape (n_domains,)
        The names of the sources.
    n_features_in_ : int
        The number of features, without the domain column.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` had names.

    Examples
    --------
    >>> import numpy as np
    >>> from skda import Harmonizer
    >>> rng = np.random.default_rng(0)
    >>> site, ill = np.repeat([0, 1, 2], 2000), rng.random(6000) < 0.3
    >>> X = rng.normal(size=(6000, 2)) + np.c_[4 * ill, 5 * (site == 2)]
    >>> old = site < 2
    >>> harmonizer = Harmonizer(random_state=0).fit(X[old], ill[old], groups=site[old])
    >>> float((X[~old] - harmonizer.transform(X[~old]))[:, 1].mean().round())
    5.0
    """

    __metadata_request__transform = {"groups": True}
    __metadata_request__inverse_transform = {"groups": True}

    _parameter_constraints = {
        **BaseDomainEstimator._parameter_constraints,
        "correction": [StrOptions({"auto", "columns", "classes"})],
    }
    _outcome_type = StratifiedTarget
    _outcome_: StratifiedTarget
    _encoder_: TableEncoder
    _takes_labels = True
    _keeps_missing = True

    def __init__(
        self,
        *,
        correction: str = "auto",
        domain_column: DomainColumn = None,
        require_groups: bool = True,
        random_state: Seed = None,
    ) -> None:
        self.correction = correction
        self.domain_column = domain_column
        self.require_groups = require_groups
        self.random_state = random_state

    def fit(  # type: ignore[override]
        self, X: Table, y: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Self:
        """Learn how the sources differ. If this fails, the estimator stays as it was.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            Raw features: any scale, with missing values, text and categories.
        y : array-like of shape (n_samples,), default=None
            Classes, or a continuous target such as age. Without them, label shift cannot be
            distinguished from a shift of the features, and is removed too.
        groups : array-like of shape (n_samples,), default=None
            The domain of each row. Not needed with `domain_column`.

        Returns
        -------
        self : object
            The fitted transformer.
        """
        return super().fit(X, y, groups)  # type: ignore[arg-type]

    def fit_transform(
        self, X: Table, y: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Table:
        """Return ``fit(X, y, groups).transform(X, groups)``: the harmonised sources."""
        return self.fit(X, y, groups).transform(X, groups)

    def transform(self, X: Table, groups: ArrayLike | None = None) -> Table:
        """Return the rows of each domain in `X`, mapped to the average source.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            Unlabelled rows. The rows of a new domain influence each other's result.
        groups : array-like of shape (n_samples,) or one name, default=None
            The domain of each row. Without it or the domain column, `X` is one new domain.

        Returns
        -------
        harmonised : array or DataFrame of shape (n_samples, n_features)
            The same type of table in the same units, with text and missing values unchanged.
        """
        return self._map_domains(X, groups, self._transform_batch)

    def inverse_transform(self, X: Table, groups: ArrayLike | None = None) -> Table:
        """Return harmonised rows mapped to a source, or to an adapted copy's domain.

        Values that `transform` compressed against a bound are recovered from their last digits, so
        rounding them, also to float32, loses accuracy. The result is clipped to each bound that the
        domain's rows respected.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            Harmonised rows, from any domain.
        groups : array-like of shape (n_samples,) or one name, default=None
            The source to take each row to. An adapted copy needs none.

        Returns
        -------
        original : array or DataFrame of shape (n_samples, n_features)
            The rows that `transform` would turn into `X`.
        """
        check_is_fitted(self)
        if hasattr(self, "feature_names_in_") and isinstance(X, np.ndarray):
            X = pd.DataFrame(X, columns=self.feature_names_in_)
        return self._map_domains(X, groups, self._invert_batch)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[Any]:
        """Return the names of the input's columns, without the domain column."""
        check_is_fitted(self)
        if input_features is not None:
            excluded = list_domain_columns(self._domain_column_)
            input_features = [name for name in np.asarray(input_features) if name not in excluded]
        return super().get_feature_names_out(input_features)

    def _fit(self, sources: Sources, rng: np.random.Generator) -> None:
        with limit_threads():
            model = HarmonizationModel().fit(sources, self._encoder_, self.correction, rng)
        self._model_ = model
        self.correction_ = "classes" if model.corrects_classes else "columns"
        names = pd.Index(self.domains_, name="source", tupleize_cols=False)
        self.validation_ = model.validation.set_axis(names[model.validation.index])
        shifts = [self._tabulate_shifts(correction) for correction in model.corrections]
        index = pd.MultiIndex.from_product([names, shifts[0].index])
        self.source_shifts_ = pd.concat(shifts).set_axis(index)
        self._fit_tracker(sources)

    def _infer(self, batch: Batch) -> tuple[AffineCorrection, FloatArray]:
        if batch.source is not None and batch.class_prior is None:
            return self._model_.corrections[batch.source], self._model_.source_priors[batch.source]
        with limit_threads():
            return self._model_.infer_correction(batch)

    def _predict_rows(
        self, X: FloatArray, inferred: tuple[AffineCorrection, FloatArray]
    ) -> FloatArray:
        return inferred[0].transform(self._model_.measurements.extract_values(X))

    def _pack(self, table: Table) -> FloatArray:
        """Keep the input's units. Only the rows that are classified are scaled."""
        return self._encoder_.pack(table, scaled=False)

    def _encode_rows(self, batch: Batch) -> FloatArray:
        return self._model_.scale_rows(batch).X

    def _predict_strata(self, batch: Batch) -> FloatArray:
        """Classify the harmonised rows by the sources' class mixture."""
        if self._initial_tracker_ is None:
            return np.ones((len(batch.packed), 1))
        packed = batch.packed.copy()
        packed[:, self._model_.measurements.variables] = self._transform_batch(batch)
        return self._initial_tracker_.predict_proba(self._encode_rows(Batch(packed, batch.columns)))

    def _sample_batch(self, batch: Batch) -> Batch:
        """Keep every row, for the moments."""
        return batch

    def _describe(self, inferred: tuple[AffineCorrection, FloatArray]) -> dict[str, Any]:
        correction, prior = inferred
        attributes = {"shifts_": self._tabulate_shifts(correction)}
        if self._outcome_.has_classes:
            attributes["class_prior_"] = pd.Series(prior, self._outcome_.labels)
        return attributes

    def _tabulate_shifts(self, correction: AffineCorrection) -> pd.DataFrame:
        names = self._encoder_.columns.feature_names_by_column[self._model_.measurements.columns]
        return pd.DataFrame(
            {"shift": correction.shift, "scale": correction.std / correction.reference_std},
            pd.Index(names, name="feature"),
        )

    def _transform_batch(self, batch: Batch) -> FloatArray:
        inferred = self._inferred_ if hasattr(self, "_inferred_") else self._infer(batch)
        return self._predict_rows(batch.packed, inferred)

    def _invert_batch(self, batch: Batch) -> FloatArray:
        if hasattr(self, "_inferred_"):
            correction, _ = self._inferred_
        elif batch.source is not None:
            correction = self._model_.corrections[batch.source]
        else:
            raise ValueError(
                "groups must name the source to map the rows to. For a new domain, call "
                "adapt(X_new).inverse_transform."
            )
        return correction.inverse_transform(self._model_.measurements.extract_values(batch.packed))

    def _map_domains(
        self, X: Table, groups: ArrayLike | None, map_batch: Callable[[Batch], FloatArray]
    ) -> Table:
        """Return `X` with the measurements that `map_batch` gives for each of its domains."""
        batch, domains = self._read_batches(X, groups)
        if len(domains) == 1:  # copies of a large table would take most of the time
            values = map_batch(replace(batch, source=domains[0][1]))
        else:
            values = np.empty((len(batch.packed), len(self._model_.measurements.columns)))
            for rows, source in domains:
                values[rows] = map_batch(replace(batch.take(rows), source=source))
        values = self._model_.measurements.restore_sentinels(values, batch.packed)
        table = replace_features(
            X, self._domain_column_, self._model_.measurements.features, values
        )
        if isinstance(table, pd.DataFrame) and table.columns.inferred_type == "string":
            table.columns = pd.Index(self.get_feature_names_out(), table.columns.dtype)
        return table

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
