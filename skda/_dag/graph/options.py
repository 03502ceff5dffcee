"""The tunable values of graph learning that are not parameters of `learn_augmented_dag`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class GraphOptions:
    """Sample sizes, feature counts and search limits."""

    # The sample
    max_rows: int = 3000
    min_sampled_domains: int = 64
    """Domains are subsampled together with the rows, but not below this count."""

    # The conditional independence test
    n_cosines: int = 4
    """The number of features of a tested numeric variable."""
    basis_sizes: tuple[tuple[int, int], ...] = ((12, 0), (6, 3), (5, 2))
    """For 1, 2 and more conditions: the cosines of each, and how many of them enter products."""
    rows_per_regressor: int = 5
    max_categories: int = 32
    min_domain_rows: int = 20
    min_cell_rows: int = 50
    """The sizes from which a domain, and a class within a domain, is a block of its own."""
    chunk_size: int = 32
    """The number of variables that are tested in one matrix product."""
    max_exact_tests: int = 1024
    n_confirmed_tests: int = 128
    """Above `max_exact_tests` variables, all get a cheaper test on moments, and only the
    `n_confirmed_tests` strongest get the test on ranks."""

    # The skeleton
    max_relevant: int = 24
    """If more features than this depend on the label, they are grouped before the search."""
    max_spouses: int = 12
    """The number of features independent of the label that are tested as its children's parents."""
    max_paired: int = 64
    """The number of features independent of the label that are tested in pairs."""
    max_degree: int = 4
    """The limit on a feature's edges to other features. With few conditions, further edges cannot
    be distinguished from indirect dependence."""
    dense_signal_alpha: float = 1e-4
    """The level of the binomial test that more features pass `alpha` than the null explains."""
    label_parent_alpha: float = 1e-6
    """The level at which a dependence may propagate an orientation into the label."""

    # Grouping
    max_groups: int = 8
    max_nodes: int = 16
    """Groups and single features together."""
    max_clustered: int = 256
    """Other features join the nearest cluster, so that time is linear in the features."""

    # Tests with domains as the sample
    min_domains: int = 4
    """With fewer, no permutation reaches p < 0.05, and half of the domains is too few to test."""
    max_permuted_domains: int = 24
    n_permutations: int = 500
    n_mechanism_cosines: int = 3
    n_subsamples: int = 100
    n_source_partitions: int = 4
    """Below `min_domains`, stability selection subsamples this many partitions of each source."""
    max_subsampling_units: int = 32
    """More sources than this are merged into this many units, which bounds the time."""


OPTIONS = GraphOptions()
