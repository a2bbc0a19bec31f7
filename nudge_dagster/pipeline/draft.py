"""One month of one asset while it is being made: its inputs, and the files that it has written so far."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from nudge_core import sql
from nudge_core.months import month_range, shift
from nudge_core.numeric.arrays import Model
from nudge_core.numeric.threads import blocks, in_threads
from nudge_dagster.pipeline.reader import Inputs, Reader
from nudge_dagster.pipeline.workspace import Workspace
from nudge_dagster.storage.arrow import ROW_GROUP, ArrowWriter
from nudge_dagster.storage.engine import open_engine
from nudge_dagster.storage.files import parquet_scan, share, write_parquet
from nudge_dagster.storage.formats import read_model, write_model
from nudge_dagster.storage.shards import first_buckets, shard_ranges
from nudge_dagster.storage.warehouse import EVERYONE, Entry, Facts, StoredFile, new_file

# A list is of Parquet files that hold the table already, with its `month`.
Tables = Mapping[str, sql.Table | sql.Query | list[Path]]
type MakeTables = Callable[[Reader], Tables]
PLOT = ".plot"
ROWS_PER_FILE = 4 * ROW_GROUP  # Arrow writes a file on one core
SHARDS_AT_A_TIME = 2  # much of the work on one uses a single core, and each takes its own memory


def _parts(table: sql.Table | sql.Query | list[Path]) -> Sequence[sql.Table | sql.Query | Path]:
    if isinstance(table, pa.Table):
        return [table[rows] for rows in blocks(len(table), ROWS_PER_FILE)]
    return table if isinstance(table, list) else [table]


def _write(reader: Reader, tables: Tables, buckets: tuple[int, int] | None) -> list[StoredFile]:
    def store(named: tuple[str, Path | sql.Table | sql.Query]) -> StoredFile:
        name, part = named
        path = new_file(reader.root, reader.month, name, ".parquet")
        if isinstance(part, Path):
            rows = pq.read_metadata(share(part, path)).num_rows
        elif isinstance(part, pa.Table):
            dated = part.add_column(0, "month", pa.repeat(reader.month, rows := len(part)))
            with ArrowWriter(path, dated.schema) as writer:
                writer.write_rows(dated)
        else:
            query = part if isinstance(part, sql.Query) else sql.Query("FROM rows", {"rows": part})
            text = f"SELECT {sql.literal(reader.month)} AS month, * FROM ({query.text})"
            with one_query:
                rows = write_parquet(reader.con, text, path, **query.tables)
        return StoredFile.of(name, path, rows, buckets)

    one_query = Lock()  # they share a connection
    return in_threads(store, [(name, part) for name, table in tables.items() for part in _parts(table)])


def _save_shard(makers: Sequence[MakeTables], shard: Reader) -> list[StoredFile]:
    def save(make: MakeTables) -> list[StoredFile]:
        with sql.cursor(shard.con) as con:
            return _write(own := replace(shard, con=con), make(own), shard.buckets)

    # A lone shard leaves cores idle.
    return [file for files in in_threads(save, makers, len(makers) if shard.is_unsharded else 1) for file in files]


@dataclass(frozen=True)
class _ShardTask:
    """All that a worker needs to open a shard for itself."""

    work: Callable[[Reader], Any]
    root: Path
    month: date
    inputs: Inputs
    memory_limit: str

    def __call__(self, buckets: tuple[int, int]) -> Any:
        with open_engine(self.root / "scratch", self.memory_limit) as con:
            return self.work(Reader(con, self.root, self.month, self.inputs, buckets))


class Draft:
    """Functions given to `each_shard` may run on a cluster, so they must not refer to the Draft itself."""

    def __init__(
        self,
        workspace: Workspace,
        asset: str,
        month: date,
        entries: dict[tuple[str, date], Entry],
        cache: dict,
    ) -> None:
        self.workspace, self.config, self.con = workspace, workspace.config, sql.cursor(workspace.con)
        self.asset, self.month, self.entries, self._cache = asset, month, entries, cache
        self.root = workspace.warehouse.root
        self.files: list[StoredFile] = []
        self.facts: Facts = {}
        self._inputs: Inputs = {}
        for (_, needed), entry in entries.items():
            self._offer(needed, entry.files)
        ingested = workspace.warehouse.entries(month).get("transactions")
        self.shards = shard_ranges(self.config.scale.shards or (ingested.facts["shards"] if ingested else 1))

    @property
    def everyone(self) -> Reader:
        return self._reader(EVERYONE)

    def _offer(self, month: date, files: list[StoredFile]) -> None:
        parts = defaultdict(list)
        for file in files:
            parts[file.part].append(file)
        for part, added in parts.items():
            self._inputs[part, month] = [*self._inputs.get((part, month), []), *added]

    def show(self, entry: Entry) -> None:
        """Stand for a month that is stored already, so that it can be checked."""
        self.facts = dict(entry.facts)
        self._offer(self.month, entry.files)

    def _keep(self, files: list[StoredFile]) -> None:
        self.files += files
        self._offer(self.month, files)

    def _reader(self, buckets: tuple[int, int]) -> Reader:
        return Reader(self.con, self.root, self.month, self._inputs, buckets, self._cache, self.shards == [EVERYONE])

    def window(self, months: int | None = None) -> list[date]:
        """The trailing months, as far back as the calendar goes."""
        first = shift(self.month, 1 - (months or self.config.window_months))
        return month_range(max(first, self.config.start_month), self.month)

    def rows(self, table: str, back: int = 0) -> int:
        return sum(file.rows or 0 for file in self._inputs[table, shift(self.month, -back)])

    def first(self, share: float) -> Reader:
        return self._reader(first_buckets(share))

    def sample(self, table: str) -> Reader:
        """About `sample_size` of the customers in `table`."""
        return self.first(self.config.sample_size / max(self.rows(table), 1))

    def each_shard[T](self, work: Callable[[Reader], T]) -> list[T]:
        mapper = self.workspace.mapper
        if mapper.client is not None:
            task = _ShardTask(work, self.root, self.month, self._inputs, self.config.scale.memory_limit)
            return mapper.map(task, self.shards)
        if self.shards == [EVERYONE]:
            return [work(self.everyone)]

        def alone(buckets: tuple[int, int]) -> T:
            """With a cache of its own, so that it is in memory only while it is worked on."""
            with sql.cursor(self.con) as con:
                return work(replace(self._reader(buckets), con=con, cache={}))

        return in_threads(alone, self.shards, SHARDS_AT_A_TIME)

    def save_shards(self, *makers: MakeTables) -> None:
        """Save tables that have a `customer_id`, by shard. Several `makers` may be at work on a shard at once."""
        self._keep([file for files in self.each_shard(partial(_save_shard, makers)) for file in files])

    def combine(self, table: str, text: str) -> None:
        """Replace what the shards saved as `table`, which isn't by customer, with a query over all their rows."""
        parts = self._inputs.pop((table, self.month))
        paths = [self.workspace.warehouse.path(self.month, file) for file in parts]
        self.save(**{table: sql.Query(text, {table: self.con.sql(f"FROM {parquet_scan(paths)}")})})
        self.files = [file for file in self.files if file not in parts]
        for path in paths:
            path.unlink()

    def save(self, **tables: sql.Table | sql.Query) -> None:
        """Save small tables that aren't split by customer."""
        self._keep(_write(self.everyone, tables, None))

    def save_file(self, part: str, suffix: str, write: Callable[[Path], object]) -> Path:
        path = new_file(self.root, self.month, part, suffix)
        write(path)
        self._keep([StoredFile.of(part, path)])
        return path

    def repeat_last_month(self) -> Facts:
        """For an asset with nothing to do again. Its tables must be empty, as rows would bear last month's date."""
        before = shift(self.month, -1)
        entry = self.entries[self.asset, before]
        for file in entry.files:
            assert not file.rows, f"{file.part} has rows"
            path = new_file(self.root, self.month, file.part, Path(file.name).suffix)
            share(self.workspace.warehouse.path(before, file), path)
            self._keep([replace(file, name=path.name)])
        return entry.facts

    def _save_or_share(self, part: str, suffix: str, write: Callable[[Path], object], is_unchanged: bool) -> None:
        earlier = self.file(part, back=1) if is_unchanged else None
        self.save_file(part, suffix, partial(share, earlier) if earlier else write)

    def save_model(self, model: Model, name: str | None = None, is_unchanged: bool = False) -> None:
        """A large part that changes only at a fit is saved under a `name` of its own, and is then stored once."""
        self._save_or_share(f"{name or self.asset}.model", ".npz", lambda path: write_model(path, model), is_unchanged)

    def save_plot(self, name: str, draw: Callable[[], str], is_unchanged: bool = False) -> None:
        """Dagster and the report both show it. Drawing is slow, so a model's plot is kept until its next fit."""
        part = f"{self.asset}.{name}{PLOT}"
        self._save_or_share(part, ".svg", lambda path: path.write_text(draw(), "utf-8"), is_unchanged)

    def file(self, part: str, back: int = 0) -> Path | None:
        month = shift(self.month, -back)
        found = self._inputs.get((part, month))
        return self.workspace.warehouse.path(month, found[0]) if found else None

    def model(self, asset: str) -> Model:
        path = self.file(f"{asset}.model")
        assert path is not None, f"{asset} is not among the inputs of {self.asset}"
        return read_model(path)

    def earlier_model(self, name: str | None = None) -> Model:
        """This asset's model of last month; empty in the first."""
        path = self.file(f"{name or self.asset}.model", back=1)
        return read_model(path) if path else {}

    def facts_of(self, asset: str, back: int = 0) -> Facts:
        """Empty for a month before the first, or an optional input that isn't there."""
        entry = self.entries.get((asset, shift(self.month, -back)))
        return entry.facts if entry else {}

    def discard(self) -> None:
        for file in self.files:
            self.workspace.warehouse.path(self.month, file).unlink(missing_ok=True)
