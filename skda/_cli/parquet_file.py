"""Reading Parquet files through Arrow, so that a copied column keeps its exact type."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import pandas as pd
import pyarrow as pa


class ParquetFile:
    """`categories` names the dictionary-encoded columns, as pandas and polars write categories."""

    def __init__(self, path: Path, stream: IO[bytes]) -> None:
        from pyarrow import parquet

        self._path = path
        with self._name_errors():
            self._file = parquet.ParquetFile(stream, pre_buffer=False, buffer_size=2**16)
        self.schema = self._file.schema_arrow
        self.header = [name.strip() for name in self.schema.names]
        self.categories = [f.name.strip() for f in self.schema if pa.types.is_dictionary(f.type)]

    def read_frames(self, text: Collection[int], size: int) -> Iterator[pd.DataFrame]:
        """Yield `size` rows at a time, as numbered Arrow-backed columns. `text` has no effect."""
        with self._name_errors():
            for batch in self._file.iter_batches(size, use_threads=False):
                yield pd.DataFrame(dict(enumerate(map(pd.arrays.ArrowExtensionArray, batch))))

    @contextmanager
    def _name_errors(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"Cannot read {self._path}: {error}") from error


def convert_arrow_column(column: pd.Series, name: str, is_text: bool) -> pd.Series:
    """Return a column in a type that the encoder accepts.

    If `is_text`, integers, decimals and dates become strings, which keep all their digits.
    """
    array, types = pa.array(column), pa.types
    if types.is_dictionary(array.type):
        array = array.cast(array.type.value_type)
    dtype = array.type
    if types.is_nested(dtype):
        raise ValueError(f"Column {name!r} has the nested type {dtype}. Exclude it with --drop.")
    if is_text and (types.is_integer(dtype) or types.is_decimal(dtype) or types.is_date(dtype)):
        array = array.cast(pa.string())
    elif types.is_decimal(dtype) or types.is_null(dtype):
        array = array.cast(pa.float64())
    elif types.is_timestamp(dtype) and dtype.tz:
        array = array.cast(pa.timestamp(dtype.unit, "UTC"))
    nullable_types = {pa.bool_(): pd.BooleanDtype()}
    converted = array.to_pandas(date_as_object=False, types_mapper=nullable_types.get)
    return converted.set_axis(column.index)
