"""Finding source files and opening each kind as a table."""

import glob
import gzip
import os
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import duckdb
import pyarrow as pa

from nudge_core import sql
from nudge_core.errors import SourceError
from nudge_core.ingest.mapping import Expression, Source, as_text, fold, select_fields
from nudge_core.ingest.transactions import pick
from nudge_core.settings import unknown
from nudge_dagster.sources.decoding import decode
from nudge_dagster.sources.delimited import read_delimited
from nudge_dagster.sources.json_records import read_json
from nudge_dagster.sources.tables import MAX_TEXT_BYTES, SourceTable, check_width
from nudge_dagster.sources.workbook import read_workbook
from nudge_dagster.storage.files import parquet_scan

UNREADABLE = (duckdb.Error, pa.ArrowException, OSError, EOFError, zlib.error, zipfile.BadZipFile, KeyError, SyntaxError)


def find_files(root: Path, patterns: str | Collection[str]) -> dict[str, Path]:
    """The files that the patterns name, by their path from `root`. A folder means the files in it."""
    found: dict[str, Path] = {}
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        exact = root / Path(pattern).expanduser()
        search = glob.escape(str(exact)) + ("/*" if exact.is_dir() else "") if exact.exists() else pattern
        matches = [root / match for match in glob.glob(search, root_dir=root, recursive=True)]  # noqa: PTH207
        files = [path for path in matches if path.is_file() and not path.name.startswith("~$")]  # Excel's lock files
        found |= {os.path.relpath(path, root): path for path in files}
    if not found:
        raise SourceError(f"No file matches {patterns!r} in {root}.")
    return dict(sorted(found.items()))


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn whatever goes wrong with a file into a sentence that names it."""
    try:
        yield
    except SourceError as error:
        raise SourceError(f"{name}: {error}.") from None
    except UNREADABLE as error:
        if "No space left" in str(error) or isinstance(error, duckdb.OutOfMemoryException):
            raise
        # DuckDB quotes the value that it couldn't convert, and a customer's data must stay out of the logs.
        said = (
            re.sub(r"""(['"]).*\1""", "...", sql.brief(error))
            if isinstance(error, duckdb.DataError)
            else sql.brief(error)
        )
        raise SourceError(f"{name} can't be read: {said}") from None


def _text_of(path: Path, encoding: str | None) -> str:
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        # Measured first, a block at a time, so that refusing a huge file takes no memory.
        if file.seek(MAX_TEXT_BYTES) == MAX_TEXT_BYTES and file.read(1):
            raise SourceError(f"its text is over the limit of {MAX_TEXT_BYTES:,} bytes; split it, or use Parquet")
        file.seek(0)
        return decode(file.read(), encoding)


def _read_database(con: sql.Connection, path: Path, table: str | None) -> SourceTable:
    alias = f"source_{zlib.crc32(bytes(path))}"
    con.execute(f"ATTACH IF NOT EXISTS {sql.literal(str(path))} AS {alias} (READ_ONLY)")
    listed = con.execute(
        "SELECT table_schema, table_name FROM information_schema.tables WHERE table_catalog = ?", [alias]
    )
    tables = {name if schema == "main" else f"{schema}.{name}": (schema, name) for schema, name in listed.fetchall()}
    table = table or (next(iter(tables)) if len(tables) == 1 else "")
    if table not in tables:
        raise SourceError("set `table`: " + unknown("table", table, tables))
    full = ".".join(map(sql.name, (alias, *tables[table])))
    return SourceTable(con.sql(f"SELECT *, row_number() OVER () AS source_row FROM {full}"), f"DuckDB table {table}")


def open_table(
    con: sql.Connection,
    path: Path,
    expected: Collection[str] = (),
    table: str | None = None,
    encoding: str | None = None,
) -> SourceTable:
    """`expected` are folded names of columns, which tell the header from the titles above it."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".parquet", ".pq"):
        scan = parquet_scan([path], "file_row_number = true")
        rows = con.sql(f"SELECT * EXCLUDE (file_row_number), file_row_number + 1 AS source_row FROM {scan}")
        found = SourceTable(rows, "Parquet")
    elif suffix in (".duckdb", ".ddb", ".db"):
        found = _read_database(con, path, table)
    elif suffix in (".xlsx", ".xlsm"):
        found = read_workbook(con, path, table, expected)
    elif suffix == ".xls":
        raise SourceError("the old Excel format isn't read; save it as .xlsx or CSV")
    elif suffix in (".jsonl", ".ndjson", ".json"):
        found = read_json(con, _text_of(path, encoding), table, expected)
    else:
        found = read_delimited(con, _text_of(path, encoding).encode(), expected)
    check_width(len(found.rows.columns) - 1)
    return replace(found, rows=_without_padding(found.rows))


def _without_padding(rows: duckdb.DuckDBPyRelation) -> duckdb.DuckDBPyRelation:
    """Empty rows aren't data, and nor is the header again, as in files that were joined together."""
    columns = [column for column, kind in zip(rows.columns, rows.types, strict=True) if str(kind) == "VARCHAR"]
    if not columns or len(columns) < len(rows.columns) - 1:
        return rows
    filled = " OR ".join(f"regexp_matches({sql.name(column)}, '\\S')" for column in columns)
    is_header = " AND ".join(f"{sql.name(c)} IS NOT DISTINCT FROM {sql.literal(c)}" for c in columns[-2:])
    return rows.filter(f"({filled}) AND NOT ({is_header})")


def open_source(
    con: sql.Connection, root: Path, path: Path, source: Source
) -> tuple[SourceTable, duckdb.DuckDBPyRelation]:
    """A file of `source` as it is, and its rows after the configured query."""
    mapped = [column.sql if isinstance(column, Expression) else column for column in source.columns.values()]
    words = re.findall(r'"[^"]+"|\w+', " ".join([*mapped, source.query or ""]))
    expected = {fold(name) for name in (*source.fields, *mapped, *words)}
    table = open_table(con, path, expected, source.table, source.encoding)
    if source.query is None:
        return table, table.rows
    con.register("source", table.rows)
    for name, location in source.tables.items():
        with reading(location):
            joined = open_table(con, root / location, expected, encoding=source.encoding)
            joined.require_well_formed()
        con.register(name, joined.rows.project("* EXCLUDE (source_row)"))
    queried = con.sql(f"SELECT * FROM (\n{source.query.strip().rstrip(';')}\n)")
    if "source_row" not in queried.columns:
        raise SourceError("the query must keep source.source_row, as `SELECT source.*, ...` does")
    return table, queried


def open_list(
    con: sql.Connection, root: Path, path: Path, source: Source, required: Collection[str]
) -> tuple[duckdb.DuckDBPyRelation, dict[str, str]]:
    """A file with no broken row, under our names, and the SQL that reads each field that it has as text."""
    table, rows = open_source(con, root, path, source)
    table.require_well_formed()
    fields = select_fields(source, rows.columns, required)
    picked, kinds = pick(rows, fields)
    return picked, {field: as_text(sql.name(field), kinds[field]) for field in fields}
