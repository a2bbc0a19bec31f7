"""One source file to typed Parquet, with a summary of each month in it."""

import re
import shutil
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq

from nudge_core import sql
from nudge_core.errors import SourceError
from nudge_core.ingest.customers import type_customers
from nudge_core.ingest.mapping import ATTRIBUTES, CustomerSource, Source, TransactionSource, proposed_mapping
from nudge_core.ingest.totals import Totals, month_totals
from nudge_core.ingest.transactions import type_transactions
from nudge_core.months import label
from nudge_dagster.config import Project
from nudge_dagster.sources.catalog import NO_MONTH, Staged
from nudge_dagster.sources.files import open_source, reading
from nudge_dagster.sources.origins import Origin
from nudge_dagster.storage.erased import ErasureList
from nudge_dagster.storage.files import parquet_scan, write_parquet, write_partitions
from nudge_dagster.storage.shards import shard_count, shard_ranges, shard_sql
from nudge_dagster.storage.warehouse import StoredFile

SMALL_BYTES = 10_000_000
PACKED = (".gz", ".xlsx", ".xlsm")


@dataclass(frozen=True)
class SourceFile:
    """All that any process needs to read a file into `folder`. `staged` has what is known before that.

    It may be one day of many, so its rows are divided into no fewer than the `usual_shards` of a whole month.
    """

    project: Project
    source: Source
    origin: Origin
    folder: Path
    staged: Staged
    usual_shards: int

    @property
    def is_small(self) -> bool:
        """Whether reading it is mostly work for one core, in little memory. A packed file may be far larger inside."""
        is_plain = not (self.origin.is_slice or self.source.tables or self.staged.name.lower().endswith(PACKED))
        return is_plain and self.staged.signature[0] <= SMALL_BYTES

    def stage(self, con: sql.Connection) -> Staged:
        """Several threads may share `con`."""
        shutil.rmtree(self.folder, ignore_errors=True)  # a lost worker's attempt
        self.folder.mkdir(parents=True)
        parse = _parse_transactions if isinstance(self.source, TransactionSource) else _parse_customers
        with self.origin.fetched(self.folder.parent) as path:  # a failure to fetch says nothing about the file
            try:
                with reading(self.staged.name), sql.cursor(con) as own:
                    staged = parse(own, self, path)
            except SourceError as error:
                shutil.rmtree(self.folder)
                return replace(self.staged, error=str(error))
        # After the digests are taken, so that erasing someone doesn't make the whole history look changed.
        with sql.cursor(con) as own:
            return without_erased(own, self.folder, listed(self.folder, staged), ErasureList(self.project.records))


def _stored(folder: Path, path: Path) -> StoredFile:
    """Its folders say which month it has, and which of how many shards."""
    name = path.relative_to(folder).as_posix()
    month = name.removeprefix("month=")[:7] if name.startswith("month=") else ""
    shard = re.search(r"/shard=(\d+)of(\d+)/", name)
    buckets = shard_ranges(int(shard[2]))[int(shard[1])] if shard else None
    return replace(StoredFile.of(month, path, pq.read_metadata(path).num_rows, buckets), name=name)


def listed(folder: Path, staged: Staged) -> Staged:
    return replace(staged, files=[_stored(folder, path) for path in sorted(folder.rglob("*.parquet"))])


def without_erased(con: sql.Connection, folder: Path, staged: Staged, erased: ErasureList) -> Staged:
    """Files that had someone erased are written again under new names. A damaged one can't be searched, and goes."""
    files = []
    for file in staged.files:
        path = folder / file.name
        if file.is_intact(path):
            clean = path.with_name(f"{uuid4().hex}.parquet")
            files.append(_stored(folder, clean) if erased.copy_without(con, path, clean) else file)
        else:
            files.append(replace(file, name=f"erased/{file.name}"))
    return replace(staged, files=files)


def write_rows(con: sql.Connection, folder: Path, text: str, shards: int = 1, /, **tables: sql.Table) -> str | None:
    """Write rows that have a `month` and a `reason`, and give SQL that reads them back; None if there were none."""
    names = [f"{number}of{shards}" for number in range(shards)]
    by = {"shard": f"({sql.literals(names)}::{sql.enum(names)}[])[1 + {shard_sql(shards)}]"} if shards > 1 else {}
    by["is_clean"] = "reason IS NULL"
    added = ", ".join(f"{value} AS {name}" for name, value in by.items())
    write_partitions(con, f"SELECT *, {added} FROM ({text})", folder, ["month", *by], **tables)
    files = sorted(folder.rglob("*.parquet"))
    return parquet_scan(files) if files else None


