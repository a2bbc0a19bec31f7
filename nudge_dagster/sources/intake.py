"""Bringing the catalog up to date with the files: reading what is new or changed, and keeping what is gone."""

import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import batched
from pathlib import Path
from uuid import uuid4

from nudge_core import sql
from nudge_core.errors import SourceError
from nudge_core.ingest.mapping import Source, TransactionSource
from nudge_core.ingest.restating import is_purged, restated_months
from nudge_core.numeric.threads import in_threads
from nudge_dagster.config import Project
from nudge_dagster.sources.catalog import TRANSACTIONS, Staged
from nudge_dagster.sources.feeds import reading_of
from nudge_dagster.sources.month import derivation
from nudge_dagster.sources.origins import LocalFile, Origin
from nudge_dagster.sources.parsing import SourceFile
from nudge_dagster.storage.files import digest
from nudge_dagster.versions import logic_version

Elsewhere = Callable[[list[SourceFile]], list[Staged | None]]
SMALL_FILES_AT_ONCE = 8


def _as_read(source: Source, origin: Origin) -> Source:
    """A database's numbers come as text, but never with a decimal comma."""
    return source.model_copy(update={"decimal_mark": source.decimal_mark or "."}) if origin.is_slice else source


@dataclass
class Intake:
    """It changes `catalog` in place. `elsewhere` may read new files, and gives None for those that it leaves."""

    project: Project
    con: sql.Connection
    catalog: list[Staged]
    target: Path
    is_intact: Callable[[Staged], bool]
    progress: Callable[[str], None]
    elsewhere: Elsewhere
    usual_shards: int

    def take(self, kind: str, present: Mapping[str, tuple[Source, Origin]]) -> list[Staged]:
        """Gives the versions that were read."""
        latest = {staged.name: staged for staged in self.catalog if staged.kind == kind}
        refresh = {id(source): self._refresh(source) for source in {id(s): s for s, _ in present.values()}.values()}
        seen = {name: origin.signature for name, (_, origin) in present.items()}
        checksums = {
            name: latest[name].checksum
            if name in latest and latest[name].signature == seen[name]
            else origin.checksum()
            for name, (_, origin) in present.items()
        }
        own = [staged for staged in self.catalog if staged.kind == kind]
        left = [s for s in own if s is not latest[s.name] or checksums.get(s.name) != s.checksum]
        self.catalog[:] = [s for s in self.catalog if s not in left or (kind == TRANSACTIONS and s.months)]
        new = []
        for name, (source, origin) in present.items():
            same = latest.get(name)
            if same is None or same in left:  # it may be a file that was renamed
                same = next((s for s in left if s.checksum == checksums[name] and s.name != name and s.months), None)
                if same and name not in latest:
                    left.remove(same)
                    same.name, same.version = name, 1
                else:
                    same = None
            wanted = reading_of(self.project.config, source), refresh[id(source)]
            if same and (same.is_withdrawn or ((same.reading, same.refresh) == wanted and self.is_intact(same))):
                same.signature, same.is_present = seen[name], True
                continue
            version = latest[name].version + (same is None) if name in latest else 1
            staged = Staged(uuid4().hex, kind, name, "", version, seen[name], checksums[name], *wanted)
            if isinstance(source, TransactionSource):
                staged.feed, staged.derived = source.name, derivation(self.project.config, source)
            folder, as_read = self.target / staged.id, _as_read(source, origin)
            new.append((SourceFile(self.project, as_read, origin, folder, staged, self.usual_shards), same))
        read = self._read([file for file, _ in new])
        for staged, (file, same) in zip(read, new, strict=True):
            self._add(staged, same, file.origin.is_slice)
        for staged in left:
            if staged.is_present and staged.name not in present and staged in self.catalog:
                self.progress(f"{staged.name} is gone, and its rows are kept. `nudge withdraw` would remove them.")
            staged.is_present = False
        return read

    def _refresh(self, source: Source) -> str:
        joined = [LocalFile(self.project.root / location).checksum() for location in source.tables.values()]
        return digest(logic_version(SourceFile), joined, source.model_dump(include={"statuses", "decimals"}))

    def _read(self, files: list[SourceFile]) -> list[Staged]:
        def read(each: tuple[SourceFile, Staged | None]) -> Staged:
            file, from_elsewhere = each
            staged = from_elsewhere or file.stage(self.con)
            if file.origin.signature != staged.signature:
                shutil.rmtree(file.folder, ignore_errors=True)
                raise SourceError(f"{staged.name} changed while it was read. Run again once it is whole.")
            return staged

        found, at_once = [], SMALL_FILES_AT_ONCE if all(file.is_small for file in files) else 1
        for batch in batched(zip(files, self.elsewhere(files), strict=True), at_once, strict=False):
            for file, from_elsewhere in batch:
                if from_elsewhere is None:
                    self.progress(f"Reading {file.staged.name}")
            found += in_threads(read, batch)
        return found

    def _add(self, staged: Staged, same: Staged | None, is_slice: bool) -> None:
        """`same` is an earlier reading of the same bytes. It goes, unless this one failed."""
        if same is not None:
            staged.restates = same.restates
            if staged.error and same.months and staged.kind == TRANSACTIONS:
                self.catalog.append(replace(same, is_present=False))
            self.catalog.remove(same)
        for earlier in self.catalog:
            if (earlier.kind, earlier.name) == (staged.kind, staged.name) and not staged.error:
                if earlier.checksum == staged.checksum:
                    staged.restates = {**staged.restates, earlier.id: list(earlier.months)}
                elif is_slice:
                    both = earlier.months.keys() & staged.months.keys()
                    purged = {key for key in both if is_purged(earlier.months[key], staged.months[key])}
                    staged.restates = {**staged.restates, earlier.id: sorted(earlier.months.keys() - purged)}
                elif months := restated_months(earlier.months, staged.months):
                    staged.restates = {**staged.restates, earlier.id: sorted(months)}
        self.catalog.append(staged)
