"""A fitted model in a file, with the layout and the dialect in which to read new files."""

import copy
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple, Self

from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)

from skda._cli.sources import Layout
from skda._cli.text_file import Dialect
from skda._persistence import is_model_file, read_model_file, write_model_file
from skda._persistence.tree_conversion import ConvertedTrees, convert_tree_model


class Fitted(NamedTuple):
    """A model, and how its source files were read."""

    model: Any
    layout: Layout
    dialect: Dialect

    def save(self, path: Path) -> None:
        metadata = {"layout": asdict(self.layout), "dialect": asdict(self.dialect)}
        write_model_file(path, _replace_scikit_learn_trees(self.model), metadata)

    @classmethod
    def load(cls, path: Path) -> Self:
        model, metadata = read_model_file(path)
        if "layout" not in metadata:
            raise ValueError(
                f"{path} was written by skda.save_model, and does not say how to read files. Open "
                "it with skda.load_model, or fit the model with --save-model."
            )
        return cls(model, Layout(**metadata["layout"]), Dialect(**metadata["dialect"]))


def refuse_to_replace_data(path: Path) -> None:
    """Raise if `path` holds anything but a model, as when the name of the model was omitted."""
    if path.exists() and path.stat().st_size and not is_model_file(path):
        raise ValueError(f"{path} exists and is not a model. Choose another name for it.")


def _replace_scikit_learn_trees(model: Any) -> Any:
    """Return the method `forest` or `boosting` in a form that any scikit-learn version reads."""
    forests = RandomForestClassifier | RandomForestRegressor
    boosting = HistGradientBoostingClassifier | HistGradientBoostingRegressor
    if isinstance(getattr(model, "_model_", None), forests | boosting):
        model = copy.copy(model)
        model._model_ = ConvertedTrees(convert_tree_model(model._model_))
    return model
