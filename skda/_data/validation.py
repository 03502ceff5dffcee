"""Validation of input tables, domains and sample weights."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from pandas.api.types import is_list_like
from sklearn.utils import check_array

from skda._data import limits
from skda._data.encoding.matrices import count_dense_columns
from skda._data.frames import convert_to_pandas, get_column_names
from skda._utils.typing import FloatArray, Table

NO_DOMAINS = """\
{name} needs the domain of each row, and got none. With metadata routing off, the `groups` of \
cross_val_score and GridSearchCV reach the splitter alone. These spellings work:

    {name}().fit(X, y, groups=g)
    cross_val_score({name}(domain_column="site"), df, y, cv=LeaveOneDomainOut("site"))
    cross_val_score({name}(), X, y, cv=LeaveOneGroupOut(), groups=g, params={{"groups": g}})

and, after sklearn.set_config(enable_metadata_routing=True):

    cross_val_score({name}(), X, y, cv=LeaveOneGroupOut(), params={{"groups": g}})
    GridSearchCV({name}(), grid, cv=LeaveOneGroupOut()).fit(X, y, groups=g)

Set require_groups=False to treat all rows as one source."""

LIST_OF_TABLES = """\
X is a list of tables. Join them into one, with a column that names each one's domain:

    X = pd.concat([table.assign(site=i) for i, table in enumerate(tables)], ignore_index=True)

and set domain_column="site". Join arrays with np.vstack, and pass each row's domain as groups."""

type DomainColumn = str | Sequence[str] | None
DOMAIN_COLUMN = [str, list, tuple, None]
"""The parameter constraint of `domain_column`: one name, or several that name a domain together."""


def check_table(X: Table) -> Table:
    """Return `X` as a pandas DataFrame, a 2-d array or a CSR matrix, with a row and a column."""
    X = convert_to_pandas(X)
    if not (isinstance(X, pd.DataFrame) and X.size):
        _reject_list_of_tables(X)
        if isinstance(X, list | tuple):  # NumPy would turn numbers into text if any text is present
            X = np.array(X, dtype=object)
        X = check_array(X, "csr", dtype=None, ensure_all_finite=False, input_name="X")
    limits.check_shape(X.shape[0], count_dense_columns(X))
    limits.SPARSE_COLUMNS.check(X.shape[1])
    return X


def _reject_list_of_tables(X: Table) -> None:
    parts = list(X.values()) if isinstance(X, dict) else X
    if isinstance(parts, list | tuple) and parts and len(getattr(parts[0], "shape", ())) == 2:
        raise ValueError(LIST_OF_TABLES)


def list_domain_columns(column: DomainColumn) -> list[str]:
    """Return the names in a `domain_column`."""
    return [column] if isinstance(column, str) else list(column or ())


def has_column(X: Table, column: DomainColumn) -> bool:
    """Return whether `X` is a table with the named column, or with all of several."""
    if not (names := list_domain_columns(column)):
        return False
    present = get_column_names(X)
    return all(name in present for name in names)


def require_column(X: Table, column: DomainColumn) -> None:
    """Raise if a domain column is named and `X` does not have it."""
    for name in list_domain_columns(column):
        if not has_column(X, name):
            _reject_list_of_tables(X)
            raise ValueError(
                f"The domain column {name!r} is not in X. Pass a DataFrame that has it. In a "
                "Pipeline, let the column pass through and call set_output(transform='pandas')."
            )


def infer_domain_column(X: Table, groups: ArrayLike | None) -> Any:
    """Return the `domain_column` that `groups` stands for, as in ``groups=X["site"]``."""
    given = convert_to_pandas(groups)
    if not isinstance(given, pd.Series | pd.DataFrame):
        return None
    names = list(given) if isinstance(given, pd.DataFrame) else [given.name]
    if not all(isinstance(name, str) for name in names) or not has_column(X, names):
        return None
    expected, given = (
        pd.DataFrame(part).astype(object).reset_index(drop=True)
        for part in (convert_to_pandas(X)[names], given)
    )
    if not expected.equals(given):
        return None
    return names[0] if len(names) == 1 else tuple(names)


