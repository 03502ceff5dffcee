"""Latent-variable CGANs on an augmented DAG (Zhang et al. 2020, Eqs. A8 and A9)."""

import copy
import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from sklearn.neighbors import NearestNeighbors
from torch import Tensor
from torch.nn import functional as F

from skda._dag.cgan.divergences import (
    Critics,
    compute_energy_score,
    compute_log_score,
    compute_marginal_score,
)
from skda._dag.cgan.neighbours import Neighbours
from skda._dag.cgan.networks import Generators, encode_one_hot, gather_columns
from skda._dag.cgan.options import OPTIONS
from skda._dag.graph import AugmentedDAG
from skda._data.sources import Sources
from skda._experts.base import SOURCE_PRIOR, Expert, ScoredBatch
from skda._nn.layers import Perceptrons, Posterior, draw_normal
from skda._nn.settings import Settings
from skda._nn.training import Trainer, require_device, use_default_modes
from skda._numerics.softmax import compute_clipped_log
from skda._utils.typing import ExpertScores, FloatArray, IntArray


class Theta(NamedTuple):
    """The adaptation state of one domain."""

    generators: Generators
    posterior: Posterior
    X: FloatArray
    """Rows of the domain, which supply the columns that are not generated."""
    classifiers: Perceptrons
    neighbours: Neighbours | None = None


