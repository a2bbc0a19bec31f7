"""How a monthly asset is declared."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import date
from enum import Flag, auto
from typing import TYPE_CHECKING, Any

from nudge_core.months import shift

if TYPE_CHECKING:
    from nudge_dagster.pipeline.build import Build
    from nudge_dagster.pipeline.workspace import Workspace

Facts = dict[str, Any]
# What `settings` returns for a month whose source files are gone: the stored month then stands as it is.
ARCHIVED = object()


class Lane(Flag):
    """Each lane is a thread that makes one asset at a time, to use the cores that the others leave idle.

    The libraries that fit set things for the whole process, so only MAIN may call them; it is served last, to keep it
    free for that. LIGHT is for what takes little memory and fits nothing.
    """

    LIGHT = auto()
    SIDE = auto()
    MAIN = auto()


EITHER = Lane.SIDE | Lane.MAIN
ANY = Lane.LIGHT | EITHER


def main_if(is_fitting: object, otherwise: Lane = EITHER) -> Lane:
    return Lane.MAIN if is_fitting else otherwise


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
    find: Callable[[Build], str | None]
    blocking: bool = True


@dataclass(frozen=True, eq=False)
class MonthlyAsset:
    """`make` saves the month's tables and returns its facts. `settings` is all else that the result depends on."""

    name: str
    group: str
    description: str
    make: Callable[[Build], Facts | None]
    needs: Sequence[Need] = ()
    settings: Callable[[Workspace, date], object] = field(default=lambda workspace, month: None)
    checks: Sequence[Check] = ()
    lanes: Callable[[Build], Lane] = field(default=lambda build: EITHER)

    def needed(self, month: date, start: date) -> list[tuple[Need, date]]:
        return [(need, needed) for need in self.needs for needed in need.months_for(month, start)]
