"""What the bank's staff decided about a month, and why: kept in `records/`, and only ever added to."""

import getpass
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Literal
from uuid import uuid4

from pydantic import BaseModel, Field, ValidationError

from nudge_core.errors import WarehouseError
from nudge_dagster.storage.erased import ErasureList
from nudge_dagster.storage.files import private_folder, write_atomically
from nudge_dagster.storage.formats import FORMAT_VERSION, require_readable


def _user() -> str | None:
    try:
        return getpass.getuser()
    except OSError:  # a container's user may have no name
        return None


class Decision(BaseModel, frozen=True, defer_build=True):
    """A `customer_id` with a `rule` is one alert. `figures` are those of the brake that were accepted."""

    month: date
    action: Literal["withhold", "release", "accept", "erased"]
    reason: str
    customer_id: str | None = None
    rule: str | None = None
    figures: dict[str, int] = Field(default_factory=dict)
    id: str = Field(default_factory=lambda: uuid4().hex)
    decided_at: datetime = Field(default_factory=lambda: datetime.now(UTC).replace(microsecond=0))
    decided_by: str | None = Field(default_factory=_user)


class _Stored(BaseModel, defer_build=True):
    format: int
    decisions: list[Decision]


class Decisions:
    def __init__(self, records: Path) -> None:
        self.path = records / "decisions.json"
        self.all: list[Decision] = []
        if self.path.exists():
            try:
                stored = _Stored.model_validate_json(self.path.read_bytes())
            except ValidationError:
                raise WarehouseError(f"{self.path} is damaged. Restore it from a backup.") from None
            require_readable(stored.format, self.path)
            self.all = stored.decisions

    def _store(self, decisions: list[Decision]) -> None:
        private_folder(self.path.parent)
        write_atomically(
            self.path, _Stored(format=FORMAT_VERSION, decisions=decisions).model_dump_json(indent=1).encode()
        )
        self.all = decisions

    def add(self, decision: Decision) -> None:
        self._store([*self.all, decision])

    def withheld(self, month: date) -> list[Decision]:
        """Those that haven't been released."""
        latest = {
            (d.customer_id, d.rule): d for d in self.all if d.month == month and d.action in ("withhold", "release")
        }
        return [decision for decision in latest.values() if decision.action == "withhold"]

    def acceptance(self, month: date) -> Decision | None:
        return next((d for d in reversed(self.all) if d.month == month and d.action == "accept"), None)

    def erase(self, erased: ErasureList) -> bool:
        """Leave only that something was decided, since the reason is about the person too. Says whether any was."""
        blank = {"action": "erased", "customer_id": None, "rule": None, "reason": ""}
        kept = [d.model_copy(update=blank) if d.customer_id and d.customer_id in erased else d for d in self.all]
        if is_changed := kept != self.all:
            self._store(kept)
        return is_changed
