"""The result of a comparison, and its export formats."""

import json
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from skda._comparison.predictions import decode_table, encode_table
from skda._comparison.report import make_sections, render_report
from skda._comparison.scores import Scores
from skda._data.frames import convert_to_pandas
from skda._display import markup
from skda._display.files import check_suffix, format_csv, write_atomically
from skda._display.html import render_fragment
from skda._evaluation import Validation, validate_predictions

JSON_VERSION = 3
"""Version 2 lacks the predictions, and version 1 the setting too."""
FORMATS = {
    ".csv": "to_csv",
    ".md": "to_markdown",
    ".tex": "to_latex",
    ".html": "to_html",
    ".json": "to_json",
}


class Comparison(Scores):
    """The result of :func:`skda.compare`. It prints as a table, in a terminal or a notebook.

    Parameters
    ----------
    runs : DataFrame
        As the attribute. Two comparisons' runs can be concatenated into a new one.
    metrics : sequence of str
        The columns of `runs` that hold scores. Greater is better.
    reference : str, default=None
        The method that the others are tested against. By default, the first.
    setting : dict of str to str, default=None
        Metadata that the reports show below their tables. `compare` records the label's name,
        the seed and the versions of the libraries.
    predictions : DataFrame, default=None
        A row per held-out row, method and repeat, with the index of `X`. The columns are `method`,
        `target`, `repeat`, the position `row` in `X`, `y`, `prediction`, and `proba_<class>`.
    classes : array-like, default=None
        The sorted classes. None in regression.
    n_samples : int, default=None
        The number of rows of `X`.

    Attributes
    ----------
    runs : DataFrame of shape (n_targets * n_repeats * n_methods, 8 + n_metrics)
        The columns are `method`, `target`, `repeat`, one per metric, `fit_time` and `score_time`
        in seconds, the target's `n_rows`, the tuned `params`, and the `error` of a failed run.
    """

    def __init__(
        self,
        runs: pd.DataFrame,
        metrics: Sequence[str],
        reference: str | None = None,
        setting: Mapping[str, str] | None = None,
        predictions: pd.DataFrame | None = None,
        classes: ArrayLike | None = None,
        n_samples: int | None = None,
    ) -> None:
        super().__init__(runs, metrics, reference, setting)
        self.predictions = predictions
        self.classes = None if classes is None else np.asarray(classes)
        self.n_samples = n_samples

    def validate(
        self,
        method: str | None = None,
        *,
        by: Any = None,
        threshold: float | None = None,
        pos_label: Any = None,
        repeat: int = 0,
    ) -> Validation:
        """Return the report of :func:`skda.validate_model` on a method's held-out predictions.

        This is internal-external cross-validation. Nothing is fitted again.

        Parameters
        ----------
        method : str, default=None
            By default, the reference.
        by : array-like, Series or DataFrame, default=None
            The variables that define subgroups, with a value for each row of `X`, in its order.
        threshold : float, default=None
            With 2 classes, the probability from which a row is classified as an event.
        pos_label : object, default=None
            Of 2 classes, the event. By default, the second.
        repeat : int, default=0
            The repeat to use. Repeats share rows, so they cannot be pooled.

        Returns
        -------
        validation : Validation
            Its domains are the targets.
        """
        method = self.reference if method is None else method
        rows = self._select_predictions(method, repeat)
        if by is not None:
            by = convert_to_pandas(by)
            if isinstance(by, str) or len(by) != (self.n_samples or len(by)):
                raise ValueError(
                    f"by must have one value per row of X ({self.n_samples}), as in by=X['sex']."
                )
            by = (by.iloc if hasattr(by, "iloc") else np.asarray(by))[rows["row"].to_numpy()]
        classes, labels = self.classes, [] if self.classes is None else self.classes.tolist()
        if pos_label is not None:
            if pos_label not in labels:
                raise ValueError(f"pos_label must be None or in {labels}; got {pos_label!r}.")
            classes = np.array(sorted(labels, key=lambda label: label == pos_label))
        names = [] if classes is None else [f"proba_{label}" for label in classes]
        proba = rows.reindex(columns=names).to_numpy(dtype=float)
        return validate_predictions(
            rows["y"].to_numpy(),
            predictions=rows["prediction"].to_numpy(),
            proba=None if np.isnan(proba).all() else proba,
            classes=classes,
            groups=rows["target"].to_numpy(),
            by=by,
            threshold=threshold,
            index=rows.index,
            name=method,
        )

    def _select_predictions(self, method: str, repeat: int) -> pd.DataFrame:
        """Return a method's predictions in the order of `X`, and raise if a target has none."""
        if method not in self.methods:
            raise ValueError(f"{method!r} is not a method. Choose among {self.methods}.")
        if repeat not in set(self.runs["repeat"]):
            raise ValueError(f"repeat must be at most {self.runs['repeat'].max()}; got {repeat!r}.")
        if (table := self.predictions) is None:
            raise ValueError(
                "This comparison holds no predictions: it was saved by skda 0.2 or earlier, or "
                "every run failed. Run compare again."
            )
        rows = table[(table["method"] == method) & (table["repeat"] == repeat)]
        targets = self.runs["target"].drop_duplicates()
        if failed := targets[~targets.isin(rows["target"])].tolist():
            raise ValueError(
                f"{method} has no predictions for the targets {failed}. See runs['error'], and "
                "correct the cause or exclude them with targets=."
            )
        return rows.sort_values("row")

    def to_csv(self) -> str:
        """Return `runs` as CSV. Text that a spreadsheet would run gets a leading apostrophe."""
        return format_csv(self.runs)

    def to_markdown(self) -> str:
        """Return the printed tables and notes as Markdown."""
        return markup.format_markdown(make_sections(self))

    def to_latex(self) -> str:
        """Return the printed tables and notes as LaTeX, for the booktabs package."""
        return markup.format_latex(make_sections(self))

    def to_html(self) -> str:
        """Return a report with tables and plots, as one page that loads nothing else."""
        return render_report(self)

    def to_json(self) -> str:
        """Return the whole result as JSON text, with a format version."""
        finite = self.runs.replace({np.inf: "inf", -np.inf: "-inf"})
        runs = finite.astype(object).where(finite.notna(), None).to_dict("records")
        fields = {"metrics": self.metrics, "reference": self.reference, "setting": self.setting}
        document = {"version": JSON_VERSION, **fields, "runs": runs}
        if self.predictions is not None:
            document["n_samples"] = self.n_samples
            document["classes"] = None if self.classes is None else self.classes.tolist()
            document["predictions"] = encode_table(self.predictions)
        return json.dumps(document, ensure_ascii=False, default=str)

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Read the text that `to_json` wrote."""
        fields: Any = json.loads(text)
        if isinstance(fields, dict) and fields.get("version", 1) not in (1, 2, JSON_VERSION):
            raise ValueError(
                f"This comparison has format version {fields['version']!r}, and this skda reads "
                f"versions up to {JSON_VERSION}. Upgrade skda."
            )
        if not isinstance(fields, dict) or not {"version", "metrics", "runs"} <= fields.keys():
            raise ValueError("This JSON is not a comparison. Pass what to_json or save wrote.")
        return cls(
            pd.DataFrame(fields["runs"]),
            fields["metrics"],
            fields.get("reference"),
            fields.get("setting"),
            decode_table(fields["predictions"]) if "predictions" in fields else None,
            fields.get("classes"),
            fields.get("n_samples"),
        )

    def save(self, path: str | PathLike[str]) -> None:
        """Write a .csv, .md, .tex, .html or .json file atomically."""
        suffix = check_suffix(path, FORMATS)
        write_atomically(path, getattr(self, FORMATS[suffix])())

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read a .json file that `save` wrote."""
        return cls.from_json(Path(path).read_text(encoding="utf-8"))

    def __repr__(self) -> str:
        return markup.format_text(make_sections(self))

    def _repr_html_(self) -> str:
        return render_fragment(make_sections(self))
