"""The target of `Harmonizer`: class labels, continuous labels or none, as strata."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from skda._data.targets import ClassificationTarget, check_labels, is_continuous
from skda._utils.typing import FloatArray, IntArray
from skda.preprocessing._options import OPTIONS


@dataclass(frozen=True)
class StratifiedTarget(ClassificationTarget):
    """The classes, the quantile bins of a continuous target, or one stratum without labels."""

    has_classes: bool = True

    @classmethod
    def read(cls, y: ArrayLike | None, n_rows: int) -> tuple[Self, IntArray]:
        if y is None:
            return cls(np.arange(1), has_classes=False), np.zeros(n_rows, dtype=int)
        labels = check_labels(y, n_rows)
        if not is_continuous(labels):
            return super().read(labels, n_rows)
        n_strata = np.clip(n_rows // OPTIONS.min_stratum_rows, 2, OPTIONS.max_strata)
        ranks = pd.Series(labels).rank(pct=True).to_numpy()
        strata, codes = np.unique(np.ceil(n_strata * ranks), return_inverse=True)
        return cls(np.arange(len(strata)), has_classes=False), codes

    def encode_partial_labels(self, y: ArrayLike, n_rows: int) -> FloatArray:
        raise ValueError(
            "y must be None, since a Harmonizer's correction does not use labels. If the domain's "
            "class proportions are known, pass them as class_prior."
        )

    def encode_class_prior(self, class_prior: Any) -> FloatArray:
        if not self.has_classes:
            raise ValueError(
                "class_prior must be None unless the Harmonizer was fitted on classes."
            )
        return super().encode_class_prior(class_prior)