def split_domains(
    X: Table, groups: ArrayLike | None, column: DomainColumn
) -> tuple[Table, NDArray[Any] | None]:
    """Return the features, and each row's domain if `groups` or the named columns give it."""
    X, names = check_table(X), list_domain_columns(column)
    if isinstance(groups, str) and has_column(X, groups):
        raise ValueError(
            f"groups={groups!r} would be the name of one domain, but X has such a column. To take "
            f"the domains from it, set domain_column={groups!r}."
        )
    domains = None if groups is None else check_domains(groups, X.shape[0])
    if not any(has_column(X, name) for name in names):
        return X, domains

    require_column(X, column)
    name = f"The domain column {column!r}"
    column_domains = check_domains(X[names], len(X), name)
    if np.any(X[names].select_dtypes("floating").to_numpy(dtype=float) % 1):
        raise ValueError(
            f"{name} holds fractions, as if it had been scaled. Let it pass through the "
            "Pipeline unchanged, or name the domains with text or whole numbers."
        )
    if domains is not None and np.any(domains.astype(object) != column_domains.astype(object)):
        raise ValueError(f"{name} and groups disagree. Pass only one of them.")
    return check_table(X.drop(columns=names)), column_domains


def check_domains(groups: ArrayLike, n_rows: int, name: str = "groups") -> NDArray[Any]:
    """Return one domain per row. A single name stands for all the rows.

    Where several columns name the domains, each name is a tuple.
    """
    given = convert_to_pandas(groups)
    if isinstance(given, tuple) and len(given) != n_rows:
        given = [given] * n_rows
    if isinstance(given, list | tuple):  # pandas keeps None, and 1 apart from "1"
        given = pd.DataFrame(given) if given and is_list_like(given[0]) else pd.Series(given)
    if not isinstance(given, pd.DataFrame):
        given = np.asarray(given)
        given = np.full(n_rows, given) if given.ndim == 0 else given
    if given.ndim > 2 or len(given) != n_rows or 0 in given.shape[1:]:
        raise ValueError(
            f"{name} has shape {given.shape}, but X has {n_rows} rows. Give one domain per row."
        )
    if n_missing := np.c_[pd.isna(given)].any(axis=1).sum():
        raise ValueError(f"{name} is missing in {n_missing} rows. Fill them in, or drop the rows.")
    if given.ndim == 1:
        return given
    if given.shape[1] == 1:
        return np.asarray(given.iloc[:, 0] if isinstance(given, pd.DataFrame) else given[:, 0])
    return pd.MultiIndex.from_frame(pd.DataFrame(given)).to_numpy()


def reject_labels_as_groups(groups: ArrayLike | None) -> None:
    """Raise ValueError for `adapt(X, y)`, detected by `groups` with missing or several values."""
    if isinstance(groups, tuple) or np.ndim(groups) != 1:  # type: ignore[arg-type]
        return
    values = pd.Series(np.asarray(groups, dtype=object))
    if values.hasnans or values.nunique() > 1:
        raise ValueError(
            "This call takes rows of one domain, but its argument groups has missing or several "
            "values. If those are labels, pass them by keyword: adapt(X, y=labels). If they are "
            "domains, call it once per domain, or call predict, which handles each domain apart."
        )


def check_weights(sample_weight: ArrayLike, n_rows: int) -> FloatArray:
    """Return one finite, non-negative weight per row. A single number stands for all the rows."""
    weight = np.asarray(sample_weight, dtype=float)
    if weight.shape not in {(), (n_rows,)}:
        raise ValueError(
            f"sample_weight has shape {weight.shape}, but X has {n_rows} rows. Give one per row."
        )
    if not np.all(np.isfinite(weight) & (weight >= 0)):
        raise ValueError("sample_weight has a negative, infinite or missing value. Replace it.")
    if not weight.any():
        raise ValueError("Every sample weight is zero. Give some rows a positive weight.")
    return np.broadcast_to(weight, n_rows)
