"""Which files make up each month of each asset.

A file is written under a name that is never reused, and counts only once its month's manifest names it. The
manifest is replaced by an atomic rename, so a reader or a crash sees all of the old version or all of the new.
"""

import json
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import date
from functools import lru_cache
from itertools import zip_longest
from pathlib import Path
from typing import Any
from uuid import uuid4

from filelock import FileLock, Timeout

from nudge_core.errors import MissingInputError, WarehouseError
from nudge_core.months import label, parse_month
from nudge_dagster.storage.files import checksum, flush, private_folder, write_atomically
from nudge_dagster.storage.formats import FORMAT_VERSION, require_readable

NEXT_LINK = b"<!--next-->"
BUCKETS = 65_536
EVERYONE = (0, BUCKETS)
type Facts = dict[str, Any]


@dataclass(frozen=True)
class StoredFile:
    """`part` is the table, model or picture that it holds. `buckets` is its range of customer hashes, if sharded."""

    part: str
    name: str
    size: int
    modified_ns: int
    checksum: int
    rows: int | None = None
    buckets: tuple[int, int] | None = None

    @classmethod
    def of(cls, part: str, path: Path, rows: int | None = None, buckets: tuple[int, int] | None = None) -> StoredFile:
        flush(path)
        stat = path.stat()
        return cls(part, path.name, stat.st_size, stat.st_mtime_ns, checksum(path), rows, buckets)

    @classmethod
    def read(cls, stored: dict[str, Any]) -> StoredFile:
        return cls(**{**stored, "buckets": stored["buckets"] and tuple(stored["buckets"])})

    def is_intact(self, path: Path) -> bool:
        """A file whose size and time are as recorded is taken on trust."""
        try:
            stat = path.stat()
        except FileNotFoundError, NotADirectoryError:
            return False
        return (stat.st_size, stat.st_mtime_ns) == (self.size, self.modified_ns) or checksum(path) == self.checksum


@dataclass(frozen=True)
class Entry:
    """One month of one asset. `stamp` names all that it was made from; `facts` are small, and about no one person."""

    stamp: str
    files: list[StoredFile] = field(default_factory=list)
    facts: Facts = field(default_factory=dict)


@lru_cache(1024)
def month_folder(root: Path, month: date) -> Path:
    return root / "months" / label(month)


def new_file(root: Path, month: date, part: str, suffix: str) -> Path:
    folder = month_folder(root, month)
    folder.mkdir(parents=True, exist_ok=True)
    return folder / f"{part}-{uuid4().hex}{suffix}"


