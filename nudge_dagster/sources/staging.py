"""Each source file is parsed once, into typed Parquet split by month, and again only when it changes.

The digest of a month's staged rows is how a late or edited file is traced to the months that it affects.
"""

import json
import re
import shutil
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from datetime import date
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any
from uuid import uuid4

import duckdb
import pyarrow as pa

from nudge_core import sql
from nudge_core.errors import SourceError
from nudge_core.ingest.customers import type_customers
from nudge_core.ingest.mapping import ATTRIBUTES, TRANSACTION_COLUMNS, Source
from nudge_core.ingest.transactions import type_transactions
from nudge_core.months import label, parse_month
from nudge_dagster.config import Project
from nudge_dagster.sources.files import find_files, open_source, reading
from nudge_dagster.storage.erased import ErasureList
from nudge_dagster.storage.files import CODE_VERSION, digest, flush, parquet_scan, write_atomically

MAX_NAMES = 20
UNDATED = "undated"


@dataclass(frozen=True)
class Staged:
    """One source file. `months` has each month's digest and totals, and `sizes` the files that hold its rows."""

    name: str
    folder: str
    layout: str = ""
    how: dict[str, str] = field(default_factory=dict)
    months: dict[str, dict[str, Any]] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)
    cut_short_in: list[str] = field(default_factory=list)
    error: str | None = None


