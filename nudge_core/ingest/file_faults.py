"""Faults of one file or one feed, which the month's totals would hide: its signs, its unit, and days that it lacks."""

from calendar import monthrange
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import groupby
from statistics import median

import numpy as np

from nudge_core import sql
from nudge_core.ingest.feed import MIN_REJECTS, MIN_ROWS, FeedSettings
from nudge_core.ingest.totals import Totals, typical_payment
from nudge_core.taxonomy import Taxonomy

# Easter is four days.
MIN_GAP_DAYS = 5
FIRST_MONTH_GAP_DAYS = 14
MIN_MISSING_ROWS = 20
QUIET_DAY_SHARE = 0.01
COMPARED_CUSTOMERS = 2_000
POSTING_DAYS = 4
MAX_SHARED_PAYMENTS = 0.15


@dataclass(frozen=True)
class FileMonth:
    name: str
    feed: str
    totals: Totals


def reversed_files(con: sql.Connection, rows: sql.Table, taxonomy: Taxonomy) -> list[str]:
    """Files whose card rows or account rows go the wrong way. Unlabelled, reversed purchases look like much income."""
    labelled = "category_source <> 'sign' AND category IN"
    found = sql.query(
        con,
        f"""
        WITH counted AS (
            SELECT source_file, instrument, count(*) AS rows, count(*) FILTER (amount > 0) AS rows_in,
                approx_count_distinct(customer_id) AS customers,
                count(*) FILTER ({labelled} {sql.literals(taxonomy.spending)}) AS spending,
                count(*) FILTER ({labelled} {sql.literals(taxonomy.spending)} AND amount > 0) AS refunds,
                count(*) FILTER ({labelled} ['income']) AS income,
                count(*) FILTER ({labelled} ['income'] AND amount < 0) AS income_out,
                count(*) FILTER (category_source = 'sign' AND amount > 0) AS unlabelled_in
            FROM rows WHERE reason IS NULL GROUP BY source_file, instrument
        )
        SELECT DISTINCT source_file::VARCHAR AS file FROM counted
        WHERE spending >= {MIN_REJECTS} AND refunds > spending / 2
            OR income >= {MIN_REJECTS} AND income_out > income / 2
            OR unlabelled_in > greatest({MIN_REJECTS}, 0.75 * rows, if(instrument = 'credit_card', 0, 5 * customers))
        ORDER BY file
        """,
        rows=rows,
    )
    return found["file"].to_pylist()


def overlapping_feeds(con: sql.Connection, rows: sql.Table, customers: int) -> list[str]:
    """Feeds that repeat another's payments, as a card processor's may those of the accounts' debit cards."""
    found = sql.query(
        con,
        f"""
        WITH paid AS MATERIALIZED (
            SELECT feed::VARCHAR AS feed, customer_id, amount, min("timestamp")::DATE AS day FROM rows
            WHERE reason IS NULL AND amount < 0 AND hash(customer_id) % {1 + customers // COMPARED_CUSTOMERS} = 0
            GROUP BY ALL
        )
        SELECT one.feed, other.feed AS other, count(*) / any_value(payments) AS share
        FROM paid AS one JOIN paid AS other USING (customer_id, amount)
            JOIN (SELECT feed, count(*) AS payments FROM paid GROUP BY feed) AS sizes ON sizes.feed = one.feed
        WHERE one.feed <> other.feed AND abs(one.day - other.day) <= {POSTING_DAYS}
        GROUP BY one.feed, other.feed HAVING count(*) >= {MIN_ROWS} AND share > {MAX_SHARED_PAYMENTS}
        ORDER BY share DESC, one.feed, other.feed LIMIT 1
        """,
        rows=rows,
    )
    return [
        f"{each['share']:.0%} of the payments in the feed {each['feed']!r} are in {each['other']!r} too, as a debit "
        "card's may be, and would count twice (a `query` can leave them out of one)"
        for each in found.to_pylist()
    ]


def _has_no_cents(totals: Totals) -> bool:
    """Rents and transfers are whole too, but round."""
    return totals.whole_payments == totals.payments and totals.round_payments < 0.8 * totals.payments


def unit_faults(files: Sequence[FileMonth], earlier: Sequence[FileMonth]) -> list[str]:
    """Files whose amounts are in another unit than the others', or than their feed's used to be."""
    faults = []
    now, before = ([file for file in each if file.totals.payments >= MIN_REJECTS] for each in (files, earlier))
    for file in now:
        size = typical_payment([file.totals]) or 1

        def times(other: FileMonth, size: float = size) -> float:
            return size / (typical_payment([other.totals]) or 1)

        precedents = [times(other) for other in before if other.feed == file.feed]
        with_cents = [times(f) for f in (*now, *before) if f.totals.whole_payments < 0.7 * f.totals.payments]
        if any(1 / 10 < ratio < 10 for ratio in precedents):
            continue
        if _has_no_cents(file.totals) and with_cents and median(with_cents) >= 10:
            faults.append(f"the amounts of {file.name} look like cents: all whole, and far above the other files'")
        elif precedents and not any(1 / 40 < ratio < 40 for ratio in precedents):
            faults.append(
                f"the amounts of {file.name} are {median(precedents):,.3g} times the usual, as in another unit"
            )
    return faults


def _gaps(days: Sequence[float], quiet: float) -> list[range]:
    runs = groupby(range(len(days)), key=lambda day: days[day] <= quiet)
    return [range(run[0], run[-1] + 1) for is_quiet, each in runs if is_quiet and (run := list(each))]


def _daily(files: Sequence[FileMonth], feed: str, month: date) -> list[float]:
    days = np.sum([[0] * 31, *(file.totals.days for file in files if file.feed == feed)], axis=0)
    return days[: monthrange(month.year, month.month)[1]].tolist()


def gap_faults(
    month: date, files: Sequence[FileMonth], earlier: Mapping[date, Sequence[FileMonth]], rules: FeedSettings
) -> list[str]:
    """Feeds that lack the month, or a run of its days. A feed's months before it began are none of its history."""
    feeds = sorted({file.feed for each in (files, *earlier.values()) for file in each})
    faults = []
    for feed in feeds:
        days, subject = _daily(files, feed, month), "it" if len(feeds) == 1 else f"the feed {feed!r}"
        history = [usual for m in sorted(earlier) if any(usual := _daily(earlier[m], feed, m))]
        usual_rows = median(map(sum, history)) if history else sum(days)
        if usual_rows < MIN_ROWS or not rules.min_volume_share:
            continue
        if len(feeds) > 1 and sum(days) < rules.min_volume_share * usual_rows:
            faults.append(f"{subject} has {sum(days):,} rows where {usual_rows:,.0f} are usual")
            continue
        quiet = QUIET_DAY_SHARE * usual_rows / 30
        usual_gap = median(max(map(len, _gaps(usual, quiet)), default=0) for usual in history) if history else 0
        for gap in _gaps(days, quiet):
            if history:
                missing = median(sum(usual[gap.start : gap.stop]) for usual in history)
                is_fault = max(MIN_GAP_DAYS, 2 * usual_gap + 1) <= len(gap) < len(days) and missing >= MIN_MISSING_ROWS
            else:
                was_daily = sum(map(bool, days)) >= max(MIN_GAP_DAYS, gap.start / 2)
                is_fault = gap.stop == len(days) and len(gap) >= FIRST_MONTH_GAP_DAYS and was_daily
            if is_fault:
                faults.append(f"{subject} has next to no rows from day {gap.start + 1} to day {gap.stop}")
    return faults
