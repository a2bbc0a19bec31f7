"""A PostgreSQL table or query as a file for each month. The server digests each, so only changed ones are copied."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar

import pyarrow as pa
import pyarrow.parquet as pq

from nudge_core import sql
from nudge_core.errors import SourceError
from nudge_core.ingest.mapping import Postgres
from nudge_core.months import label, parse_month, shift
from nudge_dagster.config import Project
from nudge_dagster.storage.postgres import table_name, transaction

SCHEME = "postgres:"


@contextmanager
def _reading(settings: Postgres, timezone: str) -> Iterator[tuple[Any, str]]:
    """A cursor that can't write, and SQL for the rows, as `source`."""
    rows = f"(\n{settings.query.strip().rstrip(';')}\n)" if settings.query else table_name(settings.table or "")
    with transaction(settings.url_variable, SourceError) as cursor:
        for statement in ("SET TRANSACTION READ ONLY", f"SET LOCAL TIME ZONE {sql.literal(timezone)}"):
            cursor.execute(statement)
        yield cursor, f"{rows} AS source"


@dataclass(frozen=True)
class TableMonth:
    """`signature` starts with the number of rows. Without a `month`, it is the rows that have no date."""

    settings: Postgres
    timezone: str
    month: date | None
    signature: list[int]
    is_slice: ClassVar[bool] = True

    def checksum(self) -> str:
        return f"{self.month} {self.signature}"

    def _condition(self) -> str:
        if self.settings.date_column is None:
            return "true"
        column = sql.name(self.settings.date_column)
        if self.month is None:
            return f"{column} IS NULL"
        return f"{column} >= '{self.month}' AND {column} < '{shift(self.month, 1)}'"

    @contextmanager
    def fetched(self, scratch: Path) -> Iterator[Path]:
        with TemporaryDirectory(dir=scratch) as folder:
            path = Path(folder, "rows.parquet")
            with _reading(self.settings, self.timezone) as (cursor, rows):
                cursor.execute(f"SELECT * FROM {rows} LIMIT 0")
                # Arrow has no type for numeric, uuid or json, and would hand some of them over as bytes.
                columns = ", ".join(
                    sql.name(field.name)
                    + "::text"
                    * (
                        isinstance(field.type, pa.BaseExtensionType)
                        or bool(field.metadata)
                        or field.type == pa.binary()
                    )
                    for field in cursor.fetch_arrow_table().schema
                )
                cursor.execute(f"SELECT {columns} FROM {rows} WHERE {self._condition()}")
                batches = cursor.fetch_record_batch()
                with pq.ParquetWriter(path, batches.schema) as writer:
                    for batch in batches:
                        writer.write_batch(batch)
            if pq.read_metadata(path).num_rows < self.signature[0]:
                raise SourceError(f"The rows of ${self.settings.url_variable} changed while they were read. Run again.")
            yield path


def list_months(settings: Postgres, feed: str, project: Project) -> dict[str, TableMonth]:
    """Up to the calendar's last month: one that hasn't ended changes all the time."""
    timezone, column = project.config.timezone or "UTC", settings.date_column and sql.name(settings.date_column)
    content = sql.name(settings.changed_column) if settings.changed_column else "source"
    end = shift(project.calendar[-1], 1) if project.calendar else project.config.start_month
    with _reading(settings, timezone) as (cursor, rows):
        month = f"to_char({column}, 'YYYY-MM')" if column else "NULL::text"
        ended = f"{column} IS NULL OR {column} < '{end}'" if column else "true"
        cursor.execute(
            f"""SELECT {month}, count(*), coalesce(sum(hashtextextended({content}::text, 0)), 0)::text
                FROM {rows} WHERE {ended} GROUP BY 1"""
        )
        found = [(key and parse_month(key), [count, int(digest)]) for key, count, digest in cursor.fetchall()]
    return {
        f"{SCHEME}{feed}/{label(month) if month else 'undated'}": TableMonth(settings, timezone, month, signature)
        for month, signature in found
    }
