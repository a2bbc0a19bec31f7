"""Format 1 kept no source rows of archived files, only the months that were made from them. Those become sources.

They have our categories and no longer the bank's, so a change of mapping can't reach them.
"""

import json
from contextlib import suppress
from dataclasses import replace
from datetime import date
from pathlib import Path
from uuid import uuid4

from nudge_core import sql
from nudge_core.ingest.mapping import TRANSACTION_COLUMNS
from nudge_core.ingest.totals import month_totals
from nudge_core.months import label
from nudge_dagster.sources.catalog import TRANSACTIONS, Staged
from nudge_dagster.sources.parsing import listed, write_rows
from nudge_dagster.storage.files import parquet_scan
from nudge_dagster.storage.warehouse import Warehouse

OLD_CACHE = "staged"
SAME = 'customer_id, "timestamp", amount'


def archived_months(warehouse: Warehouse, present: list[Staged]) -> list[date]:
    """The months that were made, and whose files aren't all still there with their rows."""
    was_in: dict[str, dict[str, int]] = {}
    for index in (warehouse.root / OLD_CACHE).glob("transactions-*/index.json"):
        with suppress(ValueError):
            stored = json.loads(index.read_bytes())
            for key, totals in stored["months"].items():
                was_in.setdefault(key, {})[stored["name"]] = totals["in_month"]
    archived = []
    for month in warehouse.months():
        entry, before = warehouse.entries(month).get("transactions"), was_in.get(label(month), {})
        now = {file.name: file.months[label(month)].sound for file in present if label(month) in file.months}
        if entry is None or not (made := entry.facts["volume"]["rows"]):
            continue
        is_whole = all(2 * now.get(name, 0) >= rows for name, rows in before.items())
        if not is_whole or (2 * sum(now.values()) if before else sum(now.values())) < made:
            archived.append(month)
    return archived


def adopt(con: sql.Connection, warehouse: Warehouse, month: date, folder: Path, present: list[Staged]) -> Staged:
    """A source of the month's accepted rows, and of the rejected rows of the files that are gone."""

    def stored(table: str) -> str:
        entry = warehouse.entries(month)[table]
        warehouse.require_intact(month, entry, "Its source files are archived, so restore it or them.")
        return parquet_scan(warehouse.path(month, file) for file in entry.files if file.part == table)

    there = [file.name for file in present if label(month) in file.months]
    kept = ", ".join(sql.name(c) for c in TRANSACTION_COLUMNS if c in con.sql(f"FROM {stored('transactions')}").columns)
    blank = ", ".join(f"NULL::VARCHAR AS {c}" for c in ("description", "account_id", "currency", "bank_category"))
    rows = f"""
        SELECT {blank}, NULL::DECIMAL(18, 0) AS balance WHERE false
        UNION ALL BY NAME SELECT {kept}, row_number() OVER () AS source_row FROM {stored("transactions")}
        UNION ALL BY NAME SELECT * EXCLUDE (month) RENAME (source_file AS original_file) FROM {stored("rejected_rows")}
            WHERE source_file NOT IN {sql.literals(there)}"""
    text = f"SELECT * REPLACE (nullif(category, 'unclassified') AS bank_category) FROM ({rows})"
    scale = con.sql(f"SELECT amount FROM {stored('transactions')} LIMIT 0").to_arrow_table()["amount"].type.scale
    staged = Staged("", TRANSACTIONS, f"archived {label(month)}", decimals=scale, is_present=False, is_adopted=True)
    return _store(con, folder, staged, f"SELECT {sql.literal(month)} AS month, * FROM ({text})")


def without_returned(con: sql.Connection, folder: Path, adopted: Staged, own: list[Path], other: list[Path]) -> Staged:
    """Less the rows that the files `other` have too. Those have the bank's categories, and can be restated."""
    number = f"row_number() OVER (PARTITION BY {SAME} ORDER BY source_row) AS occurrence"
    text = f"""
        SELECT * EXCLUDE (source_id, is_clean, occurrence)
        FROM (SELECT *, {number} FROM {parquet_scan(own)} WHERE reason IS NULL)
        ANTI JOIN (SELECT {SAME}, {number} FROM {parquet_scan(other)}) USING ({SAME}, occurrence)"""
    if not len(con.sql(text)):
        return replace(adopted, months={}, files=[])
    rejected = f"SELECT * EXCLUDE (source_id, is_clean) FROM {parquet_scan(own)} WHERE reason IS NOT NULL"
    return _store(con, folder, adopted, f"{text} UNION ALL BY NAME {rejected}")


def _store(con: sql.Connection, folder: Path, staged: Staged, text: str) -> Staged:
    own = uuid4().hex
    folder.mkdir(exist_ok=True)
    scan = write_rows(con, folder / own, f"SELECT '{own}' AS source_id, * FROM ({text})")
    return listed(folder / own, replace(staged, id=own, months=month_totals(con, con.sql(f"FROM {scan}"))))
