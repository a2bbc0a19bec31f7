"""What was sent, refused or held out. Files are only ever added: recomputing a month never touches them.

A batch is first written as an intent, beside the ledger's files, and gets a ledger file of the same name when it has
gone out. So nothing leaves that couldn't be recorded, and a batch that was cut off is still there to be finished.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from uuid import uuid4

import duckdb
import pyarrow as pa

from nudge_core import sql
from nudge_core.errors import WarehouseError
from nudge_core.months import label, parse_month
from nudge_dagster.pipeline.reader import Reader
from nudge_dagster.storage.files import parquet_scan, private_folder, put_in_place, temporary_beside, write_parquet
from nudge_dagster.storage.formats import FORMAT_VERSION, require_readable
from nudge_dagster.storage.warehouse import EVERYONE

INTENT = ".intent"
# The columns that are read. A file from an earlier release lacks some, which are NULL in its rows.
NO_DELIVERIES = """
    SELECT current_date AS month, '' AS alert_id, '' AS customer_id, '' AS rule, '' AS kind, '' AS topic, '' AS story,
        '' AS variable, '' AS arm, 1.0::DOUBLE AS scale, '' AS merchant, '' AS wording, '' AS wordings,
        now()::TIMESTAMP AS delivered_at, current_date AS send_on, current_date AS expires_on, '' AS message,
        '' AS destination
    LIMIT 0
"""


def _with_every_column(con: sql.Connection, rows: str | None) -> duckdb.DuckDBPyRelation:
    return con.sql(f"({rows}) UNION ALL BY NAME ({NO_DELIVERIES})" if rows else NO_DELIVERIES)


def rows_of(reader: Reader, files: list[Path]) -> duckdb.DuckDBPyRelation:
    """The rows that some of the ledger's files have for the reader's customers."""
    return _with_every_column(reader.con, reader.scan([(path, EVERYONE) for path in files]) if files else None)


@dataclass(frozen=True)
class Batch:
    """Alerts on their way to one `destination`: `webhook`, `none` for those held out, or an export's name."""

    path: Path
    destination: str
    alerts: pa.Table

    @property
    def month(self) -> date:
        return parse_month(self.path.name[:7])


class Ledger:
    def __init__(self, records: Path) -> None:
        self.folder = records / "ledger"

    def files(self, before: date = date.max, suffix: str = ".parquet") -> list[Path]:
        """Each is named `<month>.<id>.v<format version>.parquet`."""
        found = sorted(self.folder.glob(f"*{suffix}"))
        for path in found:
            require_readable(int(path.suffixes[-2].removeprefix(".v")), path)
        return [path for path in found if path.name[:7] < label(before)]

    def intents(self) -> list[Path]:
        return [path for path in self.files(suffix=INTENT) if not path.with_suffix(".parquet").exists()]

    def _read(self, con: sql.Connection, files: list[Path]) -> duckdb.DuckDBPyRelation:
        try:
            return _with_every_column(con, f"FROM {parquet_scan(files)}" if files else None)
        except duckdb.Error as error:
            raise WarehouseError(f"The ledger is damaged; restore it from a backup. {sql.brief(error)}") from None

    def rows(self, con: sql.Connection, unfinished: bool = True) -> duckdb.DuckDBPyRelation:
        """An unfinished batch counts as sent, since it may have been."""
        return self._read(con, [*self.files(), *(self.intents() if unfinished else [])])

    def between(self, first: date, last: date) -> list[Path]:
        """The files of those months, and their unfinished batches."""
        return sorted(path for path in (*self.files(), *self.intents()) if label(first) <= path.name[:7] <= label(last))

    def unfinished(self, con: sql.Connection) -> Iterator[Batch]:
        """Each less what has been recorded by the time that it is asked for."""
        for path in self.intents():
            rows = sql.query(
                con,
                """FROM intent ANTI JOIN (FROM ledger WHERE arm <> 'refused') USING (alert_id)
                   ORDER BY customer_id, rank""",
                intent=self._read(con, [path]),
                ledger=self._read(con, self.files()),
            )
            alerts = rows.drop_columns(["month", "arm", "delivered_at", "destination"])
            yield Batch(path, rows["destination"][0].as_py() if len(rows) else "none", alerts)

    def begin(self, con: sql.Connection, month: date, alerts: pa.Table, destination: str) -> Batch:
        private_folder(self.folder.parent)
        path = private_folder(self.folder) / f"{label(month)}.{uuid4().hex}.v{FORMAT_VERSION}{INTENT}"
        batch = Batch(path, destination, alerts)
        self._write(con, path, batch, alerts)
        return batch

    def finish(self, con: sql.Connection, batch: Batch, done: pa.Table) -> None:
        """Record the batch's alerts that are `done`, and drop the rest. A `refused_with` status marks a refusal."""
        if len(done):
            self._write(con, batch.path.with_suffix(".parquet"), batch, done)
        batch.path.unlink()

    @staticmethod
    def _write(con: sql.Connection, path: Path, batch: Batch, alerts: pa.Table) -> None:
        arm = "'holdout'" if batch.destination == "none" else "'treated'"
        if "refused_with" in alerts.column_names:
            arm = "if(refused_with IS NULL, 'treated', 'refused')"
        temporary = temporary_beside(path)
        write_parquet(
            con,
            f"""SELECT {sql.literal(batch.month)} AS month, {arm} AS arm, timezone('UTC', now()) AS delivered_at,
                    {sql.literal(batch.destination)} AS destination, *
                FROM alerts""",
            temporary,
            alerts=alerts,
        )
        put_in_place(temporary, path)
