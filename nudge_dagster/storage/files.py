"""Writing files so that a crash leaves the old one or the new one, and naming their contents."""

import glob
import hashlib
import json
import os
import zlib
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Any
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from nudge_core import sql
from nudge_core.coded import Coded

# Results of another release are out of date, though they stay readable.
CODE_VERSION = version("nudge")
ROW_GROUP = 245_760
ALL_DIFFERENT = ("transaction_id", "source_row", "timestamp")
# What pyarrow may read as a dictionary. Never a column that DuckDB may have written as an ENUM: it blanks the unused
# labels, and pyarrow then merges the blanks without renumbering the rows.
AS_DICTIONARIES = ("customer_id", "merchant", "order_id", "block", "value")


def digest(*parts: object) -> str:
    def plain(value: Any) -> Any:
        return value.model_dump() if isinstance(value, BaseModel) else str(value)

    return hashlib.sha256(json.dumps(parts, default=plain, sort_keys=True).encode()).hexdigest()[:24]


def checksum(path: Path) -> int:
    value = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            value = zlib.crc32(block, value)
    return value


def flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def temporary_beside(path: Path) -> Path:
    return path.with_name(f".{uuid4().hex}.tmp")


def put_in_place(temporary: Path, path: Path) -> None:
    flush(temporary)
    temporary.replace(path)
    flush(path.parent)


def write_atomically(path: Path, data: bytes) -> None:
    temporary = temporary_beside(path)
    try:
        temporary.write_bytes(data)
        put_in_place(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def private_folder(path: Path) -> Path:
    """Made for its owner alone. An existing folder keeps the permissions that it was given."""
    path.mkdir(mode=0o700, exist_ok=True)
    return path


def parquet_scan(paths: Iterable[Path], options: str = "union_by_name = true") -> str:
    """SQL that reads exactly these files, whatever wildcards or `key=value` parts their paths have."""
    listed = ", ".join(sql.literal(glob.escape(str(path))) for path in paths)
    return f"read_parquet([{listed}], hive_partitioning = false, {options})"


def write_parquet(con: sql.Connection, text: str, path: Path, /, **tables: sql.Table) -> int:
    """Write a query's rows, and count them."""
    with sql.bound(con, **tables):
        return con.execute(f"COPY ({text}) TO {sql.literal(str(path))} (FORMAT parquet)").fetchall()[0][0]


def open_parquet(path: Path) -> pq.ParquetFile:
    stored = pq.read_metadata(path)
    return pq.ParquetFile(path, metadata=stored, read_dictionary=set(AS_DICTIONARIES) & set(stored.schema.names))


class ArrowWriter(pq.ParquetWriter):
    """Several times as fast as passing a table through DuckDB, which would encode its text afresh."""

    def __init__(self, path: Path, schema: pa.Schema) -> None:
        super().__init__(
            path,
            pa.schema(zip(schema.names, schema.types, strict=True)),
            use_dictionary=[f.name for f in schema if not pa.types.is_floating(f.type) and f.name not in ALL_DIFFERENT],
            write_statistics=["month", "reason", "transaction_id"],
            store_schema=False,
            store_decimal_as_integer=True,
        )

    def write_rows(self, table: pa.Table) -> None:
        # A dictionary is written whole, and erasure would never find an id that is in it but in no row.
        columns = [Coded.of(c).compact().to_arrow() if pa.types.is_dictionary(c.type) else c for c in table.columns]
        self.write_table(pa.table(columns, schema=self.schema), ROW_GROUP)
