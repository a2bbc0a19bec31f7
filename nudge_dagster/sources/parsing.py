"""One source file to typed Parquet, with a summary of each month in it."""

from dataclasses import dataclass, field
from datetime import date
from itertools import pairwise
from pathlib import Path
from typing import Any

import pyarrow as pa

from nudge_core import sql
from nudge_core.errors import SourceError
from nudge_core.ingest.customers import type_customers
from nudge_core.ingest.mapping import ATTRIBUTES, TRANSACTION_COLUMNS
from nudge_core.ingest.transactions import type_transactions
from nudge_core.months import label
from nudge_dagster.config import Project
from nudge_dagster.sources.files import open_source
from nudge_dagster.storage.files import parquet_scan

MAX_NAMES = 20
UNDATED = "undated"
# The folder of rows that have no reason against them. Its files can be stored as `transactions` without rewriting.
CLEAN = "is_clean=true"


@dataclass(frozen=True)
class Staged:
    """One source file. `months` has each month's digest and counts, and `sizes` the files that hold its rows."""

    name: str
    folder: str
    layout: str = ""
    how: dict[str, str] = field(default_factory=dict)
    months: dict[str, dict[str, Any]] = field(default_factory=dict)
    cut_short_in: list[str] = field(default_factory=list)
    sizes: dict[str, int] = field(default_factory=dict)
    error: str | None = None


def _copy(con: sql.Connection, folder: Path, name: str, text: str, options: str, **tables: sql.Table) -> str | None:
    """Write the rows, and give SQL that reads them back; None if there were none."""
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    with sql.bound(con, **tables):
        con.execute(f"COPY ({text}) TO {sql.literal(str(folder / name))} (FORMAT parquet{options})")
    files = sorted(folder.rglob("*.parquet"))
    return parquet_scan(files) if files else None


def _by_month(con: sql.Connection, text: str) -> dict[str, dict[str, Any]]:
    return {row.pop("month"): row for row in sql.query(con, text).to_pylist()}


def parse_transactions(con: sql.Connection, project: Project, name: str, path: Path, folder: Path) -> Staged:
    """Every row of the file ends up in one month, with a reason if it isn't a transaction of that month."""
    config = project.config
    table, queried = open_source(con, project.root, path, config.transactions)
    typed = type_transactions(con, queried, config.transactions, config.taxonomy, config.timezone)
    tables = {"typed": typed.rows, "malformed": pa.table({"source_row": pa.array(table.malformed, pa.int64())})}
    parts = ["SELECT * FROM typed", "SELECT source_row, 'malformed_row' AS reason FROM malformed"]
    if config.transactions.query:
        tables["unqueried"] = table.rows
        parts.append("SELECT source_row, 'filtered_out' AS reason FROM unqueried ANTI JOIN typed USING (source_row)")
    everything = " UNION ALL BY NAME ".join(parts)

    start, end = sql.literal(config.start_month), sql.literal(config.end_month or date.max)
    month = """date_trunc('month', "timestamp")::DATE"""
    survey = f"""SELECT count(*) - count("timestamp") AS undated, count(reason) AS refused,
        min({month}) AS first, max({month}) AS last FROM ({everything})"""
    seen = sql.query_row(con, survey, **tables)
    if seen["undated"]:
        # A row without a date goes with the nearest dated row above it, so that it counts against the right month.
        nearest = (f"last_value({month} IGNORE NULLS) OVER (ORDER BY source_row {way})" for way in ("ASC", "DESC"))
        month = f"coalesce({', '.join(nearest)}, {start})"
    source_file = f"{sql.literal(name)}::{sql.enum([name])}"
    rows = f"""
        SELECT least(greatest(dated_in, {start}), {end}) AS month, {source_file} AS source_file,
            * EXCLUDE (dated_in, reason),
            CASE WHEN dated_in < {start} THEN 'before_start_month' WHEN dated_in > {end} THEN 'after_end_month'
                ELSE reason END AS reason
        FROM (SELECT *, {month} AS dated_in FROM ({everything}))"""
    only = seen["first"] if seen["first"] == seen["last"] and not seen["refused"] else None
    if only and config.start_month <= only <= (config.end_month or only):  # splitting rows costs a fifth more
        scan = _copy(con, folder, f"month={only}/{CLEAN}/rows.parquet", rows, "", **tables)
    else:
        split = ", PARTITION_BY (month, is_clean), WRITE_PARTITION_COLUMNS true"
        scan = _copy(con, folder, "", f"SELECT *, reason IS NULL AS is_clean FROM ({rows})", split, **tables)
    if scan is None:
        return Staged(name, folder.name, table.layout, typed.how)
    if config.transactions.query:
        repeats = f"SELECT source_row FROM {scan} GROUP BY source_row HAVING count(*) > 1 ORDER BY source_row LIMIT 1"
        for (row,) in con.sql(repeats).fetchall():
            raise SourceError(f"the query gives row {row} more than once, so its money would be counted twice")
    cut_short_in = _months_cut_short(con, scan) if table.is_cut_short else []
    return Staged(name, folder.name, table.layout, typed.how, _month_totals(con, scan), cut_short_in)


def _month_totals(con: sql.Connection, scan: str) -> dict[str, dict[str, Any]]:
    """The digest is a sum, so that the order of a file's rows doesn't change it."""
    content = ", ".join(map(sql.name, TRANSACTION_COLUMNS))
    return _by_month(
        con,
        f"""
        SELECT strftime(month, '%Y-%m') AS month, count(*) AS rows, approx_count_distinct(customer_id) AS customers,
            count(*) FILTER (date_trunc('month', "timestamp") = month) AS in_month,
            sum(hash({content}, currency, unmapped, reason, if(reason IS NULL, 0, source_row)))::VARCHAR AS digest,
            list_sort(list(DISTINCT currency) FILTER (currency NOTNULL AND reason IS NULL))[:{MAX_NAMES}] AS currencies,
            list_sort(list(DISTINCT left(unmapped, 40)) FILTER (unmapped NOTNULL AND reason IS NULL))[:{MAX_NAMES}]
                AS unmapped
        FROM {scan} AS staged GROUP BY staged.month ORDER BY staged.month
        """,
    )


def _months_cut_short(con: sql.Connection, scan: str) -> list[str]:
    """In a file that is in order of date, only the month that it ends in has lost rows. Otherwise any may have."""
    spans = con.sql(
        f"SELECT month, min(source_row) AS first, max(source_row) FROM {scan} GROUP BY month ORDER BY first"
    ).fetchall()
    is_ordered = all(before[2] < after[1] for before, after in pairwise(spans))
    return [label(month) for month, _, _ in (spans[-1:] if is_ordered else spans)]


def parse_customers(con: sql.Connection, project: Project, name: str, path: Path, folder: Path) -> Staged:
    source = project.config.customers
    assert source is not None
    table, queried = open_source(con, project.root, path, source)
    table.require_well_formed()
    typed = type_customers(con, queried, source)
    scan = _copy(con, folder, "rows.parquet", "FROM typed", "", typed=typed.rows)
    totals = f"""
        SELECT coalesce(strftime(as_of, '%Y-%m'), '{UNDATED}') AS month, count(*) AS rows,
            sum(hash(customer_id, as_of, {", ".join(ATTRIBUTES)}))::VARCHAR AS digest
        FROM {scan} GROUP BY month"""
    return Staged(name, folder.name, table.layout, typed.how, _by_month(con, totals) if scan else {})
