"""Objects in S3-compatible storage, with AWS's usual credentials and endpoint settings."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any, ClassVar

from nudge_core.errors import SourceError

SCHEME = "s3://"


@contextmanager
def _storage(name: str) -> Iterator[Any]:
    from pyarrow.fs import S3FileSystem

    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    try:
        yield S3FileSystem(endpoint_override=endpoint or None, request_timeout=60)
    except FileNotFoundError:
        raise SourceError(f"{name} isn't there.") from None
    except OSError as error:
        # Only the kind of error: a server may quote the request, with its key id and its signature.
        kind = re.search(r"AWS Error ([A-Z_]+)", str(error))
        raise SourceError(f"{name} can't be read from the storage ({kind[1] if kind else error.strerror}).") from None


@dataclass(frozen=True)
class StoredObject:
    key: str
    signature: list[int]
    is_slice: ClassVar[bool] = False

    def checksum(self) -> str:
        with _storage(SCHEME + self.key) as storage, storage.open_input_file(self.key) as file:
            return f"{file.size()} {file.metadata().get('ETag', str(self.signature).encode()).decode()}"

    @contextmanager
    def fetched(self, scratch: Path) -> Iterator[Path]:
        from pyarrow.fs import LocalFileSystem, copy_files

        with TemporaryDirectory(dir=scratch) as folder:
            path = Path(folder, PurePosixPath(self.key).name)
            with _storage(SCHEME + self.key) as storage:
                copy_files(self.key, str(path), source_filesystem=storage, destination_filesystem=LocalFileSystem())
            if path.stat().st_size != self.signature[0]:
                raise SourceError(f"{SCHEME}{self.key} changed while it was read. Run again once it is whole.")
            yield path


def matches(pattern: str, name: str) -> bool:
    """As on a disk, a folder means the files in it."""
    path, wanted = PurePosixPath(name.removeprefix(SCHEME)), pattern.removeprefix(SCHEME).rstrip("/")
    return path.full_match(wanted) or wanted in (str(path), str(path.parent))


def list_objects(pattern: str) -> dict[str, StoredObject]:
    """Only what is below the pattern's last plain folder is listed. A folder whose objects are all gone has none."""
    from pyarrow.fs import FileSelector, FileType

    wanted = pattern.removeprefix(SCHEME).rstrip("/")
    plain = re.split(r"[*?\[]", wanted)[0]
    base = wanted if plain == wanted else plain.rpartition("/")[0]
    with _storage(pattern) as storage:
        found = [storage.get_file_info(base)]
        if found[0].type != FileType.File:
            is_deep = "/" in wanted[len(base) + 1 :] or "**" in wanted
            found = storage.get_file_info(FileSelector(base, allow_not_found=True, recursive=is_deep))
        if not found and storage.get_file_info(base.partition("/")[0]).type == FileType.NotFound:
            raise SourceError(f"The bucket of {pattern} isn't there.")
    files = [each for each in found if each.type == FileType.File and matches(pattern, each.path)]
    return {SCHEME + file.path: StoredObject(file.path, [file.size, file.mtime_ns]) for file in files}