def _parse_transactions(con: sql.Connection, file: SourceFile, path: Path) -> Staged:
    """Every row of the file ends up in one month, with a reason if it isn't a transaction."""
    config, source = file.project.config, file.source
    assert isinstance(source, TransactionSource)
    table, queried = open_source(con, file.project.root, path, source)
    typed = type_transactions(con, queried, source, config.taxonomy, config.timezone)
    tables = {**typed.rows.tables, "malformed": pa.table({"source_row": pa.array(table.malformed, pa.int64())})}
    parts = ["SELECT * FROM typed", "SELECT source_row, 'malformed_row' AS reason FROM malformed"]
    if source.query:
        tables["unqueried"] = table.rows
        parts.append("SELECT source_row, 'filtered_out' AS reason FROM unqueried ANTI JOIN typed USING (source_row)")
    everything = f"WITH typed AS NOT MATERIALIZED ({typed.rows.text}) {' UNION ALL BY NAME '.join(parts)}"

    month, joined = """date_trunc('month', "timestamp")::DATE""", ""
    survey = f"""SELECT {month} AS month, count(*) AS rows, approx_count_distinct(customer_id) AS customers
        FROM ({everything}) GROUP BY ALL"""
    seen = sql.query(con, survey, **tables).to_pylist()
    shards = config.scale.shards or max([file.usual_shards, *(shard_count(m["rows"], m["customers"]) for m in seen)])
    if any(each["month"] is None for each in seen):
        # A row without a date goes with the nearest dated row above it, so that it counts against the right month.
        nearest = (f"last_value({month} IGNORE NULLS) OVER (ORDER BY source_row {way})" for way in ("ASC", "DESC"))
        text = f"""SELECT source_row, coalesce({", ".join(nearest)}, DATE '{NO_MONTH}-01') AS nearest
            FROM ({everything}) QUALIFY "timestamp" IS NULL"""
        tables["undated"] = sql.query(con, text, **tables)  # apart, so that only these two columns are sorted
        month, joined = f"coalesce({month}, nearest)", "LEFT JOIN undated USING (source_row)"
    own = f"{sql.literal(file.staged.id)}::{sql.enum([file.staged.id])}"
    rows = f"SELECT {month} AS month, {own} AS source_id, rows.* FROM ({everything}) AS rows {joined}"
    scan = write_rows(con, file.folder, rows, shards, **tables)
    staged = replace(
        file.staged,
        layout=table.layout,
        how=typed.how,
        proposal=proposed_mapping(
            source, [c for c in queried.columns if sql.name(c) not in "".join(typed.how.values())]
        ),
        statuses=typed.statuses,
        decimals=source.decimals,
    )
    if scan is None:
        return staged
    if source.query:
        repeats = f"SELECT source_row FROM {scan} GROUP BY source_row HAVING count(*) > 1 ORDER BY source_row LIMIT 1"
        for (row,) in con.sql(repeats).fetchall():
            raise SourceError(f"the query gives row {row} more than once, so its money would be counted twice")
    cut_short_in = _months_cut_short(con, scan) if table.is_cut_short else []
    return replace(staged, months=month_totals(con, con.sql(f"FROM {scan}")), cut_short_in=cut_short_in)


def _months_cut_short(con: sql.Connection, scan: str) -> list[str]:
    """In a file that is in order of date, only the month that it ends in has lost rows. Otherwise any may have."""
    spans = con.sql(
        f"SELECT month, min(source_row) AS first, max(source_row) FROM {scan} GROUP BY month ORDER BY first"
    ).fetchall()
    is_ordered = all(before[2] < after[1] for before, after in pairwise(spans))
    return [label(month) for month, _, _ in (spans[-1:] if is_ordered else spans)]


def _parse_customers(con: sql.Connection, file: SourceFile, path: Path) -> Staged:
    source = file.source
    assert isinstance(source, CustomerSource)
    table, queried = open_source(con, file.project.root, path, source)
    table.require_well_formed()
    typed = type_customers(con, queried, source)
    write_parquet(con, typed.rows.text, stored := file.folder / "rows.parquet", **typed.rows.tables)
    totals = f"""
        SELECT coalesce(strftime(as_of, '%Y-%m'), '{NO_MONTH}') AS month, count(*),
            sum(hash(customer_id, as_of, {", ".join(ATTRIBUTES)}))::VARCHAR
        FROM {parquet_scan([stored])} GROUP BY month"""
    months = {month: Totals(rows, digest) for month, rows, digest in con.sql(totals).fetchall()}
    return replace(file.staged, layout=table.layout, how=typed.how, months=months)
