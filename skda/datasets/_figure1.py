"""The simulation of Zhang et al. (2020), Figure 1 and section 5.1."""

from collections.abc import Sequence

import numpy as np
from sklearn.preprocessing import scale
from sklearn.utils import Bunch, check_random_state

from skda._dag.graph import AugmentedDAG
from skda._utils.typing import FloatArray, Seed

GRAPH = AugmentedDAG(
    [
        ("x0", "y"),
        ("y", "x1"),
        ("x3", "x1"),
        ("y", "x2"),
        ("x1", "x2"),
        ("y", "x4"),
        ("x3", "x5"),
        ("x2", "x6"),
    ],
    changing=["x0", "y", "x1", "x2", "x5"],
)


def make_figure1(
    n_domains: int = 10, n_samples: int | Sequence[int] = 500, *, random_state: Seed = None
) -> Bunch:
    """Simulate binary classification in several domains, from a known augmented DAG.

    The graph is Figure 1 of [1]_. Each node is a random network of its parents, one N(0, 1) noise
    per row and, if its mechanism changes, one N(0, 1) θ per domain. A network has one hidden
    layer of 32 rectified units, with N(0, 1) weights and biases. The label is 1 where its
    network's output is above the mean. Every node is standardised over the rows of all domains
    together before its children read it.

    Parameters
    ----------
    n_domains : int, default=10
        The number of domains.
    n_samples : int or sequence of n_domains ints, default=500
        The number of rows in each domain.
    random_state : int, RandomState instance or None, default=None
        Draws the networks, the θ and the noise.

    Returns
    -------
    data : Bunch
        X : ndarray of shape (n_rows, 7)
            The paper's X1 to X7, which the graph calls `x0` to `x6`.
        y : ndarray of shape (n_rows,)
            The labels, 0 or 1.
        groups : ndarray of shape (n_rows,)
            The domains, from 0 to ``n_domains - 1``.
        graph : AugmentedDAG
            The true graph.

    References
    ----------
    .. [1] Zhang et al. (2020). Domain Adaptation as a Problem of Inference on Graphical Models.

    Examples
    --------
    >>> data = make_figure1(n_domains=3, n_samples=100, random_state=0)
    >>> data.X.shape
    (300, 7)
    >>> data.graph.markov_blanket
    ('x0', 'x1', 'x2', 'x3', 'x4')
    """
    sizes = np.asarray(n_samples)
    if n_domains < 1 or sizes.shape not in {(), (n_domains,)} or np.any(sizes < 1):
        raise ValueError(
            f"Got n_domains={n_domains} and n_samples={n_samples}. n_domains must be at least 1, "
            "and n_samples one positive integer, or one for each domain."
        )
    rng = check_random_state(random_state)
    groups = np.repeat(np.arange(n_domains), sizes)

    values: dict[str, FloatArray] = {}
    for node in GRAPH.nodes:
        inputs = [values[parent] for parent in GRAPH.parents(node)]
        inputs.append(rng.normal(size=len(groups)))
        if node in GRAPH.changing:
            inputs.append(rng.normal(size=n_domains)[groups])
        weights = rng.normal(size=(len(inputs), 32))
        bias, readout = rng.normal(size=(2, 32))
        output = np.maximum(np.column_stack(inputs) @ weights + bias, 0) @ readout
        if node == GRAPH.label:
            output = y = (output > output.mean()).astype(int)
        values[node] = scale(output)

    X = np.column_stack([values[f"x{i}"] for i in range(7)])
    return Bunch(X=X, y=y, groups=groups, graph=GRAPH)
