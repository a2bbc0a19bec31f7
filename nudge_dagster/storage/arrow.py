"""Parquet through pyarrow, which keeps repeating text as dictionaries from the file to NumPy and back.

Where DuckDB wrote an ENUM, it blanked the unused labels. pyarrow merges those blanks without renumbering the rows, so
a dictionary that has one can't be trusted.
"""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from nudge_core.numeric.coded import Coded

ROW_GROUP = 245_760
# These are stored as differences from the row before.
ALL_DIFFERENT = {"transaction_id": "DELTA_BYTE_ARRAY", "timestamp": "DELTA_BINARY_PACKED"}


def read_column(path: Path, column: str) -> Iterator[pa.Array]:
    """At least one chunk. A row group at a time stays in the processor's cache, and in memory that is at hand."""
    plain = pq.ParquetFile(path)
    kind, position = plain.schema_arrow.field(column).type, plain.schema.names.index(column)
    is_coded = pa.types.is_string(kind) and column not in ALL_DIFFERENT
    file = pq.ParquetFile(path, metadata=plain.metadata, read_dictionary=[column]) if is_coded else plain
    if not plain.metadata.num_rows:
        yield pa.array([], file.schema_arrow.field(column).type)
    for group in range(file.num_row_groups):
        # DuckDB keeps no dictionary of many labels, and pyarrow can't make one while it reads what that writes.
        has_dictionary = is_coded and plain.metadata.row_group(group).column(position).has_dictionary_page
        rows = (file if has_dictionary else plain).read_row_group(group, [column], use_threads=False)[0]
        if has_dictionary and any(chunk.dictionary.index("").as_py() >= 0 for chunk in rows.chunks):
            rows = plain.read_row_group(group, [column], use_threads=False)[0]
        yield from (rows.dictionary_encode() if is_coded else rows).chunks


def _is_whole(kind: pa.DataType) -> bool:
    """Counts and cents pack smaller and faster than they go into a dictionary. Finer decimals would pack zeros."""
    return pa.types.is_integer(kind) or (pa.types.is_decimal(kind) and kind.precision <= 18 and kind.scale <= 2)


def _without_unused(column: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
    """A dictionary is written whole, and erasure would never find an id that is in it but in no row."""
    if not pa.types.is_dictionary(column.type):
        return column
    whole = column.combine_chunks()
    # A short dictionary is usually all in use within the first rows.
    is_used = any(pc.count_distinct(rows.indices).as_py() == len(whole.dictionary) for rows in (whole[:10_000], whole))
    return whole if is_used else Coded.of(pa.chunked_array([whole])).compact().to_arrow()


class ArrowWriter(pq.ParquetWriter):
    """Several times as fast as passing a table through DuckDB, which would encode its text afresh."""

    def __init__(self, path: Path, schema: pa.Schema) -> None:
        encodings = {f.name: "DELTA_BINARY_PACKED" for f in schema if _is_whole(f.type)}
        encodings |= {name: ALL_DIFFERENT[name] for name in schema.names if name in ALL_DIFFERENT}
        super().__init__(
            path,
            pa.schema(zip(schema.names, schema.types, strict=True)),
            use_dictionary=[name for name in schema.names if name not in encodings],
            column_encoding=encodings,
            compression="zstd",
            compression_level=3,
            write_statistics=["month", "reason", "transaction_id"],
            store_schema=False,
            store_decimal_as_integer=True,
        )

    def write_rows(self, table: pa.Table) -> None:
        self.write_table(pa.table(list(map(_without_unused, table.columns)), schema=self.schema), ROW_GROUP)
