"""Copies of chosen tables in PostgreSQL, for those who read results there."""

from collections.abc import Mapping
from datetime import date

import pyarrow as pa
from pydantic import Field

from nudge_core import sql
from nudge_core.errors import WarehouseError
from nudge_core.settings import Settings
from nudge_dagster.storage.erased import ErasureList
from nudge_dagster.storage.postgres import transaction

# Marks a table as ours: someone else's is never changed, and one that is no longer chosen is still erased from.
MARK = "Written by nudge, a month at a time."
OURS = """SELECT relname::text FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE nspname = $1 AND obj_description(pg_class.oid, 'pg_class') = $2"""
COLUMNS = """SELECT attname::text, format_type(atttypid, atttypmod) FROM pg_attribute
    WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""


class Destination(Settings):
    url_variable: str
    tables: tuple[str, ...] = Field(("outbox",), min_length=1)
    schema_name: str = "nudge"

    def full_name(self, table: str) -> str:
        return f"{sql.name(self.schema_name)}.{sql.name(table)}"


def replace_month(destination: Destination, month: date, tables: Mapping[str, pa.RecordBatchReader]) -> None:
    """In one transaction, and in every table of ours: one that isn't among `tables` is left without the month."""
    with transaction(destination.url_variable, WarehouseError) as cursor:

        def ask(text: str, *values: str) -> list[tuple]:
            cursor.execute(text, values)
            return cursor.fetchall()

        if ask("SELECT to_regnamespace($1) IS NULL", sql.name(destination.schema_name))[0][0]:
            cursor.execute(f"CREATE SCHEMA {sql.name(destination.schema_name)}")
        ours = [name for (name,) in ask(OURS, destination.schema_name, MARK)]
        for table in ours:
            cursor.execute(f"DELETE FROM {destination.full_name(table)} WHERE month = '{month}'")
        for table, rows in tables.items():
            target = destination.full_name(table)
            cursor.adbc_ingest("arriving", rows, mode="replace", temporary=True)
            if table not in ours:
                cursor.execute(f"CREATE TABLE {target} (LIKE pg_temp.arriving)")
                cursor.execute(f"COMMENT ON TABLE {target} IS '{MARK}'")
                cursor.execute(f"CREATE INDEX ON {target} (month)")
            columns, stored = ask(COLUMNS, "pg_temp.arriving"), dict(ask(COLUMNS, target))
            for name, kind in columns:
                if name not in stored:
                    cursor.execute(f"ALTER TABLE {target} ADD COLUMN {sql.name(name)} {kind}")
            listed = ", ".join(sql.name(name) for name, _ in columns)
            cursor.execute(f"INSERT INTO {target} ({listed}) SELECT {listed} FROM pg_temp.arriving")


def erase_from(destination: Destination, erased: ErasureList) -> None:
    with transaction(destination.url_variable, WarehouseError) as cursor:
        cursor.execute(OURS, (destination.schema_name, MARK))
        for target in [destination.full_name(name) for (name,) in cursor.fetchall()]:
            cursor.execute(COLUMNS, (target,))
            if "customer_id" in dict(cursor.fetchall()):
                cursor.execute(
                    f"""DELETE FROM {target} WHERE encode(sha256(convert_to($1 || customer_id, 'UTF8')), 'hex')
                        IN (SELECT unnest(string_to_array($2, ',')))""",
                    (erased.salt, ",".join(erased.hashes)),
                )
