"""The tunable values of the table CGAN that are not in `network_params`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CGANOptions:
    """The generators' inputs and prior, the divergences, training and prediction."""

    max_noise_inputs: int = 16
    max_theta_inputs: int = 4
    """Per network. Each output column also has its own additive noise and θ."""
    sources_per_theta_input: int = 4
    """With fewer sources per entry of θ, the entry only identifies the source, and the network
    does not generalise to a new domain."""
    min_shift_std: float = 0.05
    min_class_offset_std: float = 0.1
    min_label_offset_std: float = 0.05
    """Lower bounds on the prior standard deviations of the additive entries of θ."""
    min_class_variance: float = 0.2
    """Added to a class's relative variance, so that a constant class can still shift."""
    max_abs_value: float = 30.0
    """Standardised values are clipped here, so that float32 resolves their distances."""

    score_floor: float = 0.05
    """Keeps the logarithm of a score finite for a constant column."""
    bandwidth: float = 0.04
    """The smallest squared distance per column that the marginal kernel resolves."""
    critic_width: int = 64

    max_source_rows: int = 20_000
    tolerance: float = 0.004
    """Source training ends once the loss gains fewer nats per column and interval."""
    adaptation_steps_fraction: float = 0.5
    """The steps of inferring θ, and of training the classifiers, relative to `Settings.steps`."""
    posterior_lr_factor: float = 3.0
    max_target_weight: float = 20.0

    n_classifiers: int = 4
    draws_per_classifier: int = 32
    rows_per_classifier: int = 8192
    """Eq. A9 averages the classifiers, each trained on its own draws of θ and generated rows."""
    swap_probability: float = 0.1
    """The probability that a generated value is replaced by that of a random real row. Otherwise
    one value outside the generators' support could dominate a classifier's prediction."""
    n_neighbours: int = 8
    n_propagation_steps: int = 2
    """More steps propagate labels between clusters."""


OPTIONS = CGANOptions()
