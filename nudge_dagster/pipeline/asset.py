"""How a monthly asset is declared."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from typing import Any

from nudge_core.months import shift
from nudge_dagster.pipeline.draft import Draft
from nudge_dagster.pipeline.workspace import Workspace
from nudge_dagster.storage.warehouse import Facts
from nudge_dagster.versions import logic_version


@dataclass(frozen=True)
class Need:
    """`months` months of another asset, ending `back` months before the one being made.

    An optional need is used where it is there. One that isn't `stamped` must exist, but changing it restates nothing.
    """

    asset: str
    months: int = 1
    back: int = 0
    optional: bool = False
    stamped: bool = True

    def months_for(self, month: date, start: date) -> list[date]:
        wanted = (shift(month, -self.back - step) for step in reversed(range(self.months)))
        return [needed for needed in wanted if needed >= start]


@dataclass(frozen=True)
class Check:
    """`find` gives what is wrong with a month that is written but not yet published, or None."""

    name: str
    description: str
    find: Callable[[Draft], str | None]
    blocking: bool = True


@dataclass(frozen=True, eq=False)
class MonthlyAsset:
    """`make` saves the month's tables and returns its facts. `settings` is all else that the result depends on.

    Its version is that of the code which `make` names. `logic` has what it reaches in other ways.
    """

    name: str
    group: str
    description: str
    make: Callable[[Draft], Facts | None]
    needs: Sequence[Need] = ()
    settings: Callable[[Workspace, date], object] = field(default=lambda workspace, month: None)
    checks: Sequence[Check] = ()
    logic: Sequence[Any] = ()

    @cached_property
    def version(self) -> str:
        return logic_version(self.make, *self.logic)

    def needed(self, month: date, start: date) -> list[tuple[Need, date]]:
        return [(need, needed) for need in self.needs for needed in need.months_for(month, start)]
