"""The stored source rows of one month, as today's configuration reads them."""

from dataclasses import dataclass
from datetime import date
from functools import reduce
from pathlib import Path

import duckdb

from nudge_core import sql
from nudge_core.ingest.categories import category_columns
from nudge_core.ingest.file_faults import FileMonth
from nudge_core.ingest.mapping import TRANSACTION_COLUMNS, TransactionSource
from nudge_core.ingest.totals import Totals
from nudge_core.months import label, shift
from nudge_dagster.config import Config
from nudge_dagster.sources.catalog import CLEAN, NO_MONTH, Staged
from nudge_dagster.storage.files import digest, parquet_scan
from nudge_dagster.storage.shards import Buckets, shard_count
from nudge_dagster.versions import logic_version

MAX_SHARED_FILES = 128  # a few feeds with a file for each day


def derivation(config: Config, feed: TransactionSource) -> str:
    """A digest of all that is derived from a feed's stored rows."""
    return digest(logic_version(category_columns), feed.name, feed.categories, config.taxonomy.categories)


@dataclass(frozen=True)
class Part:
    """The rows that one version of a file has in the month `key`. `name` tells it from the file's other versions."""

    staged: Staged
    name: str
    feed: TransactionSource
    key: str
    paths: dict[Path, Buckets | None]
    is_derived: bool

    @property
    def totals(self) -> Totals:
        return self.staged.months[self.key]


@dataclass(frozen=True)
class SourceMonth:
    """The calendar's first and last months also take the parts that are outside it, as rejected rows."""

    config: Config
    month: date
    parts: list[Part]

    @property
    def paths(self) -> list[Path]:
        return [path for part in self.parts for path in part.paths]

    @property
    def held(self) -> dict[Path, Buckets | None]:
        """The range of customers in each file, if it has one."""
        return {path: buckets for part in self.parts for path, buckets in part.paths.items()}

    @property
    def own(self) -> list[Part]:
        return [part for part in self.parts if part.key == label(self.month)]

    @property
    def files(self) -> list[FileMonth]:
        return [FileMonth(part.name, part.feed.name, part.totals) for part in self.own]

    @property
    def decimals(self) -> int:
        return max([feed.decimals for feed in self.config.transactions] + [p.staged.decimals for p in self.parts])

    @property
    def content(self) -> list[tuple[str, str, bool]]:
        """All that the month's rows are. Names are left out, so that moving a file remakes nothing."""
        return sorted(
            (part.totals.digest, derivation(self.config, part.feed), part.key in part.staged.cut_short_in)
            for part in self.parts
        )

    def shards(self, con: sql.Connection) -> int:
        """Files of days or of feeds have much the same customers, and those of branches don't. In doubt, count."""
        rows, each = sum(part.totals.rows for part in self.parts), [part.totals.customers for part in self.parts]
        if (fewest := shard_count(rows, max(each, default=0))) == shard_count(rows, sum(each)):
            return fewest
        counted = con.sql(f"SELECT approx_count_distinct(customer_id) FROM {parquet_scan(self.paths)}")
        return shard_count(rows, counted.fetchall()[0][0])

    def clean_paths(self, paths: list[Path]) -> list[Path]:
        """Of `paths`, the files of rows without a reason, if they would serve as `transactions` just as they are."""
        clean = [path for path in paths if path.parent.name == CLEAN]
        is_ready = all(part.is_derived and part.staged.decimals == self.decimals for part in self.parts)
        return clean if is_ready and self.own == self.parts and len(clean) <= MAX_SHARED_FILES else []

    def rows(self, con: sql.Connection, paths: list[Path] | None = None) -> duckdb.DuckDBPyRelation:
        """With the columns of `transactions`, `source_file`, `source_row`, `reason` and `value`.

        `paths` hold some of the month's rows, if not all are wanted.
        """
        money, paths = f"DECIMAL(18, {self.decimals})", self.paths if paths is None else paths
        kinds = {"timestamp": "TIMESTAMP", "amount": money, "balance": money, "source_row": "BIGINT", "month": "DATE"}
        columns = (*TRANSACTION_COLUMNS, "month", "source_id", "original_file", "source_row", "reason", "value")
        text = (
            "SELECT " + ", ".join(f"NULL::{kinds.get(c, 'VARCHAR')} AS {sql.name(c)}" for c in columns) + " WHERE false"
        )
        stored = con.sql(f"{text} UNION ALL BY NAME FROM {parquet_scan(paths)}" if paths else text)
        names = {part.staged.id: part.name for part in self.parts} or {"": ""}
        named = f"({sql.literals(names.values())})[list_position({sql.literals(names)}, source_id)]"
        reason = "reason"
        if self.own != self.parts:
            reason = f"""CASE WHEN month < {sql.literal(self.month)} AND month <> DATE '{NO_MONTH}-01'
                    THEN 'before_start_month'
                WHEN month >= {sql.literal(shift(self.month, 1))} THEN 'after_end_month' ELSE reason END"""
        rows = stored.project(
            f"""* REPLACE (amount::{money} AS amount, balance::{money} AS balance, {reason} AS reason),
            coalesce(original_file, {named}) AS source_file"""
        )
        return rows if all(part.is_derived for part in self.parts) else self._derived(con, rows)

    def _derived(self, con: sql.Connection, rows: duckdb.DuckDBPyRelation) -> duckdb.DuckDBPyRelation:
        feeds = {derivation(self.config, part.feed): part.feed for part in self.parts}
        derived = []
        for key, feed in feeds.items():
            ids = [part.staged.id for part in self.parts if derivation(self.config, part.feed) == key]
            own = rows.filter(f"source_id IN {sql.literals(ids)}").project(
                f"* EXCLUDE (category, category_source) REPLACE ({sql.literal(feed.name)} AS feed)"
            )
            derived.append(own.project(f"*, {category_columns(con, own, feed.categories, self.config.taxonomy)}"))
        return reduce(duckdb.DuckDBPyRelation.union, derived)
