"""Splitting staged rows by shard in one pass, so that no shard has to read the others' rows."""

import shutil
from pathlib import Path

from nudge_core import sql
from nudge_dagster.pipeline.build import Build
from nudge_dagster.storage.files import digest, parquet_scan
from nudge_dagster.storage.warehouse import BUCKETS


def scatter(build: Build, kind: str, paths: list[Path], is_clean: str = "true") -> dict[tuple[int, int], list[Path]]:
    """Each shard's files, those of rows that meet `is_clean` apart. A run keeps the latest split of each kind."""
    if not paths or len(build.shards) == 1:
        return dict.fromkeys(build.shards, paths)
    folder = build.workspace.warehouse.scratch / f"{kind}-{digest(paths, build.shards)}"
    if not (folder / "done").exists():
        for other in folder.parent.glob(f"{kind}-*"):
            shutil.rmtree(other)
        shard = f"{sql.CUSTOMER_BUCKET} * {len(build.shards)} // {BUCKETS}"
        build.con.execute(
            f"""COPY (
                    SELECT COLUMNS(lambda c: c <> 'is_clean'), {shard} AS shard, {is_clean} AS is_clean
                    FROM {parquet_scan(paths)}
                ) TO {sql.literal(str(folder))} (FORMAT parquet, PARTITION_BY (shard, is_clean))"""
        )
        (folder / "done").touch()
    return {buckets: sorted(folder.glob(f"shard={index}/*/*.parquet")) for index, buckets in enumerate(build.shards)}
