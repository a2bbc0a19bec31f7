"""The sources of a project: each file is read once, and its rows are kept whether or not the file is."""

import re
import shutil
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from datetime import date
from functools import cached_property
from pathlib import Path

from nudge_core import sql
from nudge_core.errors import SourceError, WarehouseError
from nudge_core.ingest.mapping import Source
from nudge_core.months import label, parse_month
from nudge_dagster.config import Project
from nudge_dagster.sources import adoption
from nudge_dagster.sources.catalog import CUSTOMERS, NO_MONTH, TRANSACTIONS, Staged, read_catalog, write_catalog
from nudge_dagster.sources.feeds import feed_of, is_outdated, mapping_of, present_files
from nudge_dagster.sources.intake import Elsewhere, Intake
from nudge_dagster.sources.month import Part, SourceMonth, derivation
from nudge_dagster.sources.origins import find_origins
from nudge_dagster.sources.parsing import without_erased
from nudge_dagster.storage.erased import ErasureList
from nudge_dagster.storage.shards import Buckets, shard_count
from nudge_dagster.storage.warehouse import Warehouse

MAX_NAMED = 10


def month_in_name(name: str) -> date | None:
    named = re.search(r"(?<!\d)((?:19|20)\d\d)[-_]?(0[1-9]|1[0-2])(?!\d)", Path(name).stem)
    return date(int(named[1]), int(named[2]), 1) if named else None


def _nothing_in(project: Project, source: Source) -> SourceError:
    patterns = " or ".join(map(repr, source.patterns))
    return SourceError(f"No file matches {patterns} in {project.root}." if patterns else "The database has no rows.")


