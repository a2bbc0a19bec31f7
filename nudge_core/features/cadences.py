"""How often a payment comes."""

from typing import Literal, NamedTuple

MONTH_DAYS = 30.4375


class Cadence(NamedTuple):
    """The mean days between payments, the fewest and most that count as it, and the payments in a year."""

    days: float
    low: float
    high: float
    per_year: int


CADENCES = {
    "weekly": Cadence(7, 6, 8, 52),
    "fortnightly": Cadence(14, 13, 15, 26),
    "monthly": Cadence(MONTH_DAYS, 25, 36, 12),
    "two_monthly": Cadence(2 * MONTH_DAYS, 57, 65, 6),
    "quarterly": Cadence(3 * MONTH_DAYS, 85, 97, 4),
    "half_yearly": Cadence(6 * MONTH_DAYS, 177, 188, 2),
    "yearly": Cadence(12 * MONTH_DAYS, 358, 373, 1),
}
# One gap can't tell these from their neighbours above, but several can.
EVERY_CADENCE = CADENCES | {
    "twice_monthly": Cadence(MONTH_DAYS / 2, 14, 17, 24),
    "four_weekly": Cadence(28, 27, 28.6, 13),
}


def by_cadence(field: Literal["days", "low", "high", "per_year"], of: str = "cadence") -> str:
    """SQL for a figure of the cadence that is named in `of`."""
    figures = [getattr(each, field) for each in EVERY_CADENCE.values()]
    return f"({figures}::DOUBLE[])[list_position({list(EVERY_CADENCE)}, {of})]"