class Staging:
    def __init__(self, project: Project, con: sql.Connection, folder: Path, progress: Callable[[str], None]) -> None:
        self.project, self.con, self.folder, self.progress = project, con, folder, progress

    @cached_property
    def transactions(self) -> list[Staged]:
        config = self.project.config
        settings = (config.taxonomy, config.timezone, config.start_month, config.end_month)
        return self._stage_all("transactions", config.transactions, settings, self._write_transactions)

    @cached_property
    def customers(self) -> list[Staged]:
        source = self.project.config.customers
        files = self._stage_all("customers", source, (), self._write_customers) if source else []
        for file in files:
            if file.error:
                raise SourceError(file.error)
        return files

    def files_of(self, month: date) -> list[Staged]:
        """The transaction files with rows in `month`. A file that can't be read stops every month that it might hold."""
        for file in self.transactions:
            named = re.search(r"(?<!\d)((?:19|20)\d\d)[-_]?(0[1-9]|1[0-2])(?!\d)", Path(file.name).stem)
            if file.error and (named is None or date(int(named[1]), int(named[2]), 1) <= month):
                raise SourceError(file.error)
        return [file for file in self.transactions if label(month) in file.months]

    def paths(self, files: list[Staged], month: date | None = None) -> list[Path]:
        prefix = "" if month is None else f"month={month}/"
        return [self.folder / file.folder / name for file in files for name in file.sizes if name.startswith(prefix)]

    def last_month(self) -> date | None:
        """The last ended month that has rows. With an unreadable file, it goes on so that the run reports it."""
        ended = self.project.calendar
        if any(file.error for file in self.transactions):
            return ended[-1] if ended else None
        seen = {month for file in self.transactions for month, totals in file.months.items() if totals["in_month"]}
        return max((month for month in ended if label(month) in seen), default=None)

    def _stage_all(self, kind: str, source: Source, settings: object, write: Callable[..., Staged]) -> list[Staged]:
        root = self.project.root
        joined = [signature(root / location) for location in source.tables.values()]
        staged = []
        for name, path in find_files(root, source.path).items():
            key = digest(CODE_VERSION, name, signature(path), joined, source.model_dump(exclude={"path"}), settings)
            staged.append(self.stored(f"{kind}-{key}") or self._stage(name, path, f"{kind}-{key}", source, write))
        for folder in self.folder.glob(f"{kind}-*"):
            if folder.name not in {file.folder for file in staged}:
                shutil.rmtree(folder)
        return staged

    def stored(self, key: str) -> Staged | None:
        try:
            staged = Staged(**json.loads((self.folder / key / "index.json").read_bytes()))
            written = (self.folder / key / "index.json").stat().st_mtime_ns
            stats = {name: (self.folder / key / name).stat() for name in staged.sizes}
        except (FileNotFoundError, ValueError):
            return None
        is_intact = all(s.st_size == staged.sizes[name] and s.st_mtime_ns <= written for name, s in stats.items())
        return staged if is_intact else None

    def _stage(self, name: str, path: Path, key: str, source: Source, write: Callable[..., Staged]) -> Staged:
        self.progress(f"Reading {name}")
        folder = self.folder / key
        shutil.rmtree(folder, ignore_errors=True)
        self.folder.mkdir(exist_ok=True)
        try:
            with reading(name), self.con.cursor() as con:
                con.execute("SET TimeZone = 'UTC'")
                staged = write(con, Staged(name, key), *open_source(con, self.project.root, path, source))
        except SourceError as error:
            shutil.rmtree(folder, ignore_errors=True)
            return Staged(name, key, error=str(error))
        folder.mkdir(exist_ok=True)
        # After the digests are taken, so that erasing someone doesn't make the whole history look changed.
        return seal(folder, staged, self.con, ErasureList(self.project.records))

    def _copy(self, con: sql.Connection, staged: Staged, text: str, options: str, **tables: sql.Table) -> str | None:
        """Write the rows, and give SQL that reads them back; None if there were none."""
        folder = self.folder / staged.folder
        with sql.bound(con, **tables):
            con.execute(f"COPY ({text}) TO {sql.literal(str(folder))} (FORMAT parquet, {options})")
        files = sorted(folder.rglob("*.parquet"))
        return parquet_scan(files) if files else None

    def _write_transactions(
        self, con: sql.Connection, staged: Staged, table: Any, rows: duckdb.DuckDBPyRelation
    ) -> Staged:
        config = self.project.config
        typed = type_transactions(con, rows, config.transactions, config.taxonomy, config.timezone)
        start, end = sql.literal(config.start_month), sql.literal(config.end_month or date.max)
        parts = ["SELECT * FROM typed", "SELECT source_row, 'malformed_row' AS reason FROM malformed"]
        if config.transactions.query:
            parts.append(
                "SELECT source_row, 'filtered_out' AS reason FROM unqueried ANTI JOIN typed USING (source_row)"
            )
        everything = " UNION ALL BY NAME ".join(parts)
        tables = {
            "typed": typed.rows,
            "unqueried": table.rows,
            "malformed": pa.table({"source_row": pa.array(table.malformed, pa.int64())}),
        }
        is_dated = """coalesce(reason, '') NOT LIKE '%timestamp' AND "timestamp" IS NOT NULL"""
        own_month = """date_trunc('month', "timestamp")::DATE"""
        # A row without a date goes with the nearest dated row above it, so that it counts against the right month.
        undated = sql.query_row(con, f"SELECT count(*) FILTER (NOT ({is_dated})) AS n FROM ({everything})", **tables)[
            "n"
        ]
        month = own_month
        if undated:
            dated = f"if({is_dated}, {own_month}, NULL) IGNORE NULLS"
            month = f"""coalesce(last_value({dated}) OVER (ORDER BY source_row),
                first_value({dated}) OVER (ORDER BY source_row ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING), {start})"""
        scan = self._copy(
            con,
            staged,
            f"""
            SELECT least(greatest(dated_in, {start}), {end}) AS month, {sql.literal(staged.name)} AS source_file,
                * EXCLUDE (dated_in, reason),
                CASE WHEN dated_in < {start} THEN 'before_start_month' WHEN dated_in > {end} THEN 'after_end_month'
                    ELSE reason END AS reason
            FROM (SELECT *, {month} AS dated_in FROM ({everything}))
            """,
            "PARTITION_BY (month), WRITE_PARTITION_COLUMNS true",
            **tables,
        )
        if scan is None:
            return Staged(staged.name, staged.folder, table.layout, typed.how)
        if config.transactions.query:
            twice = con.sql(
                f"SELECT min(source_row) FROM (SELECT source_row FROM {scan} GROUP BY source_row HAVING count(*) > 1)"
            ).fetchall()[0][0]
            if twice:
                raise SourceError(f"the query gives row {twice} more than once, so its money would be counted twice")
        months = _month_totals(con, scan)
        cut = _months_cut_short(con, scan, list(months)) if table.is_cut_short else []
        return Staged(staged.name, staged.folder, table.layout, typed.how, months, cut_short_in=cut)

    def _write_customers(
        self, con: sql.Connection, staged: Staged, table: Any, rows: duckdb.DuckDBPyRelation
    ) -> Staged:
        source = self.project.config.customers
        assert source is not None
        if table.malformed:
            raise SourceError(f"row {table.malformed[0]} doesn't have the header's columns")
        typed = type_customers(con, rows, source)
        scan = self._copy(con, staged, "FROM typed", "PER_THREAD_OUTPUT true", typed=typed.rows)
        totals = (
            scan
            and con.sql(
                f"""SELECT coalesce(strftime(as_of, '%Y-%m'), '{UNDATED}') AS month, count(*) AS rows,
                    sum(hash(customer_id, as_of, {", ".join(ATTRIBUTES)}))::VARCHAR AS digest
                FROM {scan} GROUP BY month"""
            )
            .to_arrow_table()
            .to_pylist()
        )
        return Staged(staged.name, staged.folder, table.layout, typed.how, {t.pop("month"): t for t in totals or []})


