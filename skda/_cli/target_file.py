"""The target file, spooled to disk in chunks, with a sample of each domain in memory."""

import pickle
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, NamedTuple

import numpy as np
import pandas as pd

from skda._cli.labels import read_amounts
from skda._cli.limits import LIMITS
from skda._cli.model_file import Fitted
from skda._cli.reading import Chunk, TableFile, convert_to_text, open_table
from skda._cli.sources import check_domains, parse_dates
from skda._data.limits import DOMAINS
from skda._utils.typing import IntArray


class Rows(NamedTuple):
    """A subset of the target file's rows."""

    X: pd.DataFrame
    y: pd.Series
    """NaN where a label is unknown, or is not to be used."""
    domain: pd.Series
    """If the file has no domain column, this is the empty name."""
    ids: pd.DataFrame

    @classmethod
    def join(cls, parts: Sequence[Rows]) -> Rows:
        return cls(*map(pd.concat, zip(*parts, strict=True)))

    def group_by_domain(self) -> dict[str, IntArray]:
        """Return the positions of each domain's rows, in order of appearance."""
        return self.domain.groupby(self.domain.to_numpy(), sort=False).indices


@contextmanager
def open_target(
    path: Path, fitted: Fitted, seed: int, ids: Sequence[str] = (), use_labels: bool = False
) -> Iterator[TargetFile]:
    """Read and check the whole file, as the labelled ones were read."""
    layout = fitted.layout
    keys = layout.domain, layout.label if use_labels else None
    expected = [*layout.features, *filter(None, keys), *ids]
    with TemporaryFile() as spool, open_table(path, fitted.dialect, expected) as file:
        yield TargetFile(file, spool, fitted, seed, ids, use_labels)


class TargetFile:
    """A file that has been parsed to disk. Iterating gives all its rows, in order.

    `samples` holds, by name, the rows of each domain that a model adapts to.
    """

    def __init__(
        self,
        file: TableFile,
        spool: IO[bytes],
        fitted: Fitted,
        seed: int,
        ids: Sequence[str],
        use_labels: bool,
    ) -> None:
        self.file, self._spool, self._seed = file, spool, seed
        _, layout, self._dialect = fitted
        self._layout = layout
        self._domain = layout.domain if layout.domain and layout.domain in file else None
        self._label = layout.label if use_labels else None
        names = [*layout.features, *filter(None, [self._domain, self._label])]
        text = {*layout.text, *filter(None, [self._domain, None if layout.amount else self._label])}
        file.require_columns([*names, *ids])
        sample = file.read(self._spool_and_sample, names, text, ids, is_in_memory=False)
        check_domains(sample.domain)
        self.samples = {
            name: Rows(*(part.iloc[indices] for part in sample))
            for name, indices in sample.group_by_domain().items()
        }

    def is_sample_complete(self, name: str) -> bool:
        """Return whether a domain's sample is known to be all of its rows, in order."""
        return len(self.samples[name].X) < LIMITS.sample_rows

    def __iter__(self) -> Iterator[Rows]:
        self._spool.seek(0)
        for _ in range(self._n_chunks):
            yield pickle.load(self._spool)

    def read_blocks(self) -> Iterator[Rows]:
        """Yield every row, in blocks as large as the samples, so that a domain has many in each."""
        numbered = (Rows(*(part.reset_index(drop=True) for part in rows)) for rows in self)
        return map(Rows.join, _group_chunks(numbered, self.samples.values()))

    def _spool_and_sample(self, chunks: Iterator[Chunk]) -> Rows:
        """Write the chunks to disk, and return a reservoir sample of each domain."""
        sample: list[Rows] = []
        keys, rng = np.empty(0), np.random.default_rng(self._seed)
        # Resampling after every chunk would copy the sample each time.
        for parts in _group_chunks(self._spool_chunks(chunks), sample):
            pool = Rows.join(sample + parts)
            keys = np.append(keys, rng.random(len(pool.X) - len(keys)))
            is_kept, is_labelled = np.zeros(len(keys), dtype=bool), pool.y.notna().to_numpy()
            for indices in pool.group_by_domain().values():
                shuffled = indices[keys[indices].argsort()]
                is_kept[shuffled[: LIMITS.sample_rows]] = True
                is_kept[shuffled[is_labelled[shuffled]][: LIMITS.labelled_rows]] = True
            index = pool.X.index[is_kept].remove_unused_levels()  # which would grow with the file
            sample[:] = [Rows(*(part[is_kept].set_axis(index) for part in pool))]
            keys = keys[is_kept]
        return sample[0]  # a file with no rows has been rejected

    def _spool_chunks(self, chunks: Iterator[Chunk]) -> Iterator[Rows]:
        self._spool.seek(0)
        self._n_chunks, domains = 0, set()
        for rows in map(self._convert_chunk, chunks):
            domains.update(rows.domain.unique())
            DOMAINS.check(len(domains))
            pickle.dump(rows, self._spool, pickle.HIGHEST_PROTOCOL)
            self._n_chunks += 1
            yield rows

    def _convert_chunk(self, chunk: Chunk) -> Rows:
        table, layout = chunk.table, self._layout
        X = parse_dates(table[layout.features], self._dialect.date_format, layout.categories)
        y, domain = pd.Series(np.nan, X.index), pd.Series("", X.index, object)
        if self._label:
            y = table[self._label]
            y = read_amounts(y, layout.amount)[0] if layout.amount else convert_to_text(y)
        if self._domain:
            check_domains(domain := convert_to_text(table[self._domain]))
        return Rows(X, y, domain, chunk.verbatim)


def _group_chunks(chunks: Iterable[Rows], others: Collection[Rows]) -> Iterator[list[Rows]]:
    """Group chunks until they have as many rows as `others` currently has."""
    pending: list[Rows] = []
    for rows in chunks:
        pending.append(rows)
        if sum(len(part.X) for part in pending) >= sum(len(part.X) for part in others):
            yield pending
            pending = []
    if pending:
        yield pending
