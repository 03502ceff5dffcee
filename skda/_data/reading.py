"""From a user's labelled table to `Sources`."""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from skda._data.encoding import Encoder, Labels
from skda._data.encoding.matrices import count_dense_columns
from skda._data.limits import check_sources
from skda._data.sources import Sources
from skda._data.targets import Target
from skda._data.validation import DomainColumn, infer_domain_column, require_column, split_domains
from skda._utils.typing import FloatArray, IntArray, Table


class SourceTable(NamedTuple):
    """The features and the domains, separated and not yet encoded."""

    table: Table
    domain: IntArray
    names: NDArray[Any] | None
    """Of the domains, in order of appearance. It is None if no domains were given."""
    column: DomainColumn
    """The column or columns that held the domains."""

    @classmethod
    def read(cls, X: Table, groups: ArrayLike | None, domain_column: DomainColumn) -> Self:
        require_column(X, domain_column)
        column = domain_column or infer_domain_column(X, groups)
        table, domains = split_domains(X, groups, column)
        if domains is None:
            return cls(table, np.zeros(table.shape[0], dtype=int), None, column)
        domain, names = pd.factorize(domains)
        return cls(table, domain, names, column)

    def encode(
        self,
        y: ArrayLike | None,
        target_type: type[Target],
        encoder: Encoder,
        weight: FloatArray | None = None,
    ) -> Sources:
        """Fit `encoder`, and return the labelled rows of nonzero `weight`."""
        outcome, labels = target_type.read(y, len(self.domain))
        table, domain = self.table, self.domain
        check_sources(
            len(labels), count_dense_columns(table), int(domain.max()) + 1, outcome.n_strata
        )
        weight = np.ones(len(labels)) if weight is None else weight
        if not (kept := weight > 0).all():
            table, labels, weight = table[kept], labels[kept], weight[kept]
            domain = pd.factorize(domain[kept])[0]
        packed = encoder.fit_pack(table, Labels(labels, outcome, domain))
        return Sources(packed, labels, domain, weight / weight.mean(), outcome, encoder.columns)
