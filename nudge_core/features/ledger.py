"""A month's transactions, added up. Later months read these aggregates and never the transactions."""

import numpy as np
import pyarrow as pa

from nudge_core import sql
from nudge_core.features.entries import Entries
from nudge_core.features.fingerprints import purchase_mix
from nudge_core.features.purchases import DAY, Purchases
from nudge_core.numeric.coded import MISSING, Groups

FIRST_WEEKDAY = 3  # 1970 began on a Thursday, and Monday is 0


def monthly_ledger(entries: Entries) -> pa.Table:
    """One row for each customer and category. Amounts keep their sign, so refunds net against purchases."""
    groups, units = Groups(entries.customer, entries.category), entries.units
    on_card = units * entries.coded("instrument").is_in(pa.array(["credit_card"]))
    largest = -groups.extreme(np.minimum, on_card) - groups.sum(np.maximum(on_card, 0))
    return pa.table(
        {
            "customer_id": groups.customer.to_arrow(),
            "category": groups.value.to_arrow(),
            "amount": entries.money(groups.sum(units)),
            "card_amount": entries.money(groups.sum(on_card)),
            "transactions": groups.sum(),
            "purchases": groups.sum(entries.is_purchase),
            "purchased": entries.money(-groups.sum(units * entries.is_purchase)),
            "largest_card_purchase": entries.money(np.maximum(largest, 0)),
        }
    )


def _breadth_and_timing(purchases: Purchases) -> pa.Table:
    """Sines and cosines are added as whole thousandths, because a sum of floats depends on the order of rows."""
    person, people = purchases.customer.codes, len(purchases.customer.labels)
    shops = Groups(purchases.customer, purchases.shop)
    columns = {"customer_id": purchases.customer.labels, "breadth": np.bincount(shops.customer.codes, minlength=people)}
    for cycle, seconds, offset, steps in (("hour", 3600, 0, 24), ("weekday", DAY, FIRST_WEEKDAY, 7)):
        step = (purchases.second // seconds + offset).astype(np.int32) % steps
        counts = np.bincount(person * steps + step, minlength=people * steps).reshape(people, steps)
        for wave in (np.sin, np.cos):
            thousandths = np.rint(1000 * wave(2 * np.pi * np.arange(steps) / steps))
            columns[f"{cycle}_{wave.__name__}_sum"] = counts @ thousandths / 1000
    return pa.table(columns)


def activity(con: sql.Connection, entries: Entries, purchases: Purchases) -> pa.Table:
    """One row for each customer who bought something: how often, how widely and when."""
    is_purchase, order = entries.is_purchase, entries.coded("order_id")
    counts = np.bincount(purchases.customer.codes)
    buyers = np.flatnonzero(counts)
    starts = counts[buyers].cumsum() - counts[buyers]
    totals = {
        "customer_id": entries.customer.labels.take(buyers),
        "purchases": counts[buyers],
        "purchased": entries.money(-np.add.reduceat(entries.units[is_purchase], starts)),
        "last_purchase": np.maximum.reduceat(entries.moment[is_purchase], starts),
    }
    ordered = np.flatnonzero(is_purchase & (order.codes != MISSING))
    return sql.query(
        con,
        """
        WITH orders AS (
            SELECT customer_id, count(*) AS lines, list_sort(list(DISTINCT order_id)) AS order_ids
            FROM lines GROUP BY customer_id
        )
        SELECT customer_id, purchases, purchased, purchases - coalesce(lines, 0) AS purchases_without_order, order_ids,
            purchases_without_order + coalesce(len(order_ids), 0) AS frequency, breadth, last_purchase,
            timing.* EXCLUDE (customer_id, breadth)
        FROM totals LEFT JOIN orders USING (customer_id) JOIN timing USING (customer_id)
        """,
        totals=pa.table(totals),
        lines=pa.table(
            {"customer_id": entries.customer.take(ordered).to_arrow(), "order_id": order.take(ordered).to_arrow()}
        ),
        timing=_breadth_and_timing(purchases),
    )


def add_up_month(con: sql.Connection, entries: Entries, purchases: Purchases) -> dict[str, pa.Table]:
    """What later months read of this one's rows, beside the tables of `budget_parts`."""
    return {
        "monthly_ledger": monthly_ledger(entries),
        "activity": activity(con, entries, purchases),
        "purchase_mix": purchase_mix(purchases),
    }
