"""What a file's new contents replace, of those that it had before."""

from collections.abc import Mapping

from nudge_core.ingest.totals import Totals

# A month with under this share of the rows of a file's largest month only strays into that file.
STRAY_SHARE = 0.2
MIN_PURGED_ROWS = 5


def _bulk(months: Mapping[str, Totals]) -> set[str]:
    most = max((totals.sound for totals in months.values()), default=0)
    return {month for month, totals in months.items() if totals.sound and totals.sound >= STRAY_SHARE * most}


def _end(months: Mapping[str, Totals]) -> tuple[str, int]:
    return max(((month, months[month].active_days[-1]) for month in _bulk(months)), default=("", 0))


def is_purged(old: Totals, new: Totals) -> bool:
    """Whether a table's month has lost its first days, as when the bank deletes rows of a certain age."""
    return sum(old.days[: min(new.active_days, default=1) - 1]) >= MIN_PURGED_ROWS


def restated_months(old: Mapping[str, Totals], new: Mapping[str, Totals]) -> set[str]:
    """The months of `old` whose rows go. The rest stay beside the new ones, and what both have counts once.

    A correction replaces what it covers. An export that has moved on to later days replaces only the months that it
    still has from their beginning. A few late rows replace nothing.
    """
    has_moved_on = bool(_bulk(old)) and _end(new) > _end(old)
    covered = {
        month
        for month in old.keys() & new.keys()
        if not has_moved_on or min(new[month].active_days, default=32) <= min(old[month].active_days, default=32)
    }
    if _bulk(old) <= covered & _bulk(new):
        return covered if has_moved_on else set(old)
    return covered & _bulk(new)
