"""Where a source's files are: on a disk, in S3-compatible storage, or as the months of a PostgreSQL table."""

import hashlib
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Protocol

from nudge_core.errors import SourceError
from nudge_core.ingest.mapping import Source
from nudge_dagster.config import Project
from nudge_dagster.sources import postgres, s3
from nudge_dagster.sources.files import find_files


class Origin(Protocol):
    """One file. `signature` is cheap, starts with its size, and changes whenever the file does.

    `checksum` is equal for equal contents. One that `is_slice` holds all that there is of its month, so each version
    replaces the last.
    """

    is_slice: ClassVar[bool]

    @property
    def signature(self) -> list[int]: ...

    def checksum(self) -> str: ...

    def fetched(self, scratch: Path) -> AbstractContextManager[Path]: ...


@dataclass(frozen=True)
class LocalFile:
    path: Path
    is_slice: ClassVar[bool] = False

    @property
    def signature(self) -> list[int]:
        """The change time catches a copy that kept the old size and date."""
        if not self.path.is_file():
            raise SourceError(f"There is no file {self.path}.")
        stat = self.path.stat()
        return [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]

    def checksum(self) -> str:
        try:
            with self.path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        except OSError as error:
            raise SourceError(f"{self.path} can't be read: {error.strerror}.") from None

    def fetched(self, scratch: Path) -> AbstractContextManager[Path]:
        return nullcontext(self.path)


def find_origins(project: Project, source: Source) -> dict[str, Origin]:
    """By name. There may be none, but a listing that fails is an error."""
    found: dict[str, Origin] = {}
    if source.postgres:
        found |= postgres.list_months(source.postgres, getattr(source, "name", "customers"), project)
    for pattern in source.patterns:
        if pattern.startswith(s3.SCHEME):
            found |= s3.list_objects(pattern)
            continue
        try:
            found |= {name: LocalFile(path) for name, path in find_files(project.root, pattern).items()}
        except SourceError:
            continue
    return dict(sorted(found.items()))
