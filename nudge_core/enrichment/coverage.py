"""Which months hold all of a customer's spending. A feed that starts late or misses a month isn't a change in them.

A stream is a feed's rows of one instrument, written `instrument:feed`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date

import numpy as np
import pyarrow as pa

from nudge_core import sql
from nudge_core.enrichment import accounts
from nudge_core.enrichment.month import Month
from nudge_core.enrichment.payments import Payments
from nudge_core.months import shift
from nudge_core.numeric.arrays import Array

MIN_CUSTOMERS = 5  # below this, the coming and going of an instrument within a feed is the customers' own doing
MIN_SHARE = 0.3
MAX_GAP_MONTHS = 2  # after which a missing stream has ended
MIN_BILL_SHARE = 0.3
KEPT_MONTHS = 60
NO_COVERAGE = """SELECT NULL::VARCHAR AS customer_id, NULL::VARCHAR[] AS streams, NULL::DECIMAL(38, 6) AS card_spent,
    NULL::DATE AS last_card_month, NULL::DATE AS unseen_bill_month, NULL::DATE AS history_from, NULL::DATE[] AS gaps,
    NULL::VARCHAR[] AS accounts, NULL::VARCHAR[] AS income_accounts, NULL::VARCHAR[] AS cards LIMIT 0"""


def _presence(rows: Month) -> tuple[list[str], Array]:
    """The streams, and for each customer whether they have rows in each."""
    names = [
        f"{instrument}:{feed}" for feed in [*rows.feed.labels.to_pylist(), ""] for instrument in ("account", "card")
    ]
    is_in = np.zeros((rows.people, len(names)), bool)
    is_in[rows.person, 2 * rows.feed.codes + rows.is_card] = True
    return names, is_in


def stream_sizes(rows: Month) -> dict[str, int]:
    names, is_in = _presence(rows)
    return {name: int(count) for name, count in zip(names, is_in.sum(axis=0), strict=True) if count}


@dataclass(frozen=True)
class Streams:
    """Of the whole bank. `usual` has each stream's customers when it was last whole, and `missed` its months since."""

    usual: dict[str, int]
    missed: dict[str, int]
    started: tuple[str, ...] = ()
    ended: tuple[str, ...] = ()


def follow_streams(sizes: Mapping[str, int], usual: Mapping[str, int], missed: Mapping[str, int]) -> Streams:
    def is_telling(stream: str, customers: int, others: Mapping[str, int]) -> bool:
        feed = stream.partition(":")[2]
        return customers >= MIN_CUSTOMERS or all(other.partition(":")[2] != feed for other in others)

    started = [s for s, n in sizes.items() if usual and usual.get(s, 0) < MIN_SHARE * n and is_telling(s, n, usual)]
    absent = {
        s: missed.get(s, 0) + 1 for s, n in usual.items() if sizes.get(s, 0) < MIN_SHARE * n and is_telling(s, n, sizes)
    }
    # A feed that takes over from another leaves nothing missing.
    replaced = {s for s in absent if any(new.partition(":")[0] == s.partition(":")[0] for new in started)}
    ended = {s for s, months in absent.items() if months > MAX_GAP_MONTHS} | replaced
    missing = {s: months for s, months in sorted(absent.items()) if s not in ended}
    now = dict(sorted((dict(sizes) | {s: usual[s] for s in missing}).items()))
    return Streams(now, missing, tuple(sorted(started)), tuple(sorted(ended)))


