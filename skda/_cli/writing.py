"""Writing a table in chunks, as CSV, TSV or Parquet."""

import json
import pickle
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from skda._display.files import escape_formulas, open_atomically

FORMATS = (".csv", ".tsv", ".parquet")


def write_table(
    path: Path,
    header: Sequence[str],
    chunks: Iterable[pd.DataFrame],
    sep: str = ",",
    source_schema: pa.Schema | None = None,
) -> None:
    """Write `chunks` atomically, in the format of the suffix of `path`.

    A Parquet file takes its column names and metadata from `source_schema`, if that is given.
    """
    suffix = path.suffix.lower()
    with open_atomically(path) as stream:
        if suffix == ".parquet":
            _write_parquet(stream, header, chunks, source_schema)
        else:
            for chunk in chain([pd.DataFrame([header])], chunks):
                stream.write(_format_lines(chunk, "\t" if suffix == ".tsv" else sep))


def convert_to_strings(column: pd.Series) -> pd.Series:
    """Return an Arrow-backed column as Python strings, and any other column unchanged."""
    if not isinstance(column.dtype, pd.ArrowDtype):
        return column
    array = pa.array(column)
    if pa.types.is_primitive(array.type) and not pa.types.is_temporal(array.type):
        return array.cast(pa.string()).to_pandas().astype(object).set_axis(column.index)
    values = array.to_pylist()
    return pd.Series([v if v is None else str(v) for v in values], column.index, object)


def _format_lines(chunk: pd.DataFrame, sep: str) -> pa.Buffer:
    """Return rows as delimited text. Arrow's own CSV writer would quote every string."""
    columns = dict(enumerate(convert_to_strings(column) for _, column in chunk.items()))
    quote, empty, delimiter, newline = pa.array(['"', "", sep, "\r\n"], pa.large_string())
    fields = []
    for _, column in escape_formulas(pd.DataFrame(columns)).items():
        strings = pa.array(column, from_pandas=True).cast(pa.large_string()).fill_null(empty)
        if column.dtype.kind == "O":
            needs_quotes = pc.match_substring_regex(strings, rf'["\r\n\x{ord(sep):02x}]')
            escaped = pc.replace_substring(strings, '"', '""')
            quoted = pc.binary_join_element_wise(quote, escaped, quote, empty)
            strings = pc.if_else(needs_quotes, quoted, strings)
        fields.append(strings)
    lines = pa.chunked_array([pc.binary_join_element_wise(*fields, delimiter), [empty]])
    text = pa.LargeListArray.from_arrays([0, len(lines)], lines.combine_chunks())
    return pc.binary_join(text, newline)[0].as_buffer()


def _write_parquet(
    stream: IO[bytes],
    header: Sequence[str],
    chunks: Iterable[pd.DataFrame],
    source_schema: pa.Schema | None,
) -> None:
    """Spool the chunks first, since a column may be integer or empty in only some of them."""
    from pyarrow import parquet

    with TemporaryFile() as spool:
        schemas = []
        for chunk in chunks:
            arrays = [_convert_to_arrow(column) for _, column in chunk.items()]
            table = pa.table(arrays, [str(i) for i in range(len(arrays))])
            schemas.append(table.schema)
            pickle.dump(table, spool)
        types = pa.unify_schemas(schemas, promote_options="permissive").types
        schema = pa.schema(zip(header, types, strict=True))
        if source_schema is not None:
            schema = _replace_types(source_schema, types)
        spool.seek(0)
        with parquet.ParquetWriter(stream, schema) as writer:
            for _ in schemas:
                arrays = pickle.load(spool).columns
                arrays = [a.cast(t, safe=False) for a, t in zip(arrays, types, strict=True)]
                writer.write_table(pa.table(arrays, schema=schema))


def _convert_to_arrow(column: pd.Series) -> pa.Array:
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    array = pa.array(column, from_pandas=True)
    return array.cast(pa.string()) if is_categorical else array


def _replace_types(schema: pa.Schema, types: Sequence[pa.DataType]) -> pa.Schema:
    """Return `schema` with new `types`, and without pandas' stored dtype where a type changed."""
    fields = [f if f.type == t else pa.field(f.name, t) for f, t in zip(schema, types, strict=True)]
    metadata = dict(schema.metadata or {})
    if stored := schema.pandas_metadata:
        changed = {new.name for old, new in zip(schema, fields, strict=True) if old != new}
        for entry in stored["columns"]:
            if entry.get("field_name") in changed:
                entry.update(pandas_type="float64", numpy_type="float64", metadata=None)
        metadata[b"pandas"] = json.dumps(stored)
    return pa.schema(fields, metadata)