def signature(path: Path) -> tuple[int, ...]:
    """Changes whenever the file does. The change time catches a copy that kept the old size and date."""
    if not path.is_file():
        raise SourceError(f"There is no file {path}.")
    stat = path.stat()
    return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def seal(folder: Path, staged: Staged, con: sql.Connection, erased: ErasureList) -> Staged:
    """Take out anyone who was erased, then write the index, which is what makes the folder count as staged."""
    sizes = {}
    for path in sorted(folder.rglob("*.parquet")):
        clean = folder / f"{uuid4().hex}.tmp"
        if erased.copy_without(con, path, clean):
            clean.replace(path)
        flush(path)
        sizes[path.relative_to(folder).as_posix()] = path.stat().st_size
    staged = Staged(**{**asdict(staged), "sizes": sizes})
    write_atomically(folder / "index.json", json.dumps(asdict(staged)).encode())
    return staged


def _month_totals(con: sql.Connection, scan: str) -> dict[str, dict[str, Any]]:
    content = ", ".join(map(sql.name, TRANSACTION_COLUMNS))
    totals = con.sql(
        f"""
        SELECT strftime(month, '%Y-%m') AS month, count(*) AS rows,
            approx_count_distinct(customer_id) AS customers,
            count(*) FILTER (date_trunc('month', "timestamp") = month) AS in_month,
            sum(hash({content}, currency, unmapped, reason, if(reason IS NULL, 0, source_row)))::VARCHAR AS digest,
            list(DISTINCT currency ORDER BY currency) FILTER (currency NOTNULL AND reason IS NULL)[:{MAX_NAMES}]
                AS currencies,
            list(DISTINCT left(unmapped, 40) ORDER BY left(unmapped, 40)) FILTER (unmapped NOTNULL AND reason IS NULL)
                [:{MAX_NAMES}] AS unmapped
        FROM {scan} AS staged GROUP BY staged.month ORDER BY staged.month
        """
    ).to_arrow_table()
    return {row.pop("month"): row for row in totals.to_pylist()}


def _months_cut_short(con: sql.Connection, scan: str, months: list[str]) -> list[str]:
    """In a file that is in order of date, only the month that it ends in has lost rows. Otherwise any may have."""
    spans = con.sql(f"SELECT month, min(source_row), max(source_row) FROM {scan} GROUP BY month ORDER BY 2").fetchall()
    is_ordered = all(before[2] < after[1] for before, after in pairwise(spans))
    return [label(spans[-1][0])] if is_ordered else months


def digests_until(files: list[Staged], month: date) -> list[str]:
    """The digests of a dated customers file up to `month`. An undated file has none: its months are frozen."""
    if all(set(file.months) <= {UNDATED} for file in files):
        return []
    known = [(key, t["digest"]) for file in files for key, t in file.months.items()]
    return sorted(value for key, value in known if key == UNDATED or parse_month(key) <= month) or ["nothing yet"]
