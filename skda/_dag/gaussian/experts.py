"""An augmented DAG with a continuous label, as an expert."""

from typing import Any, Self

import numpy as np
import pandas as pd

from skda._dag.gaussian.model import GaussianModel, Offsets
from skda._dag.graph import AugmentedDAG
from skda._data.sources import Sources
from skda._experts.base import SOURCE_PRIOR, UNINFORMATIVE_PRIOR, Expert, ScoredBatch
from skda._utils.typing import ExpertScores


class GaussianExpert(Expert):
    """The expert `graph`. If the graph `is_binding`, all experts read its Markov blanket only."""

    assumptions = {
        "whole": (SOURCE_PRIOR,),
        "one_class": (UNINFORMATIVE_PRIOR,),
        "filtered": (SOURCE_PRIOR,),
    }
    is_iterative = False

    def __init__(self, graph: AugmentedDAG, is_binding: bool) -> None:
        self.graph, self.is_binding = graph, is_binding

    def fit(self, sources: Sources, rng: np.random.Generator) -> Self:
        self.model = GaussianModel.fit(sources.resample(rng), self.graph, rng)
        self.target = sources.outcome
        self.columns = self.model.blanket.columns if self.is_binding else slice(None)
        return self

    def infer_state(self, batch: ScoredBatch) -> Offsets:
        return self.model.infer_offsets(batch.X, batch.prior.is_representative)

    def get_source_state(self, source: int) -> Offsets:
        return self.model.get_source_offsets(source)

    def predict(self, batch: ScoredBatch, state: Offsets) -> ExpertScores:
        return {
            "graph": self.target.apply_inverse_link(self.model.predict(batch.X, state)[:, None])
        }

    def get_adapted_attributes(self, state: Offsets) -> dict[str, Any]:
        names = pd.Index(self.model.blanket.names, name="feature")
        shifts = pd.DataFrame({"shift": self.model.compute_shifts(state)}, names)
        return {"shifts_": shifts[self.model.movable]}
