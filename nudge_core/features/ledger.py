"""A month's transactions, added up. Later months read these aggregates and never the transactions."""

import numpy as np
import pyarrow as pa

from nudge_core import sql
from nudge_core.features.purchases import DAY, Purchases
from nudge_core.taxonomy import Taxonomy

FIRST_WEEKDAY = 3  # 1970 began on a Thursday, and Monday is 0


def _is_purchase(taxonomy: Taxonomy) -> str:
    return f"(amount <= 0 AND category IN {sql.literals(taxonomy.spending)})"


def monthly_ledger(con: sql.Connection, transactions: sql.Table, taxonomy: Taxonomy) -> pa.Table:
    """One row for each customer and category. Amounts keep their sign, so refunds net against purchases."""
    return sql.query(
        con,
        f"""
        WITH rows AS (
            SELECT *, {_is_purchase(taxonomy)} AS is_purchase, if(instrument = 'credit_card', amount, 0) AS on_card
            FROM transactions
        )
        SELECT customer_id, category, sum(amount) AS amount, sum(on_card) AS card_amount,
            count(*) AS transactions, sum(is_purchase::INTEGER)::BIGINT AS purchases,
            -sum(if(is_purchase, amount, 0)) AS purchased,
            greatest(-min(on_card) - sum(greatest(on_card, 0)), 0) AS largest_card_purchase
        FROM rows GROUP BY customer_id, category
        """,
        transactions=transactions,
    )


def _breadth_and_timing(purchases: Purchases) -> pa.Table:
    """Sines and cosines are added as whole thousandths, because a sum of floats depends on the order of rows."""
    from nudge_core.kernels import number_pairs

    person, people = purchases.customer.codes, len(purchases.customer.labels)
    _, firsts = number_pairs(person, purchases.shop.codes, len(purchases.shop.labels))
    columns = {"customer_id": purchases.customer.labels, "breadth": np.bincount(person[firsts], minlength=people)}
    for cycle, seconds, offset, steps in (("hour", 3600, 0, 24), ("weekday", DAY, FIRST_WEEKDAY, 7)):
        step = (purchases.second // seconds + offset).astype(np.int32) % steps
        counts = np.bincount(person * steps + step, minlength=people * steps).reshape(people, steps)
        for wave in (np.sin, np.cos):
            thousandths = np.rint(1000 * wave(2 * np.pi * np.arange(steps) / steps))
            columns[f"{cycle}_{wave.__name__}_sum"] = counts @ thousandths / 1000
    return pa.table(columns)


def activity(con: sql.Connection, transactions: sql.Table, purchases: Purchases, taxonomy: Taxonomy) -> pa.Table:
    """One row for each customer who bought something: how often, how widely and when."""
    return sql.query(
        con,
        f"""
        WITH totals AS (
            SELECT customer_id, count(*) AS purchases, -sum(amount) AS purchased,
                count(*) - count(order_id) AS purchases_without_order, max("timestamp") AS last_purchase
            FROM transactions WHERE {_is_purchase(taxonomy)} GROUP BY customer_id
        ),
        orders AS (
            SELECT customer_id, list_sort(list(DISTINCT order_id)) AS order_ids
            FROM transactions WHERE order_id IS NOT NULL AND {_is_purchase(taxonomy)} GROUP BY customer_id
        )
        SELECT customer_id, purchases, purchased, purchases_without_order, order_ids,
            purchases_without_order + coalesce(len(order_ids), 0) AS frequency, breadth, last_purchase,
            timing.* EXCLUDE (customer_id, breadth)
        FROM totals LEFT JOIN orders USING (customer_id) JOIN timing USING (customer_id)
        """,
        transactions=transactions,
        timing=_breadth_and_timing(purchases),
    )
