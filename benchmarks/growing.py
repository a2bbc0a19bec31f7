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
from nudge_dagster.assets.ingest import shard_count
from nudge_dagster.pipeline.draft import shard_ranges
from nudge_dagster.storage.formats import read_model, write_model
from nudge_dagster.storage.warehouse import BUCKETS, StoredFile, Warehouse, new_file

WINDOWED = ("series", "activity", "alerts")
CARRIED = (
    "customers",
    "habits",
    "merchant_history",
    "lone_prices",
    "recurring_payments",
    "closing_charges",
    "repeat_history",
    "segment_transitions",
    "segments",
    "rfm_segments",
)
CARRIED += ("lifestyle_segments",)


def grow_bank(small: Path, large: Path, customers: int, month: date) -> None:
    """`small` is a demo bank that has been run up to the month before `month`."""
    con, source = sql.connect(preserve_insertion_order=False), Path("transactions", f"{label(month)}.parquet")
    had = pq.read_metadata(small / "customers.parquet").num_rows
    rows = pq.read_metadata(small / source).num_rows * customers // had
    shards = shard_ranges(shard_count(rows, customers))

    def copies(path: Path) -> str:
        number = f"customer_id::INTEGER + {had} * range"
        return f"""SELECT own.* REPLACE (lpad(({number})::VARCHAR, 8, '0') AS customer_id)
            FROM {sql.literal(str(path))} AS own, range({math.ceil(customers / had)}) WHERE {number} <= {customers}"""

    def grown(stored: date, file: StoredFile) -> list[StoredFile]:
        path = warehouse.path(stored, file)
        if path.suffix == ".npz" and "plan" in (model := read_model(path)):
            model["plan"]["customers"] = model["plan"]["customers"] * customers // had  # or it would refit
            write_model(path, model)
            return [StoredFile.of(file.part, path)]
        is_expiring = (file.part, stored) == ("purchase_mix", shift(month, -12))
        if not (file.part in WINDOWED or is_expiring or (file.part in CARRIED and stored == shift(month, -1))):
            return [file]
        split, shard = large / "split", f"{sql.CUSTOMER_BUCKET} * {len(shards)} // {BUCKETS}"
        con.execute(
            f"""COPY (SELECT *, {shard} AS shard FROM ({copies(path)}))
                TO {sql.literal(str(split))} (FORMAT parquet, PARTITION_BY (shard), OVERWRITE)"""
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
    for name in (Path("customers.parquet"), source):
        con.execute(f"COPY ({copies(small / name)}) TO {sql.literal(str(large / name))}")
