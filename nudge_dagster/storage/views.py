"""`nudge.duckdb`: a view for each table, over exactly the files that the manifests name.

It is built aside and renamed into place, so an analyst's open connection neither blocks a run nor sees half of one.
"""

from collections import defaultdict
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

from nudge_core import sql
from nudge_dagster.storage.files import digest, parquet_scan, put_in_place, temporary_beside
from nudge_dagster.storage.formats import SHOWN_COLUMNS
from nudge_dagster.storage.glossary import describe_column
from nudge_dagster.storage.warehouse import Warehouse


def publish_views(con: sql.Connection, warehouse: Warehouse, deliveries: Iterable[Path]) -> None:
    """Does nothing if the views are already these. Paths are absolute, so a moved folder gets new ones."""
    tables: dict[str, list[Path]] = defaultdict(list)
    for month in warehouse.months():
        for entry in warehouse.entries(month).values():
            if not warehouse.damaged(month, entry):
                for file in entry.files:
                    if file.rows is not None:
                        tables[file.part].append(warehouse.path(month, file))
    for path in deliveries:
        tables["deliveries"].append(path)

    marker = warehouse.root / "views.txt"

    def listing() -> str:
        stat = warehouse.database.stat()
        return digest(version("nudge"), tables, stat.st_size, stat.st_mtime_ns)

    if not (tables or warehouse.database.exists()):
        return
    if marker.exists() and warehouse.database.exists() and marker.read_text() == listing():
        return
    building = temporary_beside(warehouse.database)
    # The oldest storage version, so that DuckDB 1.x clients can open it too.
    con.execute(f"ATTACH {sql.literal(str(building))} AS published (STORAGE_VERSION 'v1.0.0')")
    try:
        statements = ["BEGIN"]
        for table, paths in sorted(tables.items()):
            # Months that an earlier release made may lack a column.
            stored = con.sql(f"FROM {parquet_scan(paths)}").columns if table in SHOWN_COLUMNS else []
            shown = ", ".join(sql.name(c) for c in SHOWN_COLUMNS.get(table, ()) if c in stored) or "*"
            statements.append(f"CREATE VIEW published.{sql.name(table)} AS SELECT {shown} FROM {parquet_scan(paths)}")
        con.execute(";".join([*statements, "COMMIT"]))
        columns = con.sql("SELECT table_name, column_name FROM duckdb_columns() WHERE database_name = 'published'")
        comments = [
            f"COMMENT ON COLUMN published.{sql.name(table)}.{sql.name(column)} "
            f"IS {sql.literal(describe_column(table, column))}"
            for table, column in columns.fetchall()
        ]
        con.execute(";".join(["BEGIN", *comments, "COMMIT"]))
    finally:
        con.execute("DETACH published")
    put_in_place(building, warehouse.database)
    marker.write_text(listing())
