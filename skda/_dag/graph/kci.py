"""The kernel conditional independence test of Zhang et al. (2011)."""

from collections.abc import Collection, Sequence

import numpy as np
from sklearn.preprocessing import KernelCenterer

from skda._dag.graph.independence import compute_gamma_evidence
from skda._dag.graph.variables import Variables
from skda._data.limits import Limit
from skda._numerics.kernels import compute_gaussian_kernel
from skda._utils.typing import FloatArray

ROW_LIMIT = Limit(
    2000,
    "rows with test='kci'",
    "Its time is cubic in them. Use test='features', or pass a sample of the rows.",
)


class KernelTest:
    """KCI with a gamma null: Gaussian kernels on numbers, and delta kernels on categories.

    A test takes time cubic in the rows, and memory quadratic in them.
    """

    def __init__(self, variables: Variables) -> None:
        self._variables = variables
        n_rows = variables.values.shape[1]
        self._width = 1.2 if n_rows < 200 else 0.7 if n_rows < 1200 else 0.4

    def __call__(
        self, first: Sequence[int], second: Sequence[int], given: frozenset[int]
    ) -> FloatArray:
        conditions = KernelCenterer().fit_transform(self._compute_kernel(given))
        projector = np.linalg.inv(conditions / 1e-3 + np.eye(len(conditions)))

        def residualize(kernel: FloatArray) -> FloatArray:
            centred = KernelCenterer().fit_transform(kernel)
            return projector @ centred @ projector if given else centred

        context = self._compute_kernel(given, factor=2)
        evidence = np.empty((len(first), len(second)))
        for i, a in enumerate(first):
            left = residualize(self._compute_kernel([a]) * context)
            for j, b in enumerate(second):
                product = left * residualize(self._compute_kernel([b]))
                evidence[i, j] = compute_gamma_evidence(
                    float(product.sum()), np.trace(product), 2 * np.vdot(product, product)
                )
        return evidence

    def _compute_kernel(self, variables: Collection[int], factor: float = 1) -> FloatArray:
        values, categorical = self._variables.values, self._variables.categorical
        numbers = np.nan_to_num(values[[v for v in variables if not categorical[v]]].T)
        width = factor * self._width * np.sqrt(max(numbers.shape[1], 1))
        kernel = compute_gaussian_kernel(numbers, numbers, width)
        for v in variables:
            if categorical[v]:
                kernel *= values[v, :, None] == values[v]
        return kernel
