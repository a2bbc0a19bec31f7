"""Writing files so that a crash leaves the old one or the new one, and naming their contents."""

import glob
import hashlib
import json
import os
import shutil
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from uuid import uuid4

from pydantic import BaseModel

from nudge_core import sql

# Half the size of DuckDB's default, and no slower to write.
PARQUET = "FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 1, PARQUET_VERSION v2"


def digest(*parts: object) -> str:
    def plain(value: Any) -> Any:
        return value.model_dump() if isinstance(value, BaseModel) else str(value)

    return hashlib.sha256(json.dumps(parts, default=plain, sort_keys=True).encode()).hexdigest()[:24]


def checksum(path: Path) -> int:
    value = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            value = zlib.crc32(block, value)
    return value


def flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def temporary_beside(path: Path) -> Path:
    return path.with_name(f".{uuid4().hex}.tmp")


def put_in_place(temporary: Path, path: Path) -> None:
    flush(temporary)
    temporary.replace(path)
    flush(path.parent)


def write_atomically(path: Path, data: bytes) -> None:
    temporary = temporary_beside(path)
    try:
        temporary.write_bytes(data)
        put_in_place(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def share(source: Path, target: Path) -> Path:
    """Give a file that never changes a second name, so that its bytes are stored once."""
    try:
        target.hardlink_to(source)
    except OSError:  # some network file systems have no hard links
        shutil.copyfile(source, target)
    return target


def private_folder(path: Path) -> Path:
    """Made for its owner alone. An existing folder keeps the permissions that it was given."""
    path.mkdir(mode=0o700, exist_ok=True)
    return path


def parquet_scan(paths: Iterable[Path], options: str = "union_by_name = true") -> str:
    """SQL that reads exactly these files, whatever wildcards or `key=value` parts their paths have."""
    listed = ", ".join(sql.literal(glob.escape(str(path))) for path in paths)
    return f"read_parquet([{listed}], hive_partitioning = false, {options})"


def write_parquet(con: sql.Connection, text: str, path: Path, /, **tables: sql.Table) -> int:
    """Write a query's rows, and count them."""
    with sql.bound(con, **tables):
        return con.execute(f"COPY ({text}) TO {sql.literal(str(path))} ({PARQUET})").fetchall()[0][0]


def write_partitions(con: sql.Connection, text: str, folder: Path, by: Iterable[str], /, **tables: sql.Table) -> None:
    """Write a query's rows to nested `column=value` folders. The files keep those columns."""
    options = f"{PARQUET}, PARTITION_BY ({', '.join(by)}), WRITE_PARTITION_COLUMNS true"
    with sql.bound(con, **tables):
        con.execute(f"COPY ({text}) TO {sql.literal(str(folder))} ({options})")
