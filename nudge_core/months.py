"""Calendar months. A month is the `date` of its first day."""

import re
from datetime import date

YEAR = 12


def parse_month(text: str) -> date:
    """Read `YYYY-MM`, or a first day as Dagster's partition keys spell it."""
    match = re.fullmatch(r"(\d{4})-(0?[1-9]|1[0-2])(-01)?", text.strip())
    if not match:
        raise ValueError(f"{text!r} is not a month; write it like 2025-01")
    return date(int(match[1]), int(match[2]), 1)


def label(month: date) -> str:
    return f"{month.year:04d}-{month.month:02d}"


def shift(month: date, by: int) -> date:
    year, index = divmod(month.year * 12 + month.month - 1 + by, 12)
    return date(year, index + 1, 1)


def month_range(first: date, last: date) -> list[date]:
    """Every month from `first` to `last`, both included."""
    count = (last.year - first.year) * 12 + last.month - first.month + 1
    return [shift(first, step) for step in range(count)]


def describe(months: list[date]) -> str:
    """Name months briefly: `2025-01 to 2025-03, 2025-07`."""
    runs: list[list[date]] = []
    for month in sorted(set(months)):
        if runs and shift(runs[-1][-1], 1) == month:
            runs[-1].append(month)
        else:
            runs.append([month])
    return ", ".join(label(run[0]) + (f" to {label(run[-1])}" if len(run) > 1 else "") for run in runs)
