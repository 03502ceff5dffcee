"""The interface between a model and the stacked ensemble that weights it.

Label shift and a shift of the features look alike in a batch's mean. So an expert can infer its
state under two assumptions: that the batch is representative, with class proportions like the
sources' (`SOURCE_PRIOR`), and that it may have any proportions (`UNINFORMATIVE_PRIOR`). Each
constant is the suffix of the resulting scores' names.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from skda._data.batch import Batch
from skda._data.sources import Sources
from skda._numerics.class_prior import ClassPriorAssumption
from skda._numerics.ragged import RaggedLayout, concatenate_batches
from skda._utils.typing import BoolArray, ExpertScores, FloatArray, IntArray

SOURCE_PRIOR, UNINFORMATIVE_PRIOR = "", "_free"


@dataclass(frozen=True)
class ScoredBatch:
    """The rows of one domain, as an `Expert` receives them.

    Parameters
    ----------
    X : ndarray of shape (n_rows, n_columns)
        The encoded rows, with units converted and missing values imputed.
    original : Batch
        The same rows before those corrections.
    excluded : ndarray of bool, of shape (n_columns,)
        The columns that were imputed in every row, and so are no evidence about the domain.
    pooled : dict of ndarray
        The scores of the experts that do not adapt, by name.
    prior : ClassPriorAssumption
        During inference only: the Dirichlet `concentration` of the class proportions, their
        `initial_proportions`, and whether the batch `is_representative`.
    statistics : BatchStatistics
        During inference only: what the gate computed from the batch.
    """

    X: FloatArray
    original: Batch
    excluded: BoolArray
    pooled: ExpertScores
    prior: Any = None
    statistics: Any = None

    def take(self, rows: IntArray | BoolArray | slice) -> Self:
        """Return some of the rows."""
        pooled = {name: scores[rows] for name, scores in self.pooled.items()}
        return replace(self, X=self.X[rows], original=self.original.take(rows), pooled=pooled)


def concatenate_rows(
    batches: Sequence[ScoredBatch],
) -> tuple[RaggedLayout, FloatArray, FloatArray, ClassPriorAssumption]:
    """Return the batches' layout, their flat rows, their mean pooled scores and their priors."""
    layout, X = concatenate_batches([batch.X for batch in batches])
    pooled = np.concatenate([list(batch.pooled.values()) for batch in batches], axis=1).mean(axis=0)
    return layout, X, pooled, ClassPriorAssumption.stack_batches([b.prior for b in batches])


class Expert(ABC):
    """A model of the sources that gives one or more named scores for the rows of a domain.

    Scores have shape (n_rows, n_classes) and are finite log-probabilities, or have shape
    (n_rows, 1) and are standardised labels. A name means the same whatever the expert was fitted
    on. A fitted expert never changes: all that it infers about a domain is in the state.

    A subclass supplies `fit` and `predict`, and `infer_state` if it adapts. To be saved by
    :func:`skda.save_model`, it and its state hold only arrays, plain values and dataclasses.
    """

    columns: IntArray | slice = slice(None)
    """The encoded columns that it reads."""
    assumptions: Mapping[str, tuple[str, ...]] = {
        "whole": (SOURCE_PRIOR,),
        "skewed": (UNINFORMATIVE_PRIOR,),
        "filtered": (SOURCE_PRIOR, UNINFORMATIVE_PRIOR),
    }
    """For each shift type in which it has a weight, the assumptions under which it is inferred."""
    posterior_names: Collection[str] = ()
    """Its scores that are posteriors under a model of the domain. `assess` takes their mean for
    the rows' unknown labels, and takes the prediction itself if there is none."""
    preferred_batch_rows: int = 0
    """If the ensemble infers from a smaller sample of a batch, it is enlarged to this size."""
    is_iterative: bool = True
    """Whether inference is costly enough to skip under an improbable assumption."""

    @abstractmethod
    def fit(self, sources: Sources, rng: np.random.Generator) -> Self:
        """Fit on sources that have no missing values, and a row of every class."""

    def infer_state(self, batch: ScoredBatch) -> Any:
        """Return the parameters of the batch's domain, given ``batch.prior``."""
        return None

    def infer_states(
        self, batches: Sequence[ScoredBatch], max_iter: int | None
    ) -> list[tuple[Any, ExpertScores]]:
        """Return each batch's state and scores. Override it to vectorise over the batches.

        Cross-validation needs only an approximate state, and limits it to `max_iter` iterations.
        """
        pairs = [(batch, self.infer_state(batch)) for batch in batches]
        return [(state, self.predict(batch, state)) for batch, state in pairs]

    def get_source_state(self, source: int) -> Any:
        """Return the state of a source as its labelled rows gave it, or None if there is none."""
        return None

    @abstractmethod
    def predict(self, batch: ScoredBatch, state: Any) -> ExpertScores:
        """Return the scores by name, each row's from that row alone. The last is the main one."""

    def get_adapted_attributes(self, state: Any) -> dict[str, Any]:
        """Return the public attributes of an adapted copy."""
        return {}

    def format_score_name(self, name: str, assumption: str) -> str:
        """Return the name that one of its scores has in `weights_`."""
        return name + assumption
