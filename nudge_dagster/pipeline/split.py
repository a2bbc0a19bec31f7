"""Splitting source rows by shard, so that no shard has to read the others' rows. Workers share the work."""

import shutil
from functools import partial
from pathlib import Path
from uuid import uuid4

from nudge_core import sql
from nudge_dagster.pipeline.draft import Draft
from nudge_dagster.storage.engine import open_engine
from nudge_dagster.storage.files import parquet_scan
from nudge_dagster.storage.warehouse import BUCKETS, EVERYONE

type Buckets = tuple[int, int]


def _split(folder: Path, shards: int, memory_limit: str, path: Path) -> Path:
    target = folder / uuid4().hex
    with open_engine(folder, memory_limit) as con:
        con.execute(
            f"""COPY (SELECT *, {sql.CUSTOMER_BUCKET} * {shards} // {BUCKETS} AS shard FROM {parquet_scan([path])})
                TO {sql.literal(str(target))} (FORMAT parquet, PARTITION_BY (shard))"""
        )
    return target


def split_by_shard(draft: Draft, kind: str, paths: list[Path]) -> dict[Buckets, list[Path]]:
    """Each shard's files. A run keeps the latest split of each kind."""
    workspace, shards = draft.workspace, draft.shards
    if shards == [EVERYONE]:
        return {EVERYONE: paths}
    if workspace.splits.get(kind, (None,))[0] != (paths, shards):
        folder = workspace.warehouse.scratch / kind
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        made = workspace.mapper.map(partial(_split, folder, len(shards), draft.config.scale.memory_limit), paths)
        files = [[path for own in made for path in own.glob(f"shard={n}/*.parquet")] for n in range(len(shards))]
        workspace.splits[kind] = (paths, shards), dict(zip(shards, files, strict=True))
    return workspace.splits[kind][1]
