"""A network on the pooled sources, and its domain-adversarial training."""

import copy
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from skda._data.sources import Sources
from skda._nn.images import ImageTrunk, shift_images
from skda._nn.layers import Linear
from skda._nn.settings import Settings
from skda._nn.training import Trainer, require_device, use_default_modes
from skda._numerics.weights import normalize_group_weights
from skda._utils.typing import FloatArray


@dataclass(frozen=True)
class AdversarialOptions:
    """The mini-batches and learning rates of adversarial training."""

    min_source_rows: int = 8
    """The minimum number of rows of each source in a mini-batch."""
    feature_lr_factor: float = 0.5
    head_lr_factor: float = 3.0
    """The domain head must converge faster than the features change."""


OPTIONS = AdversarialOptions()


class Classifier(nn.Module):
    """Features and a linear head: a perceptron for tables, and the CGAN's trunk for images."""

    def __init__(
        self, sources: Sources, shape: tuple[int, ...] | None, width: int, rng: np.random.Generator
    ) -> None:
        super().__init__()
        self.shape = shape
        self.trunk = (
            ImageTrunk(shape, width, rng)
            if shape
            else nn.Sequential(
                Linear(sources.X.shape[1], width, rng),
                nn.ReLU(),
                Linear(width, width, rng),
                nn.ReLU(),
            )
        )
        self.head = Linear(width, sources.n_classes, rng, spectral=shape is not None)

    def forward(self, rows: Tensor) -> Tensor:
        return self.head(self.trunk(rows))

    def make_input_loader(self, X: FloatArray, trainer: Trainer) -> Callable[[Tensor], Tensor]:
        """Return a function from row indices to training inputs, in which images are shifted."""
        shape = self.shape
        if shape is None:
            return trainer.to_tensor(X).__getitem__
        images = trainer.to_tensor(X, trainer.image_type)
        return lambda rows: shift_images(images[rows], shape, trainer.sample_uniform(len(rows), 2))


@dataclass(frozen=True)
class AdversarialObjective:
    """How a domain-adversarial method combines its losses."""

    variant: str
    """Either "pooled" (DANN), or "hard" or "soft" (MDAN)."""
    domain_weight: float
    gamma: float = 1.0

    def combine_losses(self, label_loss: Tensor, domain_loss: Tensor) -> Tensor:
        """Return the objective, from both losses in each source."""
        if self.variant == "soft":
            losses = label_loss + self.domain_weight * domain_loss
            return (self.gamma * losses).logsumexp(dim=0) / self.gamma
        return label_loss.amax() + self.domain_weight * domain_loss.amin()

    def make_head(self, width: int, n_sources: int, rng: np.random.Generator) -> nn.Module:
        if self.variant == "pooled":
            return nn.Sequential(Linear(width, width, rng), nn.ReLU(), Linear(width, 1, rng))
        return Linear(width, n_sources, rng)


def reverse_gradient(x: Tensor, strength: Tensor) -> Tensor:
    """Return `x`, through which gradients flow back multiplied by ``-strength``."""
    return x.detach() - strength * (x - x.detach())


@use_default_modes()
def fit_pooled_network(
    sources: Sources, shape: tuple[int, ...] | None, settings: Settings, seed: int
) -> Classifier:
    """Train a classifier by cross-entropy on all the sources' rows."""
    require_device(settings.device)
    classifier = Classifier(sources, shape, settings.width, np.random.default_rng(seed))
    trainer = Trainer([classifier], settings, seed)
    load, y = (
        classifier.make_input_loader(sources.X, trainer),
        trainer.to_tensor(sources.y, torch.long),
    )
    weight = trainer.to_tensor(sources.weight)
    step_optimiser = trainer.make_optimiser_step({classifier: 1.0})

    def take_step() -> Tensor:
        rows = trainer.sample_integers(len(y), settings.batch_size)
        losses = F.cross_entropy(classifier(load(rows)), y[rows], reduction="none")
        step_optimiser(loss := (weight[rows] * losses).mean())
        return loss

    trainer.run(take_step, settings.steps, sources)
    return classifier


@use_default_modes()
def train_adversarially(
    pooled: Classifier,
    sources: Sources,
    X_target: FloatArray,
    objective: AdversarialObjective,
    settings: Settings,
    seed: int,
) -> Classifier:
    """Train a copy of `pooled` so that its features do not separate source and target rows."""
    domain = 0 * sources.domain if objective.variant == "pooled" else sources.domain
    n_sources = int(domain.max()) + 1
    classifier = copy.deepcopy(pooled)
    head = objective.make_head(settings.width, n_sources, np.random.default_rng(seed))
    trainer = Trainer([classifier, head], settings, seed)
    load_source, load_target = (
        classifier.make_input_loader(X, trainer) for X in (sources.X, X_target)
    )
    y, sample_rows = trainer.to_tensor(sources.y, torch.long), trainer.make_row_sampler(domain)
    # For the domain loss, each source's weights are normalised to match the target's.
    weight, relative = map(
        trainer.to_tensor, (sources.weight, normalize_group_weights(sources.weight, domain))
    )
    per_source = max(settings.batch_size // n_sources, OPTIONS.min_source_rows)
    source_index = trainer.to_tensor(np.repeat(np.arange(n_sources), per_source), torch.long)
    lr_factors = {classifier: OPTIONS.feature_lr_factor, head: OPTIONS.head_lr_factor}
    step_optimiser = trainer.make_optimiser_step(lr_factors, momentum=0.5)

    def take_step() -> Tensor:
        rows, target_rows = (
            sample_rows(source_index),
            trainer.sample_integers(len(X_target), settings.batch_size),
        )
        features = classifier.trunk(torch.cat([load_source(rows), load_target(target_rows)]))
        label_loss = weight[rows] * F.cross_entropy(
            classifier.head(features[: len(rows)]), y[rows], reduction="none"
        )
        # Unnormalised features would grow without bound, to make the head confidently wrong.
        normalised = F.layer_norm(features, features.shape[1:])
        logits = head(reverse_gradient(normalised, torch.tanh(5 * trainer.progress)))
        source_loss = relative[rows, None] * F.softplus(
            logits[: len(rows)].gather(1, source_index[:, None])
        )
        target_loss = F.softplus(-logits[len(rows) :])
        loss = objective.combine_losses(
            label_loss.view(n_sources, -1).mean(dim=1),
            source_loss.view(n_sources, -1).mean(dim=1) + target_loss.mean(dim=0),
        )
        step_optimiser(loss)
        return loss

    trainer.run(take_step, settings.steps, (sources, X_target, objective))
    return classifier
