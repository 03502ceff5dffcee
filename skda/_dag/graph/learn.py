"""Learning an augmented DAG from a user's table."""

from collections.abc import Iterable
from numbers import Integral, Real

from numpy.typing import ArrayLike

from skda._dag.graph import kci
from skda._dag.graph.names import Edge
from skda._dag.graph.search import TESTS, learn_graph
from skda._dag.graph.structure import AugmentedDAG
from skda._data.encoding import TableEncoder
from skda._data.reading import SourceTable
from skda._data.targets import ClassificationTarget, RegressionTarget, check_labels, is_continuous
from skda._data.validation import DOMAIN_COLUMN, DomainColumn
from skda._utils.params import Interval, StrOptions, validate_params
from skda._utils.seeds import draw_seed
from skda._utils.threads import limit_threads
from skda._utils.typing import Seed, Table


@validate_params(
    {
        "domain_column": DOMAIN_COLUMN,
        "regress": ["boolean", None],
        "test": [StrOptions(set(TESTS))],
        "alpha": [Interval(Real, 0, 1, closed="neither")],
        "max_conditions": [Interval(Integral, 1, None, closed="left")],
        "random_state": ["random_state"],
    },
    prefer_skip_nested_validation=True,
)
def learn_augmented_dag(
    X: Table,
    y: ArrayLike,
    groups: ArrayLike | None = None,
    *,
    domain_column: DomainColumn = None,
    regress: bool | None = None,
    test: str = "features",
    alpha: float = 0.05,
    max_conditions: int = 3,
    required: Iterable[Edge] = (),
    forbidden: Iterable[Edge] = (),
    random_state: Seed = 0,
) -> AugmentedDAG:
    """Learn the label's Markov blanket, its edges, and which of its mechanisms change.

    This is the procedure of Appendix A3 in [1]_, run locally around the label. If more than 24
    features depend on the label, correlated ones are grouped into supernodes first. The order of
    the columns has no effect.

    Each edge and θ comes with its stability: the fraction of 100 random halves of the sources in
    which its test still rejects independence.

    Parameters
    ----------
    X : array-like or DataFrame of shape (n_samples, n_features)
        Raw features: any scale, with missing values, text and categories. The frame may be of
        pandas, polars or Arrow.
    y : array-like of shape (n_samples,)
        Classes, or a continuous target. Its node is `y`, or `y_` if a feature has that name.
    groups : array-like of shape (n_samples,) or one name, default=None
        The domain of each row. Not needed with `domain_column`.
    domain_column : str or list of str, default=None
        The column of `X` that holds the domains, or several whose combinations are the domains.
        By default, the one that `groups` is, if any.
    regress : bool, default=None
        Whether `y` is continuous, and is then tested by its quintiles. By default it is if
        it has fractions, or over 30 distinct integers that are not consecutive from 0 or 1.
    test : {"features", "kci"}, default="features"
        The conditional independence test. "features" regresses a few cosines of each variable's
        rank, on a sample of about 3,000 rows. "kci" is the exact kernel test. It takes time cubic
        in the rows, and rejects more than 2,000.
    alpha : float, default=0.05
        The level of the tests. A higher one keeps more edges, and finds more changes.
    max_conditions : int, default=3
        The maximum size of a conditioning set, besides the domain.
    required : iterable of (str, str), default=()
        Pairs (parent, child) that the graph must have.
    forbidden : iterable of (str, str), default=()
        Pairs (parent, child) that it must not have. Forbid both directions to rule out an edge.
    random_state : int, RandomState instance or None, default=0
        Draws the sample of rows, the permutations of the domains, and the halves.

    Returns
    -------
    graph : AugmentedDAG
        A graph over the label, its blanket and the ends of the required edges.

    References
    ----------
    .. [1] Zhang et al. (2020). Domain Adaptation as a Problem of Inference on Graphical Models.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(1)
    >>> site, y = rng.integers(3, size=600), rng.integers(2, size=600)
    >>> X = rng.normal(size=(600, 3))
    >>> X[:, 0] += y + site
    >>> X[:, 1] += y
    >>> print(learn_augmented_dag(X, y, site))
    y
    x0 <- y (100%), θ (100%)
    x1 <- y (100%)
    """
    given = SourceTable.read(X, groups, domain_column)
    if given.names is None:
        raise ValueError(
            "learn_augmented_dag needs the domain of each row. Pass groups or domain_column, "
            "or groups=0 to treat all rows as one domain."
        )
    if test == "kci":
        kci.ROW_LIMIT.check(len(given.domain))
    if regress is None:
        regress = is_continuous(check_labels(y, len(given.domain)))
    sources = given.encode(y, RegressionTarget if regress else ClassificationTarget, TableEncoder())
    with limit_threads():
        return learn_graph(
            sources,
            draw_seed(random_state),
            stability=True,
            test=test,
            alpha=alpha,
            max_conditions=max_conditions,
            required=required,
            forbidden=forbidden,
        )