@dataclass
class Staging:
    """With a `trial` folder, new rows go there and the warehouse is left as it is."""

    project: Project
    con: sql.Connection
    warehouse: Warehouse
    progress: Callable[[str], None]
    elsewhere: Elsewhere = lambda files: [None] * len(files)
    trial: Path | None = None

    def __post_init__(self) -> None:
        self._target = self.trial or self.warehouse.sources
        stored = read_catalog(self.warehouse.sources)
        self._has_catalog, self.catalog = stored is not None, stored or []
        self._saved = list(map(asdict, self.catalog))

    def _save(self) -> None:
        now = list(map(asdict, self.catalog))
        if not self.trial and (now != self._saved or not self._has_catalog):
            write_catalog(self.warehouse.sources, self.catalog)
            shutil.rmtree(self.warehouse.root / adoption.OLD_CACHE, ignore_errors=True)
        self._has_catalog, self._saved = True, now

    def _folder(self, staged: Staged) -> Path:
        return own if (own := self._target / staged.id).is_dir() else self.warehouse.sources / staged.id

    def paths(self, staged: Staged, key: str | None = None) -> dict[Path, Buckets | None]:
        """With the range of customers in each."""
        folder = self._folder(staged)
        return {folder / file.name: file.buckets for file in staged.files if key in (None, file.part)}

    def _is_intact(self, staged: Staged, key: str | None = None) -> bool:
        folder = self._folder(staged)
        return all(file.is_intact(folder / file.name) for file in staged.files if key in (None, file.part))

    def _usual_shards(self) -> int:
        """For a month like the latest that was made."""
        made = (self.warehouse.entries(month).get("transactions") for month in reversed(self.warehouse.months()))
        volume = next((entry.facts["volume"] for entry in made if entry), None)
        return shard_count(volume["rows"], volume["customers"]) if volume else 1

    def _intake(self) -> Intake:
        shards = self._usual_shards()
        return Intake(
            self.project, self.con, self.catalog, self._target, self._is_intact, self.progress, self.elsewhere, shards
        )

    @cached_property
    def transactions(self) -> list[Staged]:
        """Every version of every file that still has rows, and the files that can't be read."""
        present = present_files(self.project)
        read = self._intake().take(TRANSACTIONS, present)
        if not self._has_catalog:
            self._adopt(read)
        for adopted in [staged for staged in self.catalog if staged.is_adopted]:
            (key,) = adopted.months
            if other := [path for staged in read for path in self.paths(staged, key)]:
                self.catalog.remove(adopted)
                rest = adoption.without_returned(self.con, self._target, adopted, list(self.paths(adopted)), other)
                self.catalog[:0] = [rest] if rest.months else []
        self._save()
        own = [staged for staged in self.catalog if staged.kind == TRANSACTIONS]
        has_files = [feed_of(self.project, staged) for staged in own]
        for feed in self.project.config.transactions:
            if feed not in has_files:  # a mistyped path would leave out a whole feed
                raise _nothing_in(self.project, feed)
        return [staged for staged in own if not staged.is_withdrawn]

    def _adopt(self, read: list[Staged]) -> None:
        config = self.project.config
        for month in adoption.archived_months(self.warehouse, read):
            adopted, feed = adoption.adopt(self.con, self.warehouse, month, self._target, read), config.transactions[0]
            self.catalog.insert(0, replace(adopted, feed=feed.name, reading=mapping_of(config, feed)))

    @cached_property
    def customers(self) -> list[Staged]:
        """These describe people as they are, so only the files that are there count."""
        source, _ = self.project.config.customers, self.transactions  # which writes the first catalog
        found = find_origins(self.project, source) if source else {}
        if source and not found:
            raise _nothing_in(self.project, source)
        self._intake().take(CUSTOMERS, {name: (source, origin) for name, origin in found.items() if source})
        self._save()
        files = sorted((staged for staged in self.catalog if staged.kind == CUSTOMERS), key=lambda staged: staged.name)
        for file in files:
            if file.error:
                raise SourceError(file.error)
        return files

    def _restated(self) -> set[tuple[str, str]]:
        return {(old, key) for staged in self.catalog for old, keys in staged.restates.items() for key in keys}

    def name_of(self, staged: Staged) -> str:
        is_latest = staged is next(other for other in reversed(self.catalog) if other.name == staged.name)
        return staged.name if is_latest else f"{staged.name} (version {staged.version})"

    @cached_property
    def parts(self) -> dict[date, list[Part]]:
        """The rows that count, by the month of the calendar that takes them."""
        config, files, restated = self.project.config, self.transactions, self._restated()
        found: dict[date, list[Part]] = {}
        for staged in files:
            feed, name = feed_of(self.project, staged), self.name_of(staged)
            is_derived = staged.derived == derivation(config, feed)
            for key in (key for key in staged.months if (staged.id, key) not in restated):
                month = min(max(parse_month(key), config.start_month), config.end_month or date.max)
                found.setdefault(month, []).append(Part(staged, name, feed, key, self.paths(staged, key), is_derived))
        return found

    def month(self, month: date) -> SourceMonth:
        """An unreadable file stops every month that it might hold."""
        config = self.project.config
        for file in self.transactions:
            if file.error and (month_in_name(file.name) or month) <= month:
                raise SourceError(file.error)
        parts = self.parts.get(month, [])
        own = [part for part in parts if part.key == label(month) and month not in config.feed.accept]
        if any(is_outdated(config, part.staged, part.feed) for part in own):
            raise SourceError(self._outdated())
        as_made: dict[str, dict] = {"categories": {}}  # an adopted source has our categories already
        parts = [replace(p, feed=p.feed.model_copy(update=as_made)) if p.staged.is_adopted else p for p in parts]
        return SourceMonth(config, month, sorted(parts, key=lambda part: (part.key, part.name)))

    def _outdated(self) -> str:
        config = self.project.config
        stale = [p for parts in self.parts.values() for p in parts if is_outdated(config, p.staged, p.feed)]
        names, keys = sorted({part.name for part in stale}), sorted({part.key for part in stale} - {NO_MONTH})
        more = f" and {len(names) - MAX_NAMED} more" if len(names) > MAX_NAMED else ""
        return (
            f"The settings for reading transactions have changed, and that needs the original files of: "
            f"{', '.join(names[:MAX_NAMED])}{more}. Put them back, or undo the change. If their rows are right as they "
            f"were read, add accept = {str(keys).replace("'", '"')} under [feed]."
        )

    def require_intact(self, source: SourceMonth) -> None:
        """A file that is there has been read again by now."""
        for part in source.parts:
            if not self._is_intact(part.staged, part.key):
                raise WarehouseError(
                    f"The stored rows of {part.name} are damaged, in {self._folder(part.staged)}. "
                    "Put that file back, or restore the folder from a backup."
                )

    def last_month(self) -> date | None:
        """The last ended month that has rows, or that an unreadable file stops."""
        ended = self.project.calendar
        seen = [month for month, parts in self.parts.items() if any(p.key == label(month) for p in parts)]
        if errors := [file for file in self.transactions if file.error]:
            named = [max(month_in_name(file.name) or date.min, self.project.config.start_month) for file in errors]
            seen += [min(month, ended[-1]) for month in named if ended]
        return max((month for month in seen if month in ended), default=None)

    def drop_restated(self) -> None:
        """Rows that a file has restated are kept until their month is published without them."""
        if "transactions" not in vars(self):
            return
        restated = self._restated()
        counting = {t.digest for s in self.catalog for key, t in s.months.items() if (s.id, key) not in restated}
        for staged in self.catalog:
            for key, totals in [each for each in staged.months.items() if (staged.id, each[0]) in restated]:
                entry = self.warehouse.entries(parse_month(key)).get("transactions")
                if totals.digest in counting or not (entry and totals.digest in entry.facts.get("sources", ())):
                    staged.drop(key)
        self.catalog[:] = [staged for staged in self.catalog if staged.months or staged.is_present]
        self._save()

    def withdraw(self, name: str) -> list[date]:
        """Remove the rows of one version of a file, and give the months that had them."""
        known = {self.name_of(staged): staged for staged in self.transactions}
        alike = [each for each in known if Path(each).name == name]
        if (staged := known.get(alike[0] if len(alike) == 1 and name not in known else name)) is None:
            shown = ", ".join(list(known)[-MAX_NAMED:])
            raise SourceError(f"No rows are stored from a file {name!r}. The latest files are: {shown}.")
        months = [month for month, parts in self.parts.items() if any(part.staged is staged for part in parts)]
        staged.months, staged.files, staged.restates, staged.error, staged.is_withdrawn = {}, [], {}, None, True
        self._save()
        del self.transactions, self.parts
        return sorted(months)

    def erase(self, erased: ErasureList) -> None:
        """Take the erased people out of the stored rows. No file is read."""
        for path in (self.warehouse.root / adoption.OLD_CACHE).rglob("*.parquet"):
            path.unlink()
        if self._has_catalog:
            for staged in self.catalog:
                staged.files = without_erased(self.con, self._folder(staged), staged, erased).files
            write_catalog(self.warehouse.sources, self.catalog)  # also where only a killed run's rows are left to go
            vars(self).pop("parts", None)
        else:
            shutil.rmtree(self.warehouse.sources, ignore_errors=True)


def digests_until(files: list[Staged], month: date) -> list[str]:
    """The digests of a dated customers file up to `month`. An undated file has none: its months are frozen."""
    if all(set(file.months) <= {NO_MONTH} for file in files):
        return []
    known = [(key, totals.digest) for file in files for key, totals in file.months.items()]
    return sorted(value for key, value in known if parse_month(key) <= month) or ["nothing yet"]
