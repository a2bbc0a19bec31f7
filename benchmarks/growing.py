"""A large bank with a year of history in minutes, as renamed copies of a small one's customers.

Only what the next month reads is copied. That month's work is then the same as if the whole year had been run.
"""

import math
import shutil
from dataclasses import replace
from datetime import date
from pathlib import Path

import pyarrow.parquet as pq

from nudge_core import sql
from nudge_core.months import label, shift
from nudge_dagster.sources.catalog import read_catalog, write_catalog
from nudge_dagster.sources.parsing import listed
from nudge_dagster.storage.files import PARQUET, write_parquet
from nudge_dagster.storage.formats import read_model, write_model
from nudge_dagster.storage.shards import shard_count, shard_ranges, shard_sql
from nudge_dagster.storage.warehouse import StoredFile, Warehouse, new_file

# A table with a `customer_id` is grown unless it is named here, so a new one can't make the month look cheaper.
NOT_GROWN = ("transactions", "rejected_rows", "monthly_ledger", "features", "fingerprints")
NOT_GROWN += ("evidence", "anomaly_scores", "merchant_evidence")
READ_ONCE = {"purchase_mix": 12} | dict.fromkeys(("habits", "merchant_history", "recurring_payments"), 1)
READ_ONCE |= dict.fromkeys(
    ("enriched_transactions", "customers", "feature_space", "situation", "paced_income", "rfm"), 1
)


def grow_bank(small: Path, large: Path, customers: int, month: date) -> None:
    """`small` is a demo bank that has been run up to the month before `month`."""
    con, source = sql.connect(preserve_insertion_order=False), Path("transactions", f"{label(month)}.parquet")
    had = pq.read_metadata(small / "customers.parquet").num_rows
    rows = pq.read_metadata(small / source).num_rows * customers // had
    shards = shard_ranges(shard_count(rows, customers))

    number = f"own + {had} * copy"
    con.execute(
        f"""CREATE TABLE renamed AS SELECT *, {shard_sql(len(shards))} AS shard FROM (
                SELECT lpad(own::VARCHAR, 8, '0') AS was, lpad(({number})::VARCHAR, 8, '0') AS customer_id
                FROM range(1, {had + 1}) AS a(own), range({math.ceil(customers / had)}) AS b(copy)
                WHERE {number} <= {customers})"""
    )

    def copies(path: Path, more: str = "") -> str:
        return f"""SELECT own.* REPLACE (renamed.customer_id AS customer_id) {more}
            FROM {sql.literal(str(path))} AS own JOIN renamed ON own.customer_id = was"""

    def grown(stored: date, file: StoredFile) -> list[StoredFile]:
        path = warehouse.path(stored, file)
        if path.suffix == ".npz" and "plan" in (model := read_model(path)):
            model["plan"]["customers"] = model["plan"]["customers"] * customers // had  # or it would refit
            write_model(path, model)
            return [StoredFile.of(file.part, path)]
        is_past = file.part in READ_ONCE and stored != shift(month, -READ_ONCE[file.part])
        if file.part in NOT_GROWN or is_past or not (file.rows and "customer_id" in pq.read_schema(path).names):
            return [file]
        shutil.rmtree(split := large / "split", ignore_errors=True)
        con.execute(
            f"""COPY ({copies(path, ", shard")})
                TO {sql.literal(str(split))} ({PARQUET}, PARTITION_BY (shard))"""
        )
        moved = [
            (part.rename(new_file(warehouse.root, stored, file.part, ".parquet")), buckets)
            for index, buckets in enumerate(shards)
            for part in split.glob(f"shard={index}/*")
        ]
        return [StoredFile.of(file.part, part, pq.read_metadata(part).num_rows, held) for part, held in moved] or [file]

    shutil.copytree(small, large, ignore=shutil.ignore_patterns(f"{label(month)}*", ".dagster"))
    warehouse = Warehouse(large / "warehouse")
    for stored in warehouse.months():
        for asset, entry in warehouse.entries(stored).items():
            warehouse.publish(
                stored, asset, replace(entry, files=[f for own in entry.files for f in grown(stored, own)])
            )
    catalog = read_catalog(warehouse.sources)
    for staged in [each for each in catalog if label(shift(month, -1)) in each.months]:  # its ids are read
        for path in list((folder := warehouse.sources / staged.id).rglob("*.parquet")):
            write_parquet(con, copies(path), large / "grown")
            (large / "grown").replace(path)
        staged.files = listed(folder, staged).files
    write_catalog(warehouse.sources, catalog)
    for name in (Path("customers.parquet"), source):
        con.execute(f"COPY ({copies(small / name)}) TO {sql.literal(str(large / name))}")