class CGANExpert(Expert):
    """The sources' generators. Inference trains networks, so it serves whole batches only."""

    assumptions = {"whole": (SOURCE_PRIOR,)}

    def __init__(self, graph: AugmentedDAG, is_binding: bool, settings: Settings) -> None:
        self.graph, self.is_binding, self.settings = graph, is_binding, settings

    @use_default_modes()
    def fit(self, sources: Sources, rng: np.random.Generator) -> Self:
        graph, settings = self.graph, self.settings
        require_device(settings.device)
        self.seed, self.prior = int(rng.integers(2**31)), sources.proportions
        self.sources = sources.sample(OPTIONS.max_source_rows, rng)
        self.generators = Generators(graph, self.sources, settings.width, rng)
        start = draw_normal(rng, sources.n_domains, self.generators.theta_size, scale=0.3)
        self.posterior = Posterior(start, log_scale=-1.2)
        if self.is_binding:
            self.columns = sources.columns.get_indices(graph.markov_blanket)
        # The neighbour search weights each column by its relevance to the label.
        self.explained = np.append(self.sources.relevance[self.generators.used] ** 4, 0)

        trainer = Trainer([self.generators, self.posterior], settings, self.seed)
        loss = self._make_source_loss(self.generators, self.posterior, trainer)
        tolerance = OPTIONS.tolerance * (len(self.generators.used) + 1)
        step = _make_step(loss, {self.generators: 1.0, self.posterior: 2.0}, trainer)
        is_mmd = settings.divergence == "mmd"
        trainer.run(step, settings.steps, self.sources, tolerance if is_mmd else None)
        return self

    @use_default_modes()
    def infer_state(self, batch: ScoredBatch) -> Theta:
        X = batch.X
        generators = copy.deepcopy(self.generators).requires_grad_(self.settings.joint)
        posterior = Posterior(torch.zeros(1, generators.theta_size), log_scale=0.0)
        source_posterior = copy.deepcopy(self.posterior)
        trainer = Trainer([generators, posterior, source_posterior], self.settings, self.seed)
        rows = generators.select_inputs(X)
        terms = [_make_target_loss(generators, posterior, trainer.to_tensor(rows), trainer)]
        lr_factors: dict[torch.nn.Module, float] = {posterior: OPTIONS.posterior_lr_factor}
        if self.settings.joint:
            terms.append(self._make_source_loss(generators, source_posterior, trainer))
            lr_factors |= {generators: 0.1, source_posterior: 0.2}
        step = _make_step(lambda: torch.stack([f() for f in terms]).sum(), lr_factors, trainer)
        trainer.run(step, self._count_adaptation_steps(), (X, self.seed))
        theta = self._train_classifiers(generators, posterior, X)
        proba = _predict_ensemble(theta.classifiers, rows)
        return theta._replace(neighbours=Neighbours.fit(rows, proba, self.explained))

    @use_default_modes()
    def get_source_state(self, source: int) -> Theta:
        parameters = (values.detach()[[source]] for values in self.posterior.parameters())
        X = self.sources.X[self.sources.domain == source]
        return self._train_classifiers(copy.deepcopy(self.generators), Posterior(*parameters), X)

    @use_default_modes()
    def predict(self, batch: ScoredBatch, theta: Theta) -> ExpertScores:
        rows = self.generators.select_inputs(batch.X)
        proba = _predict_ensemble(theta.classifiers, rows)
        smoothed = proba if theta.neighbours is None else theta.neighbours.predict_proba(rows)
        experts = {"neighbours": smoothed, "generated": proba}
        return {name: compute_clipped_log(p, self.prior) for name, p in experts.items()}

    def get_adapted_attributes(self, theta: Theta) -> dict[str, Any]:
        def split_by_name(values: Tensor) -> dict[str, FloatArray]:
            entries = theta.generators.split_theta(values.detach()[0].double())
            return {name: entry.numpy() for name, entry in entries.items()}

        return {
            "theta_mean_": split_by_name(theta.posterior.mean),
            "theta_std_": split_by_name(theta.posterior.log_scale.exp()),
        }

    @use_default_modes()
    def sample(self, theta: Theta, size: int, seed: int) -> tuple[FloatArray, IntArray]:
        """Return encoded rows of a domain, and their labels.

        Columns outside the blanket are copied from the nearest real row: of the batch, or of the
        sources if `is_binding`. Binary columns are rounded to the nearer value.
        """
        generators, posterior = copy.deepcopy((theta.generators, theta.posterior))
        trainer = Trainer([generators, posterior], self.settings, seed)
        real = self.generators.select_inputs(theta.X)
        with torch.no_grad():
            fake, y, _ = _generate_rows(
                generators, posterior, trainer.to_tensor(real), size, trainer
            )
        generated = fake.cpu().double().numpy()
        donors = theta.X if isinstance(self.columns, slice) else self.sources.X
        search = NearestNeighbors(n_neighbors=1).fit(self.generators.select_inputs(donors))
        X = donors[search.kneighbors(generated)[1][:, 0]]
        X[:, generators.used] = generated[:, :-1]
        columns = self.sources.columns
        is_scalar = np.bincount(columns.feature)[columns.feature] == 1
        for column in np.intersect1d(generators.used, np.flatnonzero(columns.discrete & is_scalar)):
            values = self.sources.X[:, column]
            low, high = np.fmin.reduce(values), np.fmax.reduce(values)
            X[:, column] = np.where(X[:, column] < (low + high) / 2, low, high)
        return X, y.cpu().numpy()

    def _count_adaptation_steps(self) -> int:
        return math.ceil(OPTIONS.adaptation_steps_fraction * self.settings.steps)

    def _make_source_loss(
        self, generators: Generators, posterior: Posterior, trainer: Trainer
    ) -> Callable[[], Tensor]:
        """Return the first line of Eq. A8, in which each node is drawn under its real parents."""
        sources, size = self.sources, self.settings.batch_size
        X = trainer.to_tensor(self.generators.select_inputs(sources.X))
        labels, domains = (trainer.to_tensor(a, torch.long) for a in (sources.y, sources.domain))
        (n_nodes, n_out), n_parents = generators.members.shape, generators.parents.shape[1]
        weight = trainer.to_tensor(sources.weight / sources.weight.mean())
        critics = None
        if self.settings.divergence == "discriminator":
            n_in = n_out + n_parents + sources.n_classes + sources.n_domains
            critics = Critics(n_nodes, n_in, trainer)

        def compute_loss() -> Tensor:
            batch = trainer.sample_integers(len(X), size)
            rows, y, domain = X[batch], labels[batch], domains[batch]
            theta = posterior(trainer.sample_normal(*posterior.mean.shape))
            real = gather_columns(rows, generators.members)
            if critics is None:
                noise = trainer.sample_normal(*generators.get_noise_shape(2 * size))
                fake = generators(rows.repeat(2, 1), y.repeat(2), theta, domain.repeat(2), noise)
                score = compute_energy_score(real, *fake.chunk(2, dim=1))
                divergence = compute_log_score(score, generators.is_member.sum(dim=(1, 2)))
            else:
                noise = trainer.sample_normal(*generators.get_noise_shape(size))
                fake = generators(rows, y, theta, domain, noise)
                cell = torch.cat(
                    [encode_one_hot(y, sources.n_classes), encode_one_hot(domain, len(theta))], 1
                )
                given = [gather_columns(rows, generators.parents), 2 * cell.expand(n_nodes, -1, -1)]
                real, fake = (torch.cat([values, *given], dim=2) for values in (real, fake))
                divergence = critics(real, fake, 1 / size)
            logits = generators.compute_label_logits(rows, theta, domain)
            label_loss = (weight[batch] * F.cross_entropy(logits, y, reduction="none")).mean()
            return divergence + label_loss + posterior.compute_kl().sum() / len(X)

        return compute_loss

    def _train_classifiers(
        self, generators: Generators, posterior: Posterior, X: FloatArray
    ) -> Theta:
        """Train the softmax classifiers of Eq. A9, each on rows from its own draws of θ."""
        real, rng = self.generators.select_inputs(X), np.random.default_rng(self.seed)
        width = 2 * self.settings.width
        classifiers = Perceptrons(
            OPTIONS.n_classifiers, real.shape[1], width, generators.n_classes, rng
        )
        trainer = Trainer([classifiers, generators, posterior], self.settings, self.seed)
        size = min(OPTIONS.rows_per_classifier, self.settings.steps * self.settings.batch_size)
        rows = trainer.to_tensor(real)
        with torch.no_grad():
            generated = [
                _generate_rows(generators, posterior, rows, size, trainer)
                for _ in range(OPTIONS.n_classifiers)
            ]
        fake, y, _ = map(torch.stack, zip(*generated, strict=True))
        donors = rows[trainer.sample_integers(len(rows), *y.shape)]
        fake = fake.where(trainer.sample_uniform(*fake.shape) >= OPTIONS.swap_probability, donors)

        def compute_loss() -> Tensor:
            batch = trainer.sample_integers(size, self.settings.batch_size)
            return F.cross_entropy(classifiers(fake[:, batch]).flatten(0, 1), y[:, batch].flatten())

        step = _make_step(compute_loss, {classifiers: 1.0}, trainer)
        trainer.run(step, self._count_adaptation_steps(), X)
        return Theta(generators, posterior, X, classifiers)


