"""Reading an asset's inputs for a range of customer hashes: everyone, one shard, or the sample."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pandas as pd

from nudge_core import sql
from nudge_core.arrays import Array
from nudge_core.months import shift
from nudge_dagster.storage.files import parquet_scan
from nudge_dagster.storage.warehouse import StoredFile, month_folder

Inputs = dict[tuple[str, date], list[StoredFile]]


def overlaps(one: tuple[int, int], other: tuple[int, int]) -> bool:
    return one[0] < other[1] and other[0] < one[1]


@dataclass
class Scope:
    """It holds only the inputs that the asset declared. `back` counts months before this one."""

    con: sql.Connection
    root: Path
    month: date
    inputs: Inputs
    buckets: tuple[int, int]
    cache: dict[object, Any] = field(default_factory=dict)

    def has(self, table: str, back: int = 0) -> bool:
        return (table, shift(self.month, -back)) in self.inputs

    def scan(self, files: Sequence[tuple[Path, tuple[int, int] | None]]) -> str:
        """SQL for the scope's rows of these files, each with the buckets that it holds, if it is by customer."""
        low, high = self.buckets
        mine = [(path, held) for path, held in files if held is None or overlaps(held, self.buckets)]
        text = f"SELECT * FROM {parquet_scan(path for path, _ in mine or files[:1])}"
        if not mine:
            return f"{text} LIMIT 0"
        if any(held and (held[0] < low or held[1] > high) for _, held in mine):
            return f"{text} WHERE {sql.CUSTOMER_BUCKET} BETWEEN {low} AND {high - 1}"
        return text

    def _relation(self, table: str, months: list[date], columns: str) -> duckdb.DuckDBPyRelation:
        files = [
            (month_folder(self.root, month) / file.name, file.buckets)
            for month in months
            for file in self.inputs.get((table, month), [])
        ]
        if not files:
            raise LookupError(f"{table} of {months[-1]} is not among this asset's inputs")
        return self.con.sql(f"SELECT {columns} FROM ({self.scan(files)})")

    def table(self, table: str, back: int = 0) -> duckdb.DuckDBPyRelation:
        return self._relation(table, [shift(self.month, -back)], "* EXCLUDE (month)")

    def earlier(self, table: str) -> duckdb.DuckDBPyRelation | None:
        return self.table(table, 1) if self.has(table, 1) else None

    def window(self, table: str, months: int) -> duckdb.DuckDBPyRelation:
        """This month and those before it, with their `month` column."""
        return self._relation(table, [shift(self.month, -back) for back in range(months)], "*")

    def frame(self, table: str, back: int = 0) -> pd.DataFrame:
        """In order of `customer_id`, so that tables with the same customers line up. It is shared: don't change it."""
        key = (*(file.name for file in self.inputs[table, shift(self.month, -back)]), self.buckets)
        if key not in self.cache:
            rows = self.table(table, back)
            self.cache[key] = (rows.order("customer_id") if "customer_id" in rows.columns else rows).df()
        return self.cache[key]

    def segments_before(self, table: str, ids: pd.Series) -> Array:
        """Last month's `segment` of each id, or -1."""
        if not self.has(table, 1):
            return np.full(len(ids), -1)
        return self.frame(table, 1).set_index("customer_id").segment.reindex(ids, fill_value=-1).to_numpy()
