"""What the reports of `assess` and `validate_model` share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

from skda._display.files import check_suffix, write_atomically
from skda._display.html import Block, Paragraph, render_fragment, render_page
from skda._display.markup import Section, format_text
from skda._display.style import shorten_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

SCORE_TITLES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "precision": "Precision",
    "f1": "F1",
    "ppv": "Positive predictive value",
    "npv": "Negative predictive value",
    "roc_auc": "ROC AUC",
    "average_precision": "Average precision",
    "brier_score": "Brier score",
    "log_loss": "Log loss",
    "calibration_slope": "Calibration slope",
    "calibration_intercept": "Calibration intercept",
    "observed_expected_ratio": "Observed / expected",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
}


class Report(ABC):
    """A result that prints as text, displays in a notebook, and saves as an HTML page."""

    estimator: str
    versions: str

    @abstractmethod
    def _build_report(self, with_plots: bool) -> tuple[str, list[Block]]:
        """Return the title and the content."""

    def to_html(self) -> str:
        """Return the report with plots, as one page that loads nothing else."""
        title, blocks = self._build_report(with_plots=True)
        return render_page(title, blocks, f"{self.estimator}, with {self.versions}.")

    def save(self, path: str | PathLike[str]) -> None:
        """Write `to_html` to a file, atomically."""
        check_suffix(path, (".html", ".htm"))
        write_atomically(path, self.to_html())

    def __repr__(self) -> str:
        return format_text(self._build_sections())

    def _repr_html_(self) -> str:
        return render_fragment(self._build_sections())

    def _build_sections(self) -> list[Section]:
        title, blocks = self._build_report(with_plots=False)
        summary = [block.text for block in blocks if isinstance(block, Paragraph)]
        return [Section(title, [], summary), *(b for b in blocks if isinstance(b, Section))]


def create_figure(width: float, height: float, panel_count: int = 1) -> tuple[Figure, list[Axes]]:
    """Return a figure outside pyplot, and its row of axes that share the y axis."""
    from matplotlib.figure import Figure

    figure = Figure((width, height), layout="constrained")
    axes = list(figure.subplots(1, panel_count, sharey=True, squeeze=False)[0])
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
        ax.grid(axis="x", color="0.92")
        ax.set_axisbelow(True)
    return figure, axes


def label_rows(ax: Axes, labels: Sequence[Any] | Any) -> None:
    """Put `labels` at y = 0, 1, ..., from top to bottom."""
    names = [shorten_label(label, 30) for label in labels]
    ax.set_yticks(range(len(names)), names, parse_math=False)
    ax.set_ylim(len(names) - 0.5, -0.5)
