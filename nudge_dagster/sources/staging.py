"""Each source file is parsed once, into typed Parquet split by month, and again only when it changes.

The digest of a month's staged rows is how a late or edited file is traced to the months that it affects.
"""

import json
import re
import shutil
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from datetime import date
from functools import cached_property
from pathlib import Path
from uuid import uuid4

from nudge_core import sql
from nudge_core.errors import SourceError
from nudge_core.ingest.mapping import Source
from nudge_core.months import label, parse_month
from nudge_dagster.config import Project
from nudge_dagster.sources.files import find_files, reading
from nudge_dagster.sources.parsing import UNDATED, Staged, parse_customers, parse_transactions
from nudge_dagster.storage.erased import ErasureList
from nudge_dagster.storage.files import CODE_VERSION, digest, flush, write_atomically

Parse = Callable[[sql.Connection, Project, str, Path, Path], Staged]


@dataclass(frozen=True)
class SourceFile:
    """All that any process needs to stage a file in `folder`."""

    project: Project
    name: str
    path: Path
    folder: Path
    parse: Parse
    erased: ErasureList

    def stage(self, con: sql.Connection) -> Staged:
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.parent.mkdir(exist_ok=True)
        try:
            with reading(self.name), sql.cursor(con) as own:
                staged = self.parse(own, self.project, self.name, self.path, self.folder)
        except SourceError as error:
            shutil.rmtree(self.folder, ignore_errors=True)
            return Staged(self.name, self.folder.name, error=str(error))
        self.folder.mkdir(exist_ok=True)
        # After the digests are taken, so that erasing someone doesn't make the whole history look changed.
        return seal(self.folder, staged, con, self.erased)


@dataclass
class Staging:
    """`elsewhere` may stage new files, and gives None for those that it leaves to this process."""

    project: Project
    con: sql.Connection
    folder: Path
    progress: Callable[[str], None]
    elsewhere: Callable[[list[SourceFile]], list[Staged | None]] = lambda files: [None] * len(files)

    @cached_property
    def transactions(self) -> list[Staged]:
        config = self.project.config
        settings = (config.taxonomy, config.timezone, config.start_month, config.end_month)
        return self._stage_all("transactions", config.transactions, settings, parse_transactions)

    @cached_property
    def customers(self) -> list[Staged]:
        source = self.project.config.customers
        files = self._stage_all("customers", source, (), parse_customers) if source else []
        for file in files:
            if file.error:
                raise SourceError(file.error)
        return files

    def files_of(self, month: date) -> list[Staged]:
        """The transaction files with rows in `month`. An unreadable file stops every month that it might hold."""
        for file in self.transactions:
            named = re.search(r"(?<!\d)((?:19|20)\d\d)[-_]?(0[1-9]|1[0-2])(?!\d)", Path(file.name).stem)
            if file.error and (named is None or date(int(named[1]), int(named[2]), 1) <= month):
                raise SourceError(file.error)
        return [file for file in self.transactions if label(month) in file.months]

    def paths(self, files: list[Staged], month: date | None = None) -> list[Path]:
        prefix = "" if month is None else f"month={month}/"
        return [self.folder / file.folder / name for file in files for name in file.sizes if name.startswith(prefix)]

    def last_month(self) -> date | None:
        """The last ended month that has rows. With an unreadable file, it goes on so that the run reports it."""
        ended = self.project.calendar
        if any(file.error for file in self.transactions):
            return ended[-1] if ended else None
        seen = {month for file in self.transactions for month, totals in file.months.items() if totals["in_month"]}
        return max((month for month in ended if label(month) in seen), default=None)

    def _stage_all(self, kind: str, source: Source, settings: object, parse: Parse) -> list[Staged]:
        root = self.project.root
        joined = [signature(root / location) for location in source.tables.values()]
        files, erased = [], ErasureList(self.project.records)
        for name, path in find_files(root, source.path).items():
            key = digest(CODE_VERSION, name, signature(path), joined, source.model_dump(exclude={"path"}), settings)
            files.append(SourceFile(self.project, name, path, self.folder / f"{kind}-{key}", parse, erased))
        found = {file.name: self.stored(file.folder.name) for file in files}
        new = [file for file in files if found[file.name] is None]
        found |= {file.name: made for file, made in zip(new, self.elsewhere(new), strict=True)}
        staged = [found[file.name] or self._stage(file) for file in files]
        for folder in self.folder.glob(f"{kind}-*"):
            if folder.name not in {file.folder for file in staged}:
                shutil.rmtree(folder)
        return staged

    def _stage(self, file: SourceFile) -> Staged:
        self.progress(f"Reading {file.name}")
        return file.stage(self.con)

    def stored(self, key: str) -> Staged | None:
        try:
            staged = Staged(**json.loads((self.folder / key / "index.json").read_bytes()))
            written = (self.folder / key / "index.json").stat().st_mtime_ns
            stats = {name: (self.folder / key / name).stat() for name in staged.sizes}
        except FileNotFoundError, ValueError:
            return None
        is_intact = all(s.st_size == staged.sizes[name] and s.st_mtime_ns <= written for name, s in stats.items())
        return staged if is_intact else None


def signature(path: Path) -> tuple[int, ...]:
    """Changes whenever the file does. The change time catches a copy that kept the old size and date."""
    if not path.is_file():
        raise SourceError(f"There is no file {path}.")
    stat = path.stat()
    return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def seal(folder: Path, staged: Staged, con: sql.Connection, erased: ErasureList) -> Staged:
    """Take out anyone who was erased, then write the index, which is what makes the folder count as staged."""
    sizes = {}
    for path in sorted(folder.rglob("*.parquet")):
        clean = folder / f"{uuid4().hex}.tmp"
        if erased.copy_without(con, path, clean):
            clean.replace(path)
        flush(path)
        sizes[path.relative_to(folder).as_posix()] = path.stat().st_size
    staged = replace(staged, sizes=sizes)
    write_atomically(folder / "index.json", json.dumps(asdict(staged)).encode())
    return staged


def digests_until(files: list[Staged], month: date) -> list[str]:
    """The digests of a dated customers file up to `month`. An undated file has none: its months are frozen."""
    if all(set(file.months) <= {UNDATED} for file in files):
        return []
    known = [(key, t["digest"]) for file in files for key, t in file.months.items()]
    return sorted(value for key, value in known if key == UNDATED or parse_month(key) <= month) or ["nothing yet"]
