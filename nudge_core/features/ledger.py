"""A month's transactions, added up. Later months read these aggregates and never the transactions."""

import pyarrow as pa

from nudge_core import sql
from nudge_core.taxonomy import Taxonomy


def is_purchase(taxonomy: Taxonomy) -> str:
    """Spending that isn't a refund. A free item counts, as it does on an invoice."""
    return f"(amount <= 0 AND category IN {sql.literals(taxonomy.spending)})"


def monthly_ledger(con: sql.Connection, transactions: sql.Table, taxonomy: Taxonomy) -> pa.Table:
    """One row for each customer and category. Amounts keep their sign, so refunds net against purchases."""
    on_card = "FILTER (instrument = 'credit_card')"
    return sql.query(
        con,
        f"""
        SELECT customer_id, category, sum(amount) AS amount,
            coalesce(sum(amount) {on_card}, 0) AS card_amount,
            greatest(-min(amount) {on_card} - sum(greatest(amount, 0)) {on_card}, 0) AS largest_card_purchase,
            count(*) AS transactions, count(*) FILTER (is_purchase) AS purchases,
            coalesce(-sum(amount) FILTER (is_purchase), 0) AS purchased
        FROM (SELECT *, {is_purchase(taxonomy)} AS is_purchase FROM transactions)
        GROUP BY customer_id, category
        """,
        transactions=transactions,
    )


def activity(con: sql.Connection, transactions: sql.Table, taxonomy: Taxonomy) -> pa.Table:
    """One row for each customer who bought something: how often, how widely and when.

    Sines and cosines are added as whole thousandths, because a sum of floats depends on the order of rows.
    """
    cycles = {"hour": 'hour("timestamp") / 24', "weekday": '(isodow("timestamp") - 1) / 7'}
    waves = ", ".join(
        f"sum((1000 * {wave}(2 * pi() * {turn}))::INTEGER) / 1000 AS {cycle}_{wave}_sum"
        for cycle, turn in cycles.items()
        for wave in ("sin", "cos")
    )
    return sql.query(
        con,
        f"""
        SELECT customer_id, count(*) AS purchases, -sum(amount) AS purchased,
            count(*) - count(order_id) AS purchases_without_order,
            list(DISTINCT order_id ORDER BY order_id) FILTER (order_id IS NOT NULL) AS order_ids,
            purchases_without_order + coalesce(len(order_ids), 0) AS frequency,
            count(DISTINCT coalesce(mcc, merchant, category)) AS breadth,
            max("timestamp") AS last_purchase, {waves}
        FROM transactions WHERE {is_purchase(taxonomy)}
        GROUP BY customer_id
        """,
        transactions=transactions,
    )
