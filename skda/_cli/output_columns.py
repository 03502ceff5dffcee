"""The columns that `skda predict` writes, for classification and regression."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from skda._cli.limits import LIMITS
from skda._evaluation import explain_predictions
from skda._utils.typing import BoolArray, FloatArray


@dataclass(frozen=True)
class OutputColumns:
    """The requested output. A regressor has no `classes`, and `features` are those to explain."""

    classes: list[str] | None
    coverage: float | None
    class_conditional: bool
    features: list[str]
    seed: int

    @property
    def header(self) -> list[str]:
        names = ["prediction", *(f"p({name})" for name in self.classes or [])]
        if self.coverage:
            names += ["set"] if self.classes else ["low", "high"]
        return names + ["base"] * bool(self.features) + [f"shap({name})" for name in self.features]

    def predict(self, adapted: Any, X: pd.DataFrame) -> pd.DataFrame:
        """Return an adapted copy's predictions, with any sets or intervals."""
        if self.classes:
            classes, proba = adapted.classes_, adapted.predict_proba(X)
            labels = pd.Categorical.from_codes(proba.argmax(axis=1), classes)
            columns = [labels, *_round_significant(proba).T]
            if self.coverage:
                membership = adapted.predict_set(
                    X, coverage=self.coverage, class_conditional=self.class_conditional
                )
                columns.append(_format_sets(membership, classes))
        else:
            columns = [adapted.predict(X)]
            if self.coverage:
                columns.extend(adapted.predict_interval(X, coverage=self.coverage).T)
        return pd.DataFrame(dict(zip(self.header, columns, strict=False)))

    def explain(self, adapted: Any, X: pd.DataFrame, background: pd.DataFrame) -> FloatArray:
        """Return each row's base value and Shapley values.

        They are those of the second of 2 classes, or of the predicted one of more.
        """
        parts = [np.empty((0, 1 + len(self.features)))]
        for start in range(0, len(X), LIMITS.explained_rows):
            rows = X.iloc[start : start + LIMITS.explained_rows]
            explanation = explain_predictions(
                adapted, rows, background=background, random_state=self.seed
            )
            values, base_values, _ = explanation._select_class(None)
            parts.append(np.c_[base_values, values])
        return np.concatenate(parts)


def _round_significant(proba: FloatArray, digits: int = 7) -> FloatArray:
    """Round to significant `digits`. Only tiny values use string formatting, which is slow."""
    tiny = proba < 1e-15  # their scale would be above 1e22, the greatest exact power of ten
    scale = 10 ** (digits - 1 - np.floor(np.log10(np.where(tiny, 1, proba))))
    rounded = np.round(proba * scale) / scale
    rounded[tiny] = np.char.mod(f"%.{digits}g", proba[tiny]).astype(float)
    return rounded


def _format_sets(membership: BoolArray, classes: Any) -> np.ndarray:
    """Return each set as "{a, b}", which no spreadsheet parses as a number or a date."""
    sets, codes = np.unique(membership, axis=0, return_inverse=True)
    return np.array([f"{{{', '.join(classes[mask])}}}" for mask in sets], dtype=object)[
        codes.ravel()
    ]