def _predict_ensemble(classifiers: Perceptrons, rows: FloatArray) -> FloatArray:
    """Return the mean of the classifiers' probabilities (Eq. A9)."""
    inputs = torch.tensor(rows, dtype=torch.float32).expand(OPTIONS.n_classifiers, -1, -1)
    with torch.no_grad():
        return classifiers(inputs).double().softmax(dim=2).mean(dim=0).numpy()


def _generate_rows(
    generators: Generators,
    posterior: Posterior,
    real: Tensor,
    size: int,
    trainer: Trainer,
    n_draws: int = OPTIONS.draws_per_classifier,
) -> tuple[Tensor, Tensor, Tensor]:
    """Return rows under some draws of θ, their labels, and each label's log-probabilities."""
    theta = posterior(trainer.sample_normal(n_draws, generators.theta_size))
    draw, rows = (
        trainer.sample_integers(n_draws, size),
        real[trainer.sample_integers(len(real), size)],
    )
    log_prior = generators.compute_label_logits(rows, theta, draw).log_softmax(dim=1)
    y = trainer.sample_categorical(log_prior.detach().exp())
    noise = trainer.sample_normal(*generators.get_noise_shape(size))
    return generators.generate_rows(rows, y, theta, draw, noise), y, log_prior


def _make_target_loss(
    generators: Generators, posterior: Posterior, X: Tensor, trainer: Trainer
) -> Callable[[], Tensor]:
    """Return the second line of Eq. A8, in which the labels too are drawn from the model."""
    size, n_columns = 2 * trainer.settings.batch_size, X.shape[1]
    adversarial = trainer.settings.divergence == "discriminator"
    critic = Critics(1, n_columns, trainer) if adversarial else None
    # A divergence of marginals is less informative about each class than the likelihood is, so its
    # weight grows with the rows per class.
    weight = float(np.clip(len(X) / (2 * generators.n_classes), 1, OPTIONS.max_target_weight))
    # Otherwise, with many classes, the class prior would absorb errors in the class means.
    label_damping = min(weight, generators.n_classes)

    def compute_loss() -> Tensor:
        fake, y, log_prior = _generate_rows(generators, posterior, X, size, trainer, n_draws=1)
        real = X[trainer.sample_integers(len(X), size)]
        # These weights are equal in value, and carry the gradient of the label's mechanism.
        chosen = log_prior.gather(1, y[:, None])[:, 0]
        weights = ((chosen - chosen.detach()) / label_damping).softmax(dim=0)
        if critic is None:
            divergence = compute_log_score(compute_marginal_score(real, fake, weights), n_columns)
        else:
            divergence = critic(real[None], fake[None], weights)
        return divergence + posterior.compute_kl().sum() / (weight * len(X))

    return compute_loss


def _make_step(
    compute_loss: Callable[[], Tensor], lr_factors: dict[torch.nn.Module, float], trainer: Trainer
) -> Callable[[], Tensor]:
    """Return a function that takes one optimiser step, and returns the loss."""
    has_critic = len(trainer.optimisers) > 0
    step_optimiser = trainer.make_optimiser_step(lr_factors, momentum=0.5 if has_critic else 0.9)

    def take_step() -> Tensor:
        step_optimiser(loss := compute_loss())
        return loss

    return take_step
