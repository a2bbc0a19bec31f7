"""The brake: a month in which far more fires than usual is more likely a fault in the feed than news."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from pydantic import Field

from nudge_core.settings import Settings

ANY_WARNING = "any warning"
HISTORY_MONTHS = 12
RECENT_MONTHS = 3
# Most rules first fire in a project's sixth month.
WARM_UP_MONTHS = 5
# Nobody is harmed by too many tips or too much praise, and a third of a bank may well earn them.
CAPPED_KINDS = ("warning", "fact")


class BrakeSettings(Settings):
    ceiling: float = Field(0.35, gt=0, le=1)
    times_usual: float = Field(3, ge=1)
    min_rise: float = Field(0.05, ge=0, le=1)
    min_customers: int = Field(20, ge=1)


@dataclass(frozen=True)
class Firing:
    """For how many of a month's `active` customers each rule fired, and `ANY_WARNING`; and which were `accepted`."""

    active: int
    customers: Mapping[str, int]
    accepted: Collection[str] = ()

    def share(self, name: str) -> float:
        return self.customers.get(name, 0) / max(self.active, 1)


@dataclass(frozen=True)
class Surge:
    name: str
    customers: int
    share: float
    limit: str

    def __str__(self) -> str:
        return f"{self.name} fired for {self.customers:,} customers ({self.share:.0%}), {self.limit}"


def _is_far_above(share: float, usual: float | None, settings: BrakeSettings) -> bool:
    return usual is not None and share > max(settings.times_usual * usual, usual + settings.min_rise)


def _is_telling(name: str, kind: str, month: Firing, position: int) -> bool:
    """Whether a month shows how often a rule fires once it has the history that it needs."""
    if name == ANY_WARNING:
        return position >= WARM_UP_MONTHS
    is_warm, has_fired = position >= WARM_UP_MONTHS, month.share(name) > 0
    return (is_warm or has_fired) if kind in CAPPED_KINDS else (is_warm and has_fired)


def usual_share(
    name: str, kind: str, earlier: Sequence[Firing], months_before: int, settings: BrakeSettings
) -> float | None:
    """It follows a gradual rise and an accepted jump. A jump that nobody accepted never becomes usual by lasting."""
    shares: list[float] = []
    usual = None
    for position, month in enumerate(earlier, start=months_before - len(earlier)):
        share = month.share(name)
        if name in month.accepted:
            shares, usual = [share] * RECENT_MONTHS, share
        elif _is_telling(name, kind, month, position) and not _is_far_above(share, usual, settings):
            shares.append(share)
            usual = max(median(shares), median(shares[-RECENT_MONTHS:])) if len(shares) > 1 else None
    return max(usual, earlier[-12].share(name)) if usual is not None and len(earlier) >= 12 else usual


def find_surges(
    now: Firing, earlier: Sequence[Firing], months_before: int, kinds: Mapping[str, str], settings: BrakeSettings
) -> list[Surge]:
    """`earlier` are the last of the project's `months_before` months, oldest first. `kinds` is each rule's."""
    surges = []
    for name, customers in sorted(now.customers.items(), key=lambda item: (-item[1], item[0])):
        if customers < settings.min_customers:
            continue
        share, kind = now.share(name), kinds.get(name, "warning")
        if _is_far_above(share, usual := usual_share(name, kind, earlier, months_before, settings), settings):
            surges.append(Surge(name, customers, share, f"against {usual:.1%} in a usual month"))
        elif kind in CAPPED_KINDS and share > settings.ceiling:
            surges.append(Surge(name, customers, share, f"above the ceiling of {settings.ceiling:.0%}"))
    return surges


def unaccepted(surges: Sequence[Surge], accepted: Mapping[str, int]) -> list[Surge]:
    """An acceptance is of the figures that were shown. It doesn't cover a restatement that makes them a tenth worse."""
    return [surge for surge in surges if surge.customers > 1.1 * accepted.get(surge.name, 0)]
