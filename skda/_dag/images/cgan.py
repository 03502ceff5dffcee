"""The label → image mechanism, as a conditional GAN with twin auxiliary classifiers."""

import copy
import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from skda._dag.images.generator import NOISE_SIZE, THETA_SIZE, ImageGenerator
from skda._data.sources import Sources
from skda._nn.images import ImageTrunk, shift_images
from skda._nn.layers import Linear, Posterior, draw_normal
from skda._nn.settings import MIN_ROWS_PER_CLASS, Settings
from skda._nn.training import Trainer, find_device, predict_proba, require_device, use_default_modes
from skda._numerics.weights import normalize_group_weights
from skda._stacking.source_matching import SourceEmbeddings
from skda._utils.typing import FloatArray, IntArray


@dataclass(frozen=True)
class ImageCGANOptions:
    """The loss weights and schedule that are not in `network_params`."""

    pretraining_fraction: float = 0.25
    """The steps on the sources alone, relative to those with the target."""
    classifier_weight: float = 0.25
    """The weight of the classifiers, relative to the critic, in the generator's loss."""
    twin_weight: float = 0.5
    """Below 1, so that an image of the wrong class increases the generator's loss."""
    prior_update_rate: float = 0.002
    """The rate of the moving average of the target's class prior. With the sources' prior, the
    generator would give images of the target's frequent classes the labels of its rare ones."""
    max_embedding_rows: int = 5000


OPTIONS = ImageCGANOptions()


class Discriminator(nn.Module):
    """One trunk under a critic, a classifier, and its twin that sees generated images only."""

    def __init__(
        self,
        shape: tuple[int, ...],
        n_domains: int,
        n_classes: int,
        width: int,
        rng: np.random.Generator,
    ) -> None:
        super().__init__()
        self.n_domains = n_domains
        self.trunk = ImageTrunk(shape, width, rng)
        self.classifier = Linear(width, n_classes, rng, spectral=True)
        self.twin = Linear(width, n_classes, rng, spectral=True)
        self.critic = nn.Sequential(
            Linear(width, 2 * width, rng, spectral=True),
            nn.ReLU(),
            Linear(2 * width, n_domains + n_classes, rng, spectral=True),
        )

    def forward(self, rows: Tensor) -> Tensor:
        return self.classifier(self.trunk(rows))

    def compute_critic_score(self, features: Tensor, domain: Tensor, y: Tensor) -> Tensor:
        """Return the sum of the critic's heads for each image's domain and class."""
        heads = torch.stack([domain, self.n_domains + y], dim=1)
        return self.critic(features).gather(1, heads).sum(dim=1)


class ImageCGAN(nn.Module):
    """The networks, and each domain's θ and class proportions. The last domain is the target."""

    class_prior: Tensor

    def __init__(
        self, shape: tuple[int, ...], counts: FloatArray, width: int, rng: np.random.Generator
    ) -> None:
        super().__init__()
        counts = np.vstack([counts, counts.sum(axis=0)])
        n_domains, n_classes = counts.shape
        self.generator = ImageGenerator(shape, n_classes, width, rng)
        self.posterior = Posterior(draw_normal(rng, n_domains, THETA_SIZE, scale=2), log_scale=-2.3)
        self.discriminator = Discriminator(shape, n_domains, n_classes, width, rng)
        self.register_buffer("class_prior", torch.tensor(counts / counts.sum(1)[:, None]).float())

    def compute_generator_loss(
        self, fake: Tensor, y: Tensor, domain: Tensor, n_rows: int
    ) -> Tensor:
        """Return the loss of generated images, and of θ given `n_rows` real ones."""
        features = self.discriminator.trunk(fake)
        class_loss = F.cross_entropy(self.discriminator.classifier(features), y)
        twin_loss = F.cross_entropy(self.discriminator.twin(features), y)
        return (
            OPTIONS.classifier_weight * (class_loss - OPTIONS.twin_weight * twin_loss)
            - self.discriminator.compute_critic_score(features, domain, y).mean()
            + self.posterior.compute_kl().sum() / n_rows
        )


class Domain(NamedTuple):
    """Networks that have been trained on a domain, and its index in them."""

    model: ImageCGAN
    number: int


