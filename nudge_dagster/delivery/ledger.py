"""What was sent, and what was held out. Files are only ever added: recomputing a month never touches them."""

from datetime import date
from pathlib import Path
from uuid import uuid4

import duckdb

from nudge_core import sql
from nudge_core.errors import WarehouseError
from nudge_core.months import label
from nudge_dagster.storage.files import parquet_scan, private_folder, put_in_place, temporary_beside, write_parquet
from nudge_dagster.storage.formats import FORMAT_VERSION, require_readable

NO_DELIVERIES = """
    SELECT current_date AS month, '' AS alert_id, '' AS customer_id, '' AS rule, '' AS kind, '' AS topic, '' AS story,
        '' AS variable, '' AS arm, 1.0 AS scale
    LIMIT 0
"""


class Ledger:
    def __init__(self, records: Path) -> None:
        self.folder = records / "ledger"

    def files(self, before: date = date.max) -> list[Path]:
        """Each is named `<month>.<id>.v<format version>.parquet`."""
        found = sorted(self.folder.glob("*.parquet"))
        for path in found:
            require_readable(int(path.suffixes[-2].removeprefix(".v")), path)
        return [path for path in found if path.name[:7] < label(before)]

    def rows(self, con: sql.Connection) -> duckdb.DuckDBPyRelation:
        files = self.files()
        try:
            return con.sql(f"FROM {parquet_scan(files)}" if files else NO_DELIVERIES)
        except duckdb.Error as error:
            raise WarehouseError(f"The ledger is damaged; restore it from a backup. {sql.brief(error)}") from None

    def add(self, con: sql.Connection, month: date, alerts: sql.Table, destination: str) -> None:
        """`alerts` have a status of `selected` or `holdout`."""
        private_folder(self.folder.parent)
        path = private_folder(self.folder) / f"{label(month)}.{uuid4().hex}.v{FORMAT_VERSION}.parquet"
        temporary = temporary_beside(path)
        write_parquet(
            con,
            f"""SELECT {sql.literal(month)} AS month, if(status = 'selected', 'treated', 'holdout') AS arm,
                    timezone('UTC', now()) AS delivered_at, {sql.literal(destination)} AS destination,
                    * EXCLUDE (status, status_reason)
                FROM alerts""",
            temporary,
            alerts=alerts,
        )
        put_in_place(temporary, path)
