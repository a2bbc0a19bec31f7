"""Reading an asset's inputs for a range of customer hashes: everyone, one shard, or the sample."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from threading import Lock
from typing import Any

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa

from nudge_core import sql
from nudge_core.months import shift
from nudge_core.numeric.arrays import Array
from nudge_core.numeric.coded import Coded
from nudge_dagster.storage.arrow import read_column
from nudge_dagster.storage.files import parquet_scan
from nudge_dagster.storage.formats import shown_columns
from nudge_dagster.storage.warehouse import StoredFile, month_folder

Inputs = dict[tuple[str, date], list[StoredFile]]
# A file, and the buckets that it holds if it is by customer.
Held = tuple[Path, tuple[int, int] | None]


def overlaps(one: tuple[int, int], other: tuple[int, int]) -> bool:
    return one[0] < other[1] and other[0] < one[1]


@dataclass(frozen=True)
class StoredColumns:
    """With text as dictionaries, but for `transaction_id`. The rows are in the same order at every call."""

    paths: list[Path]
    is_wanted: Array | None = None

    def __getitem__(self, column: str) -> pa.ChunkedArray:
        chunks = [chunk for path in self.paths for chunk in read_column(path, column)]
        whole = pa.chunked_array(chunks)
        return whole if self.is_wanted is None else whole.filter(self.is_wanted)

    def select(self, columns: Sequence[str]) -> pa.Table:
        return pa.table({column: self[column] for column in columns})


@dataclass
class Reader:
    """It holds only the inputs that the asset declared. `back` counts months before this one."""

    con: sql.Connection
    root: Path
    month: date
    inputs: Inputs
    buckets: tuple[int, int]
    cache: dict[object, Any] = field(default_factory=dict)
    is_unsharded: bool = False

    def has(self, table: str, back: int = 0) -> bool:
        return (table, shift(self.month, -back)) in self.inputs

    def _own(self, files: Sequence[Held]) -> tuple[list[Path], str]:
        """The files that the reader has rows in, and SQL for which rows. Without any, one file gives the columns."""
        low, high = self.buckets
        mine = [(path, held) for path, held in files if held is None or overlaps(held, self.buckets)]
        if not mine:
            return [files[0][0]], "false"
        is_whole = not any(held and (held[0] < low or held[1] > high) for _, held in mine)
        return [path for path, _ in mine], "true" if is_whole else f"{sql.CUSTOMER_BUCKET} BETWEEN {low} AND {high - 1}"

    def scan(self, files: Sequence[Held], columns: str = "*") -> str:
        """SQL for the reader's rows of these files."""
        paths, condition = self._own(files)
        return f"SELECT {columns} FROM {parquet_scan(paths)} WHERE {condition}"

    def _files(self, table: str, months: list[date]) -> list[Held]:
        files = [
            (month_folder(self.root, month) / file.name, file.buckets)
            for month in months
            for file in self.inputs.get((table, month), [])
        ]
        if not files:
            raise LookupError(f"{table} of {months[-1]} is not among this asset's inputs")
        return files

    def _relation(self, table: str, months: list[date], columns: str) -> duckdb.DuckDBPyRelation:
        rows = self.scan(self._files(table, months), shown_columns(table))
        return self.con.sql(f"SELECT {columns} FROM ({rows})")

    def columns(self, table: str, back: int = 0) -> StoredColumns:
        paths, condition = self._own(self._files(table, [shift(self.month, -back)]))
        if condition == "true":
            return StoredColumns(paths)
        customer = Coded.of(StoredColumns(paths)["customer_id"])
        own = sql.query(self.con, f"FROM ids WHERE {condition}", ids=pa.table({"customer_id": customer.labels}))
        return StoredColumns(paths, customer.is_in(own["customer_id"]))

    def table(self, table: str, back: int = 0) -> duckdb.DuckDBPyRelation:
        return self._relation(table, [shift(self.month, -back)], "* EXCLUDE (month)")

    def earlier(self, table: str) -> duckdb.DuckDBPyRelation | None:
        return self.table(table, 1) if self.has(table, 1) else None

    def window(self, table: str, months: int, back: int = 0) -> duckdb.DuckDBPyRelation:
        """A month and those before it, with their `month` column."""
        return self._relation(table, [shift(self.month, -back - step) for step in range(months)], "*")

    def cached[T](self, key: object, make: Callable[[], T]) -> T:
        """What an earlier asset of this month made under `key` for these customers, or else `make`'s. It is shared."""
        # Of two threads that ask at once, the second waits. Each key has its own lock, as `make` may ask for another.
        with self.cache.setdefault((Lock, key, self.buckets), Lock()):
            if (key, self.buckets) not in self.cache:
                self.cache[key, self.buckets] = make()
            return self.cache[key, self.buckets]

    def forget(self, key: object) -> None:
        self.cache.pop((key, self.buckets), None)

    def frame(self, table: str, back: int = 0, columns: str = "* EXCLUDE (month)") -> pd.DataFrame:
        """In order of `customer_id`, so that tables with the same customers line up. It is shared: don't change it."""
        month = shift(self.month, -back)

        def read() -> pd.DataFrame:
            rows = self._relation(table, [month], columns)
            return (rows.order("customer_id") if "customer_id" in rows.columns else rows).df()

        return self.cached((columns, *(file.name for file in self.inputs[table, month])), read)

    def segments_before(self, table: str, ids: pd.Series) -> Array:
        """Last month's `segment` of each id, or -1."""
        if not self.has(table, 1):
            return np.full(len(ids), -1)
        return self.frame(table, 1).set_index("customer_id").segment.reindex(ids, fill_value=-1).to_numpy()
