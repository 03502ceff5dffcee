"""The predictions on held-out domains: collecting them, tabulating them, and their JSON form."""

from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skda._utils.typing import IntArray, Table
from skda.base import BaseDomainClassifier


class CachedModel:
    """A proxy that computes each kind of prediction for `X` once, however many scorers ask."""

    def __init__(self, model: Any, X: Table) -> None:
        self.model, self._X = model, X
        self._outputs: dict[str, Any] = {}

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self.model, name)
        return (
            self._add_cache(name, attribute) if name in ("predict", "predict_proba") else attribute
        )

    def _add_cache(self, name: str, method: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(method)
        def predict(X: Table) -> Any:
            if X is not self._X:
                return method(X)
            if name == "predict" and isinstance(self.model, BaseDomainClassifier):
                return self.classes_[self.predict_proba(X).argmax(axis=1)]  # adapts only once
            if name not in self._outputs:
                self._outputs[name] = method(X)
            return self._outputs[name]

        return predict


def collect_outputs(model: Any, X: Table, classes: NDArray[Any] | None) -> dict[str, NDArray[Any]]:
    """Return `prediction` and any `proba` as numbers. Both refer to the order of `classes`."""
    predictions = np.reshape(model.predict(X), X.shape[0])
    if classes is None:
        return {"prediction": predictions.astype(float)}
    codes = {label: code for code, label in enumerate(classes.tolist())}
    outputs: dict[str, Any] = {
        "prediction": np.array([codes[label] for label in predictions.tolist()])
    }
    if hasattr(model, "predict_proba"):
        outputs["proba"] = np.zeros((len(predictions), len(classes)))
        outputs["proba"][:, [codes[label] for label in model.classes_]] = model.predict_proba(X)
    return outputs


def tabulate_predictions(
    runs: Iterable[tuple[dict[str, Any], IntArray]],
    y: NDArray[Any],
    classes: NDArray[Any] | None,
    index: pd.Index,
) -> pd.DataFrame | None:
    """Return `Comparison.predictions`, from each run's record and the positions of its rows."""
    tables = []
    for record, rows in runs:
        if outputs := record.get("outputs"):
            predictions = np.asarray(outputs["prediction"])
            columns = {key: record[key] for key in ("method", "target", "repeat")}
            columns |= {"row": rows, "y": y[rows]}
            columns["prediction"] = predictions if classes is None else classes[predictions]
            if classes is not None and "proba" in outputs:
                names = (f"proba_{label}" for label in classes)
                columns |= zip(names, np.transpose(outputs["proba"]), strict=True)
            tables.append(pd.DataFrame(columns))
    if not tables:
        return None
    table = pd.concat(tables)
    return table.set_axis(index[table["row"].to_numpy()])


def encode_table(table: pd.DataFrame) -> dict[str, Any]:
    """Return a table as JSON values: the name, dtype and values of each level and column."""
    levels = [table.index.get_level_values(i) for i in range(table.index.nlevels)]
    return {
        "index": [_encode_column(level.to_series()) for level in levels],
        "columns": [_encode_column(column) for _, column in table.items()],
    }


def decode_table(fields: dict[str, Any]) -> pd.DataFrame:
    """Invert `encode_table`."""
    levels, columns = (
        [pd.Series(c["values"], name=c["name"], dtype=object).astype(c["dtype"]) for c in entries]
        for entries in (fields["index"], fields["columns"])
    )
    index = pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else pd.Index(levels[0])
    return pd.concat(columns, axis=1).set_axis(index)


def _encode_column(column: pd.Series) -> dict[str, Any]:
    if isinstance(column.dtype, pd.CategoricalDtype | pd.IntervalDtype | pd.ArrowDtype):
        column = pd.Series(column.tolist(), name=column.name, dtype=object)
    cells = column.astype(object).where(column.notna(), None)
    values = [_encode_value(cell) for cell in cells.tolist()]
    return {"name": _encode_value(column.name), "dtype": str(column.dtype), "values": values}


def _encode_value(value: Any) -> Any:
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    is_finite = isinstance(value, float) and abs(value) < np.inf
    return value if is_finite or isinstance(value, str | int | None) else str(value)
