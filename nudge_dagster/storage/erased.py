"""The people who were forgotten, kept as salted hashes so that they can be left out of every later read."""

import hashlib
import json
import secrets
from pathlib import Path
from typing import Any

import pyarrow as pa

from nudge_core import sql
from nudge_core.errors import WarehouseError
from nudge_dagster.storage.files import parquet_scan, private_folder, share, write_atomically, write_parquet
from nudge_dagster.storage.formats import FORMAT_VERSION, require_readable


class ErasureList:
    def __init__(self, records: Path) -> None:
        self.path = records / "erased.json"
        stored: dict[str, Any] = {"format": FORMAT_VERSION, "salt": secrets.token_hex(16), "hashes": []}
        if self.path.exists():
            try:
                stored = json.loads(self.path.read_bytes())
            except ValueError:
                raise WarehouseError(f"{self.path} is damaged. Restore it from a backup.") from None
        require_readable(stored["format"], self.path)
        self.salt: str = stored["salt"]
        self.hashes: set[str] = set(stored["hashes"])
        self._copies: dict[tuple[int, int, int], Path] = {}

    def _hash(self, customer_id: str) -> str:
        return hashlib.sha256((self.salt + customer_id).encode()).hexdigest()

    def __contains__(self, customer_id: str) -> bool:
        return self._hash(customer_id) in self.hashes

    def add(self, *customer_ids: str) -> None:
        self.hashes.update(map(self._hash, customer_ids))
        private_folder(self.path.parent)
        stored = {"format": FORMAT_VERSION, "salt": self.salt, "hashes": sorted(self.hashes)}
        write_atomically(self.path, json.dumps(stored).encode())

    def copy_without(self, con: sql.Connection, source: Path, target: Path) -> bool:
        """Copy a Parquet file less the rows of erased people, if it has any. Says whether it had."""
        scan, stat = parquet_scan([source]), source.stat()
        if copy := self._copies.get(same := (stat.st_ino, stat.st_size, stat.st_mtime_ns)):
            share(copy, target)  # a file with two names stays one file
            return True
        if not self.hashes or "customer_id" not in con.sql(f"FROM {scan}").columns:
            return False
        found = sql.query(
            con,
            f"""SELECT customer_id FROM (SELECT DISTINCT customer_id::VARCHAR AS customer_id FROM {scan})
                WHERE sha256({sql.literal(self.salt)} || customer_id) IN (FROM erased)""",
            erased=pa.table({"hash": list(self.hashes)}),
        )
        if len(found):
            write_parquet(con, f"FROM {scan} ANTI JOIN found USING (customer_id)", target, found=found)
            self._copies[same] = target
        return len(found) > 0
