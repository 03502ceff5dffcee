"""The image model, behind the estimator's model interface."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from skda._dag.images.cgan import Domain, ImageAdapter
from skda._data.batch import Batch
from skda._nn.settings import MAX_TARGET_ROWS
from skda._stacking.interface import DomainModel
from skda._utils.typing import FloatArray


class ImageState(NamedTuple):
    """The networks that were trained on a domain, or None without adaptation."""

    theta: Domain | None


@dataclass(frozen=True)
class ImageModel(DomainModel):
    """The networks alone. There is no cross-validation, since each fold would train them again."""

    method: ImageAdapter
    is_adaptive: bool
    held_out = ()
    max_batch_rows = MAX_TARGET_ROWS

    def infer_state(self, batch: Batch) -> ImageState:
        if batch.labelled is not None or batch.class_prior is not None:
            raise ValueError(
                "The image model adapts without labels, and takes neither y nor class_prior. Add "
                "the labelled images to the sources, and fit again."
            )
        return ImageState(
            self.method.infer_domain(batch.X, batch.source) if self.is_adaptive else None
        )

    def predict(self, batch: Batch, state: ImageState) -> FloatArray:
        return self.method.predict_proba(batch.X, state.theta)

    def get_adapted_attributes(self, state: ImageState) -> dict[str, Any]:
        return self.method.get_adapted_attributes(state.theta)
