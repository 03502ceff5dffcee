"""Multi-source domain adaptation for scikit-learn."""

from skda._comparison import Comparison, compare
from skda._dag.classifier import AugmentedDAGClassifier
from skda._dag.graph import AugmentedDAG
from skda._dag.graph.learn import learn_augmented_dag
from skda._dag.regressor import AugmentedDAGRegressor
from skda._drift import ShiftWarning
from skda._evaluation import (
    Assessment,
    Explanation,
    Validation,
    assess,
    explain_predictions,
    validate_model,
)
from skda._manifold import ManifoldReconstructionClassifier
from skda._persistence import load_model, save_model
from skda._selection import select_rows_to_label
from skda.base._wrappers import adapt, partial_adapt
from skda.preprocessing import Harmonizer

__version__ = "0.3.0"

__all__ = [
    "Assessment",
    "AugmentedDAG",
    "AugmentedDAGClassifier",
    "AugmentedDAGRegressor",
    "Comparison",
    "Explanation",
    "Harmonizer",
    "ManifoldReconstructionClassifier",
    "ShiftWarning",
    "Validation",
    "adapt",
    "assess",
    "compare",
    "explain_predictions",
    "learn_augmented_dag",
    "load_model",
    "partial_adapt",
    "save_model",
    "select_rows_to_label",
    "validate_model",
]