def cover(con: sql.Connection, payments: Payments, streams: Streams, earlier: sql.Table, month: date) -> pa.Table:
    """A row for each customer seen so far."""
    rows, verdicts = payments.rows, payments.verdicts
    names, is_in = _presence(rows)
    person, stream = np.nonzero(is_in)
    is_debit = (rows.units < 0) & ~rows.is_card
    is_paid = is_debit & (verdicts.category == verdicts.code("card_payment"))

    def total(is_wanted: Array) -> pa.Array:
        sums = np.bincount(rows.person[is_wanted], -rows.units[is_wanted], rows.people)
        return rows.entries.money(sums.astype(np.int64))

    totals = {
        "customer_id": rows.entries.customer.labels,
        "present": pa.ListArray.from_arrays(
            np.searchsorted(person, np.arange(rows.people + 1)), pa.array(names).take(stream)
        ),
        "spent": total(rows.is_card & verdicts.is_spending()),
        "paid": total(is_paid),
        "billed": total(is_paid | (is_debit & verdicts.has("card_bill"))),
        **(in_use := accounts.accounts_in_use(payments)),
    }
    lists = ", ".join(f"coalesce({name}, []) AS {name}" for name in (*in_use, *accounts.EARLIER))
    now, last, before = (sql.literal(shift(month, -back)) for back in range(3))
    return sql.query(
        con,
        f"""
        WITH joined AS (
            SELECT customer_id, coalesce(present, []) AS here, coalesce(streams, []) AS had, spent, paid, billed,
                card_spent, last_card_month, unseen_bill_month, history_from, coalesce(gaps, []) AS gaps,
                {lists},
                list_intersect(had, {sql.literals(streams.missed)}) AS awaited,
                len(list_filter(here, lambda s: s LIKE 'card:%')) > 0 AS has_card,
                list_has_any(here, {sql.literals(streams.started)}) AND NOT list_has_all(had, here) AS has_gained,
                list_has_any(had, {sql.literals(streams.ended)}) AS has_lost
            FROM (FROM totals WHERE len(present) > 0) FULL JOIN earlier USING (customer_id)
        ),
        judged AS (
            SELECT *, NOT list_has_all(here, awaited) AS is_gap,
                -- A new card has no bill to pay yet. This one was in use before we saw it.
                has_card AND paid > 0 AND unseen_bill_month >= {before}
                    AND (coalesce(last_card_month < {before}, true) OR {accounts.HAS_ANOTHER_CARD}) AS card_appeared,
                has_card AND last_card_month = {before} AND paid > {MIN_BILL_SHARE} * card_spent AS card_skipped,
                len(here) > 0 AND NOT is_gap AND {accounts.CHANGED} AS accounts_changed
            FROM joined
        )
        SELECT customer_id, list_sort(list_distinct(if(len(here) = 0, had, here || awaited))) AS streams,
            if(has_card, spent, card_spent)::DECIMAL(38, 6) AS card_spent,
            if(has_card, {now}, last_card_month) AS last_card_month,
            if(billed > if(has_card, (1 + {MIN_BILL_SHARE}) * greatest(card_spent, spent), 0), {now}, unseen_bill_month)
                AS unseen_bill_month,
            if((len(had) > 0 AND has_gained <> has_lost) OR card_appeared OR accounts_changed, {now}, history_from)
                AS history_from,
            list_sort(list_distinct(list_filter(
                gaps || [if(is_gap, {now}, NULL), if(card_skipped, {last}, NULL)],
                lambda gap: gap > {sql.literal(shift(month, -KEPT_MONTHS))}
            ))) AS gaps, {accounts.CARRIED}
        FROM judged ORDER BY customer_id
        """,
        totals=pa.table(totals),
        earlier=earlier,
    )


def cards_before(con: sql.Connection, rows: Month, earlier: sql.Table, month: date) -> tuple[Array, Array]:
    """For each customer, what their cards were charged last month, in units, and whether we saw a card lately."""
    last = sql.literal(shift(month, -1))
    found = sql.query(
        con,
        f"""SELECT if(last_card_month = {last}, card_spent * {10**rows.entries.decimals}, 0)::BIGINT,
                coalesce(last_card_month >= {sql.literal(shift(month, -1 - MAX_GAP_MONTHS))}, false)
            FROM people LEFT JOIN earlier USING (customer_id) ORDER BY person""",
        people=pa.table({"customer_id": rows.entries.customer.labels, "person": np.arange(rows.people)}),
        earlier=earlier,
    )
    return found[0].to_numpy(), found[1].to_numpy()
