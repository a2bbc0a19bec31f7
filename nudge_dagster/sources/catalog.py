"""`warehouse/sources/`: the rows of every file that was read, kept once, and the catalog that names them.

The files themselves may be archived or overwritten, so this is no cache. Rows are written under new names and count
once the catalog, which is replaced by an atomic rename, names them.
"""

import json
import shutil
from dataclasses import asdict, dataclass, field
from pathlib import Path

from nudge_core.errors import WarehouseError
from nudge_core.ingest.totals import Totals
from nudge_dagster.storage.files import private_folder, write_atomically
from nudge_dagster.storage.formats import FORMAT_VERSION, require_readable
from nudge_dagster.storage.warehouse import StoredFile

TRANSACTIONS, CUSTOMERS = "transactions", "customers"
# The folder of rows that have no reason against them. Its files can be stored as `transactions` without rewriting.
CLEAN = "is_clean=true"
# The month of a file in which no date could be read.
NO_MONTH = "0001-01"


@dataclass(eq=False)
class Staged:
    """One version of one source file. Its `files` are in the folder `id`, and their `part` is their month.

    Three digests say what it was made with. A change of `reading` alters what the rows say, so it needs the file.
    A change of `refresh` has the file read again if it is there. A change of `derived` is applied to the stored rows.
    """

    id: str
    kind: str
    name: str
    feed: str = ""
    version: int = 1
    signature: list[int] = field(default_factory=list)
    checksum: str = ""
    reading: str = ""
    refresh: str = ""
    derived: str = ""
    layout: str = ""
    how: dict[str, str] = field(default_factory=dict)
    proposal: str = ""
    statuses: dict[str, str] = field(default_factory=dict)
    decimals: int = 0
    months: dict[str, Totals] = field(default_factory=dict)
    cut_short_in: list[str] = field(default_factory=list)
    files: list[StoredFile] = field(default_factory=list)
    # The months of earlier versions, by their id, that this one replaces.
    restates: dict[str, list[str]] = field(default_factory=dict)
    error: str | None = None
    is_present: bool = True
    is_withdrawn: bool = False
    is_adopted: bool = False

    def drop(self, month: str) -> None:
        del self.months[month]
        self.files = [file for file in self.files if file.part != month]


def catalog_path(folder: Path) -> Path:
    return folder / "catalog.json"


def read_catalog(folder: Path) -> list[Staged] | None:
    """Oldest first. None before the first is written."""
    path = catalog_path(folder)
    if not path.exists():
        return None
    try:
        stored = json.loads(path.read_bytes())
        require_readable(stored["format"], path)
        listed = [Staged(**each) for each in stored["sources"]]
        for staged, each in zip(listed, stored["sources"], strict=True):
            staged.months = {month: Totals(**totals) for month, totals in each["months"].items()}
            staged.files = list(map(StoredFile.read, each["files"]))
    except ValueError, KeyError, TypeError:
        raise WarehouseError(
            f"{path} is damaged. Restore its folder from a backup. Without one, move the folder out of the warehouse "
            "and keep it: archived files' rows are then taken from the months that were made."
        ) from None
    return listed


def write_catalog(folder: Path, listed: list[Staged]) -> None:
    """Then delete the rows that it doesn't name."""
    stored = json.dumps({"format": FORMAT_VERSION, "sources": list(map(asdict, listed))})
    write_atomically(catalog_path(private_folder(folder)), stored.encode())
    named = {folder / staged.id / file.name for staged in listed for file in staged.files}
    for own in folder.glob("*/"):
        found = set(own.rglob("*.parquet"))
        if not found & named:
            shutil.rmtree(own)
        for path in found - named:
            path.unlink(missing_ok=True)
