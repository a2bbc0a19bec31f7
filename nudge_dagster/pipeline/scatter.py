"""Splitting staged rows by shard, so that no shard has to read the others' rows. Workers share the work."""

import math
import shutil
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from nudge_core import sql
from nudge_core.numeric.arrays import Array
from nudge_core.numeric.coded import Coded
from nudge_dagster.pipeline.draft import Draft
from nudge_dagster.storage.arrow import ArrowWriter, open_parquet
from nudge_dagster.storage.warehouse import EVERYONE

Buckets = tuple[int, int]
# A task keeps a file open for each range, so more shards than this take another pass.
FAN_OUT = 32
PIECES = 16
BATCH_ROWS = 1_000_000


def _buckets(customer: pa.ChunkedArray) -> Array:
    coded = Coded.of(customer)
    ids = pa.table({"customer_id": pa.concat_arrays([coded.labels, pa.nulls(1, pa.string())])})  # last, for MISSING
    with sql.connect(threads=1) as con:  # one that keeps the order of rows
        return sql.query(con, f"SELECT {sql.CUSTOMER_BUCKET} FROM ids", ids=ids)[0].to_numpy()[coded.codes]


@dataclass(frozen=True)
class _Piece:
    """Some row groups of a file, and the ranges to split them into."""

    path: Path
    groups: range
    ranges: list[Buckets]
    folder: Path

    def split(self) -> dict[Buckets, Path]:
        """The new files' folder is named like the old one's, which tells clean rows from refused ones."""
        folder = self.folder / self.path.parent.name
        folder.mkdir(parents=True, exist_ok=True)
        file, starts = open_parquet(self.path), [low for low, _ in self.ranges]
        step = math.ceil(BATCH_ROWS * file.num_row_groups / file.metadata.num_rows)
        writers: dict[Buckets, ArrowWriter] = {}
        with ExitStack() as stack:
            for first in range(0, len(self.groups), step):
                rows = file.read_row_groups(self.groups[first : first + step], use_threads=False).combine_chunks()
                places = np.searchsorted(starts, _buckets(rows["customer_id"]), side="right") - 1
                for place, buckets in enumerate(self.ranges):
                    if len(own := np.flatnonzero(places == place)):
                        if buckets not in writers:
                            path = folder / f"{uuid4().hex}.parquet"
                            writers[buckets] = stack.enter_context(ArrowWriter(path, rows.schema))
                        writers[buckets].write_rows(rows.take(own))
        return {buckets: writer.where for buckets, writer in writers.items()}


def _pieces(paths: list[Path], ranges: list[Buckets], folder: Path) -> list[_Piece]:
    """About PIECES of them, or one for each file if that is more."""
    files = {path: stored for path in paths if (stored := pq.read_metadata(path)).num_rows}
    most = max(sum(stored.num_rows for stored in files.values()) / PIECES, BATCH_ROWS)
    pieces = []
    for path, stored in files.items():
        groups = range(stored.num_row_groups)
        step = math.ceil(len(groups) * most / stored.num_rows)
        pieces += [_Piece(path, groups[first : first + step], ranges, folder) for first in groups[::step]]
    return pieces


def _narrower(buckets: Buckets, shards: list[Buckets]) -> list[Buckets]:
    """At most FAN_OUT ranges of whole shards, which make up `buckets`."""
    inside = [shard for shard in shards if buckets[0] <= shard[0] < buckets[1]]
    step = math.ceil(len(inside) / FAN_OUT)
    return [(inside[first][0], inside[first : first + step][-1][1]) for first in range(0, len(inside), step)]


def scatter(draft: Draft, kind: str, paths: list[Path]) -> dict[Buckets, list[Path]]:
    """Each shard's files. A run keeps the latest split of each kind."""
    workspace, shards = draft.workspace, draft.shards
    asked, held = workspace.splits.get(kind, (None, {}))
    if asked == (paths, shards):
        return held
    folder, held = workspace.warehouse.scratch / kind, {EVERYONE: paths}
    workspace.splits.pop(kind, None)
    shutil.rmtree(folder, ignore_errors=True)
    while len(held) < len(shards):
        narrower = {buckets: _narrower(buckets, shards) for buckets in held}
        pieces = [piece for buckets, own in held.items() for piece in _pieces(own, narrower[buckets], folder)]
        made = workspace.mapper.map(_Piece.split, pieces, is_threadsafe=True)
        for spent in {piece.path for piece in pieces} - set(paths):
            spent.unlink()
        held = {part: [files[part] for files in made if part in files] for own in narrower.values() for part in own}
    workspace.splits[kind] = (paths, shards), held
    return held
