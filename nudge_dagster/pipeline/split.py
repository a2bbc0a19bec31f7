"""Giving each shard its own source rows, so that none has to read the others'.

A large file was divided as it was read. Only what wasn't divided finely enough is split here, and workers share that.
"""

import shutil
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from uuid import uuid4

from nudge_dagster.pipeline.draft import Draft
from nudge_dagster.sources.catalog import CLEAN
from nudge_dagster.storage.engine import open_engine
from nudge_dagster.storage.files import parquet_scan, write_partitions
from nudge_dagster.storage.shards import Buckets, is_within, shard_sql


def _split(folder: Path, shards: int, memory_limit: str, path: Path) -> Path:
    target, kept = folder / uuid4().hex, "COLUMNS(lambda name: name NOT IN ('shard', 'is_clean'))"
    rows = f"SELECT {kept}, {shard_sql(shards)} AS shard, {path.parent.name == CLEAN} AS is_clean"
    with open_engine(folder, memory_limit) as con:
        write_partitions(con, f"{rows} FROM {parquet_scan([path])}", target, ["shard", "is_clean"])
    return target


def split_by_shard(draft: Draft, kind: str, held: Mapping[Path, Buckets | None]) -> dict[Buckets, list[Path]]:
    """Each shard's files, of those that hold these ranges of customers. A run keeps the latest split of each kind."""
    workspace, shards = draft.workspace, draft.shards
    if workspace.splits.get(kind, (None,))[0] != (held, shards):
        files = {shard: [path for path, buckets in held.items() if is_within(buckets, shard)] for shard in shards}
        if wider := sorted(set(held).difference(*files.values())):
            folder = workspace.warehouse.scratch / kind
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            made = workspace.mapper.map(partial(_split, folder, len(shards), draft.config.scale.memory_limit), wider)
            for number, shard in enumerate(shards):
                files[shard] += [path for own in made for path in own.glob(f"shard={number}/*/*.parquet")]
        workspace.splits[kind] = (held, shards), files
    return workspace.splits[kind][1]