class Warehouse:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.database = root / "nudge.duckdb"
        self.sources = root / "sources"
        self.scratch = root / "scratch"
        self._manifests: dict[date, dict[str, Entry]] = {}

    @contextmanager
    def locked(self, waiting: Callable[[], None]) -> Iterator[None]:
        """Be the only writer. The operating system releases the lock of a process that dies."""
        lock = FileLock(private_folder(self.root) / "writer.lock")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            waiting()
            lock.acquire()
        try:
            self._manifests.clear()
            for month in self.months():
                self.entries(month)  # a newer format is refused before anything is touched
            shutil.rmtree(self.scratch, ignore_errors=True)
            self.scratch.mkdir()
            yield
        finally:
            lock.release()

    def report(self, month: date) -> Path:
        """Where people find a month's report: a copy of the published one, under a name that lasts."""
        return self.root / "reports" / f"{label(month)}.html"

    def months(self) -> list[date]:
        return sorted(parse_month(path.parent.name) for path in self.root.glob("months/*/manifest.json"))

    def month_of_alerts(self, asset: str, month: date | None) -> date:
        """`month`, or else the latest one, provided that `asset` (the alerts or their outbox) has been made for it."""
        made = [stored for stored in self.months() if asset in self.entries(stored) and month in (None, stored)]
        if not made:
            raise MissingInputError(
                f"There are no alerts{f' for {label(month)}' if month else ''} yet. Run `nudge run`."
            )
        return made[-1]

    def entries(self, month: date) -> dict[str, Entry]:
        if month not in self._manifests:
            self._manifests[month] = self._read(month_folder(self.root, month) / "manifest.json")
        return self._manifests[month]

    def _read(self, path: Path) -> dict[str, Entry]:
        if not path.exists():
            return {}
        try:
            manifest = json.loads(path.read_bytes())
            require_readable(manifest["format"], path)
            return {
                asset: Entry(entry["stamp"], list(map(StoredFile.read, entry["files"])), entry["facts"])
                for asset, entry in manifest["assets"].items()
            }
        except ValueError, KeyError, TypeError:
            advice = (
                f"Without one, move it away: `nudge run` makes the month again from {self.sources}."
                if (self.sources / "catalog.json").exists()
                else "Keep the files beside it: if the month's sources are archived, they are its only rows."
            )
            raise WarehouseError(f"{path} is damaged. Restore it from a backup. {advice}") from None

    def path(self, month: date, file: StoredFile) -> Path:
        return month_folder(self.root, month) / file.name

    def damaged(self, month: date, entry: Entry) -> list[Path]:
        """Files that are gone or changed."""
        return [path for file in entry.files if not file.is_intact(path := self.path(month, file))]

    def require_intact(self, month: date, entry: Entry, advice: str = "`nudge run` rebuilds it.") -> None:
        if damaged := self.damaged(month, entry):
            raise WarehouseError(f"{damaged[0]} is damaged or gone. {advice}")

    def publish(self, month: date, asset: str, entry: Entry | None) -> None:
        """Switch an asset's month to `entry`, or withdraw it."""
        before = self.entries(month)
        after = {name: e for name, e in {**before, asset: entry}.items() if e is not None}
        for file in before[asset].files if asset in before else []:
            if (entry is None or file not in entry.files) and (path := self.path(month, file)).exists():
                # Its grace period starts now. Only `st_ctime` moves, as the file may count under another name too.
                os.utime(path, ns=(time.time_ns(), path.stat().st_mtime_ns))
        assets = {name: {**vars(e), "files": [vars(file) for file in e.files]} for name, e in after.items()}
        manifest = json.dumps({"format": FORMAT_VERSION, "assets": assets}, default=str)
        write_atomically(month_folder(self.root, month) / "manifest.json", manifest.encode())
        self._manifests[month] = after

    def failed(self, month: date) -> list[str]:
        """The assets whose latest run for the month failed, or was held back by one that did."""
        return [path.name.removeprefix(f"{label(month)}.") for path in self.root.glob(f"failed/{label(month)}.*")]

    def mark_failed(self, month: date, assets: list[str]) -> None:
        with suppress(OSError):  # a full disk may be why
            for asset in assets:
                (private_folder(self.root / "failed") / f"{label(month)}.{asset}").touch()

    def clear_failed(self, month: date, asset: str) -> None:
        (self.root / "failed" / f"{label(month)}.{asset}").unlink(missing_ok=True)

    def publish_reports(self) -> None:
        """A page is made before the next month is, so its link to that month goes into the copy."""
        months = [month for month in self.months() if "report" in self.entries(month)]
        for month, later in zip_longest(months, months[1:]):
            entry, copy = self.entries(month)["report"], self.report(month)
            link = f'<a href="{label(later)}.html" rel="next">{later:%B %Y} →</a>'.encode() if later else b""
            page, stat = entry.files[0], copy.stat() if copy.exists() else None
            is_copied = stat and stat.st_size == page.size + len(link) and stat.st_mtime_ns >= page.modified_ns
            if not is_copied and not self.damaged(month, entry):
                copy.parent.mkdir(exist_ok=True)
                write_atomically(copy, self.path(month, page).read_bytes().replace(NEXT_LINK, NEXT_LINK + link))

    def clean(self, grace_seconds: float) -> None:
        """Delete what no manifest names, once readers have had time to finish with it."""
        for folder in self.root.glob("months/*/"):
            if not ((folder / "manifest.json").exists() or (self.sources / "catalog.json").exists()):
                continue  # a month of format 1 that has lost its manifest may have no other copy
            named = {file.name for entry in self.entries(parse_month(folder.name)).values() for file in entry.files}
            for path in folder.iterdir():
                if path.name not in {*named, "manifest.json"} and time.time() - path.stat().st_ctime >= grace_seconds:
                    path.unlink()
        for path in [*self.root.glob(".*.tmp*"), *self.root.glob("reports/.*.tmp")]:
            path.unlink()
        shutil.rmtree(self.scratch, ignore_errors=True)
