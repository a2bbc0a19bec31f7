"""The brake: a month in which far more fires than usual is more likely a fault in the feed than news."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from pydantic import Field

from nudge_core.settings import Settings

ANY_WARNING = "any warning"
HISTORY_MONTHS = 12
# Rules wait for up to this much history, so a silent month among a project's first says nothing about a rule's rate.
WARM_UP_MONTHS = 6
# Nobody is harmed by too many tips or too much praise, and a third of a bank may well earn them.
CAPPED_KINDS = ("warning", "fact")


class BrakeSettings(Settings):
    ceiling: float = Field(0.35, gt=0, le=1)
    times_usual: float = Field(3, ge=1)
    min_rise: float = Field(0.05, ge=0, le=1)
    min_customers: int = Field(20, ge=1)


@dataclass(frozen=True)
class Firing:
    """For how many of a month's `active` customers each rule fired, and `ANY_WARNING`."""

    active: int
    customers: Mapping[str, int]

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


def usual_share(name: str, earlier: Sequence[Firing], months_before: int, counts_silence: bool) -> float | None:
    """The median of the months in which the rule could fire, or the same month a year ago if that was higher."""
    first = months_before - len(earlier)
    shares = [
        month.share(name)
        for position, month in enumerate(earlier, start=first)
        if month.share(name) or (counts_silence and position >= WARM_UP_MONTHS)
    ]
    if len(shares) < 2:
        return None
    return max(median(shares), earlier[-12].share(name) if len(earlier) >= 12 else 0)


def find_surges(
    now: Firing, earlier: Sequence[Firing], months_before: int, kinds: Mapping[str, str], settings: BrakeSettings
) -> list[Surge]:
    """`earlier` are the last of the project's `months_before` months, oldest first. `kinds` is each rule's."""
    surges = []
    for name, customers in sorted(now.customers.items(), key=lambda item: (-item[1], item[0])):
        share, is_capped = now.share(name), kinds.get(name, "warning") in CAPPED_KINDS
        usual = usual_share(name, earlier, months_before, counts_silence=is_capped)
        if customers < settings.min_customers:
            continue
        if usual is not None and share > max(settings.times_usual * usual, usual + settings.min_rise):
            surges.append(Surge(name, customers, share, f"against {usual:.1%} in a usual month"))
        elif is_capped and share > settings.ceiling:
            surges.append(Surge(name, customers, share, f"above the ceiling of {settings.ceiling:.0%}"))
    return surges


def unaccepted(surges: Sequence[Surge], accepted: Mapping[str, int]) -> list[Surge]:
    """An acceptance is of the figures that were shown. It doesn't cover a restatement that makes them a tenth worse."""
    return [surge for surge in surges if surge.customers > 1.1 * accepted.get(surge.name, 0)]
