"""What is noted of each month of a file as it is read, so that files can be compared without reading them again."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from nudge_core import sql
from nudge_core.ingest.repeats import CONTENT

MAX_NAMES = 20


@dataclass(frozen=True)
class Totals:
    """`days` counts the sound rows on each day of the month. `size` adds up 100 log10 of the payments out."""

    rows: int
    digest: str
    customers: int = 0
    currencies: list[str] = field(default_factory=list)
    days: list[int] = field(default_factory=list)
    payments: int = 0
    size: int = 0
    whole_payments: int = 0
    round_payments: int = 0

    @property
    def sound(self) -> int:
        return sum(self.days)

    @property
    def active_days(self) -> list[int]:
        return [day for day, rows in enumerate(self.days, start=1) if rows]


def typical_payment(totals: Iterable[Totals]) -> float | None:
    """The geometric mean, which one absurd amount hardly moves."""
    listed = list(totals)
    payments = sum(each.payments for each in listed)
    return 10 ** (sum(each.size for each in listed) / payments / 100) if payments else None


def month_totals(con: sql.Connection, rows: sql.Table) -> dict[str, Totals]:
    """By `YYYY-MM`. The digest is a sum, so that the order of a file's rows doesn't change it."""
    payment = "reason IS NULL AND amount < 0"
    content = CONTENT.replace('"feed"', "balance")
    found = sql.query(
        con,
        f"""
        SELECT strftime(month, '%Y-%m') AS key, count(*) AS rows, approx_count_distinct(customer_id) AS customers,
            sum(hash({content}, currency, reason, if(reason IS NULL, 0, source_row)))::VARCHAR AS digest,
            list_sort(list(DISTINCT currency) FILTER (currency NOTNULL AND reason IS NULL))[:{MAX_NAMES}] AS currencies,
            histogram(day("timestamp")) FILTER (reason IS NULL) AS days, count(*) FILTER ({payment}) AS payments,
            coalesce(sum((100 * log10(nullif(abs(amount), 0)))::INTEGER) FILTER ({payment}), 0)::BIGINT AS size,
            count(*) FILTER ({payment} AND amount % 1 = 0) AS whole_payments,
            count(*) FILTER ({payment} AND amount % 10 = 0) AS round_payments
        FROM rows GROUP BY month ORDER BY month
        """,
        rows=rows,
    )
    totals = {}
    for row in found.to_pylist():
        key, days = row.pop("key"), dict(row["days"] or [])
        totals[key] = Totals(
            **row | {"currencies": row["currencies"] or [], "days": [days.get(day, 0) for day in range(1, 32)]}
        )
    return totals