class ImageAdapter:
    """The networks after training on the sources, and the source images for further training."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @use_default_modes()
    def fit(self, sources: Sources, shape: tuple[int, ...], rng: np.random.Generator) -> Self:
        settings, self.seed = self.settings, int(rng.integers(2**31))
        require_device(settings.device)
        subset = sources.sample(OPTIONS.max_embedding_rows, rng)
        subset = subset.with_values(np.nan_to_num(subset.X))
        self.source_embeddings = SourceEmbeddings.fit(subset, rng)
        self.X, self.y = np.nan_to_num(sources.X.astype(np.float16)), sources.y
        self.domain, self.weight, self.target = sources.domain, sources.weight, sources.n_domains
        self.model = ImageCGAN(shape, sources.weighted_counts, settings.width, rng)
        steps = math.ceil(OPTIONS.pretraining_fraction * settings.steps)
        pretraining = replace(settings, steps=steps)
        _train_gan(self.model, self.X, self.y, self.domain, self.weight, pretraining, self.seed)
        means = self.model.posterior.mean.data
        means[self.target] = means[: self.target].mean(dim=0)
        return self

    @use_default_modes()
    def infer_domain(self, X: FloatArray, source: int | None) -> Domain | None:
        """Train a copy of the networks on a batch, unless it is a source's or too small."""
        if source is not None and self.source_embeddings.resembles(np.nan_to_num(X), source):
            return Domain(self.model, source)
        if len(X) < MIN_ROWS_PER_CLASS * self.model.class_prior.shape[1]:
            return None
        model = copy.deepcopy(self.model)
        images = np.concatenate([self.X, np.nan_to_num(X)], dtype=np.float16)
        domain = np.pad(self.domain, (0, len(X)), constant_values=self.target)
        weight = np.pad(self.weight, (0, len(X)), constant_values=1)
        _train_gan(model, images, self.y, domain, weight, self.settings, self.seed + 1)
        return Domain(model, self.target)

    def predict_proba(self, X: FloatArray, domain: Domain | None) -> FloatArray:
        model = domain.model if domain else self.model
        return predict_proba(model.discriminator, np.nan_to_num(X), self.settings.device)

    def get_adapted_attributes(self, domain: Domain | None) -> dict[str, Any]:
        model, index = domain or (self.model, self.target)
        prior = model.class_prior[index].double().numpy()
        return {"class_prior_": prior / prior.sum()}

    @use_default_modes()
    def sample(self, domain: Domain, size: int, seed: int) -> tuple[FloatArray, IntArray]:
        """Return encoded images of a domain, and their labels."""
        model, index = domain
        prior = self.get_adapted_attributes(domain)["class_prior_"]
        rng = np.random.default_rng(seed)
        y = rng.choice(len(prior), size, p=prior)
        device = find_device(self.settings.device)
        generator = copy.deepcopy(model.generator).to(device)
        with torch.no_grad():
            theta = model.posterior(draw_normal(rng, size, THETA_SIZE), torch.tensor(index))
            inputs = torch.tensor(y), draw_normal(rng, size, NOISE_SIZE), theta
            splits = (values.to(device).split(self.settings.batch_size) for values in inputs)
            images = [generator(*chunk).cpu() for chunk in zip(*splits, strict=True)]
        return torch.cat(images).numpy(), y


def _train_gan(
    model: ImageCGAN,
    X: FloatArray,
    y: IntArray,
    domain: IntArray,
    weight: FloatArray,
    settings: Settings,
    seed: int,
) -> None:
    """Train in place. The rows of `X` that are past the end of `y` are the target's."""
    trainer = Trainer([model], settings, seed)
    generator, posterior, discriminator = model.generator, model.posterior, model.discriminator
    images, labels = trainer.to_tensor(X, trainer.image_type), trainer.to_tensor(y, torch.long)
    sample_rows = trainer.make_row_sampler(domain)
    # For the critic, each domain's weights are normalised to match its generated images'.
    absolute, relative = map(trainer.to_tensor, (weight, normalize_group_weights(weight, domain)))
    size, target = settings.batch_size, len(model.class_prior) - 1
    n_target = size // 2 if len(X) > len(y) else 0
    n_source = size - n_target
    update_discriminator = trainer.make_optimiser_step({discriminator: 1.0}, momentum=0.0)
    update_generator = trainer.make_optimiser_step({generator: 0.5, posterior: 0.5}, momentum=0.0)

    def take_step() -> Tensor:
        domain_index = F.pad(trainer.sample_integers(target, n_source), (0, n_target), value=target)
        rows = sample_rows(domain_index)
        y_source = labels[rows[:n_source]]
        y_fake = trainer.sample_categorical(model.class_prior[domain_index])
        noise = trainer.sample_normal(size, NOISE_SIZE).to(trainer.image_type)
        theta = posterior(trainer.sample_normal(size, THETA_SIZE), domain_index)
        fake = generator(y_fake, noise, theta)
        real, fake = (
            shift_images(x, generator.shape, trainer.sample_uniform(size, 2))
            for x in (images[rows], fake)
        )

        features = discriminator.trunk(torch.cat([real, fake.detach()]))
        real_logits, fake_logits = discriminator.classifier(features).split(size)
        y_all = torch.cat([y_source, real_logits[n_source:].argmax(dim=1), y_fake])
        scores = discriminator.compute_critic_score(features, domain_index.repeat(2), y_all)
        real_scores, fake_scores = scores.split(size)
        loss = (relative[rows] * (1 - real_scores).relu()).mean() + (1 + fake_scores).relu().mean()
        label_losses = F.cross_entropy(real_logits[:n_source], y_source, reduction="none")
        loss = loss + (absolute[rows[:n_source]] * label_losses).mean()
        loss = loss + F.cross_entropy(discriminator.twin(features[size:]), y_fake)
        if n_target:
            # The classifier learns the target from generated images, increasingly as they improve.
            ramp = (2 * trainer.progress).clamp(max=1)
            loss = loss + ramp * F.cross_entropy(fake_logits, y_fake)
            predicted = real_logits[n_source:].detach().softmax(dim=1).mean(dim=0)
            model.class_prior[target].lerp_(predicted, OPTIONS.prior_update_rate)
        update_discriminator(loss)
        update_generator(model.compute_generator_loss(fake, y_fake, domain_index, len(X)))
        return loss

    trainer.run(take_step, settings.steps, (X, y, domain, weight))
