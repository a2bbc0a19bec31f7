"""Recency, frequency and monetary value (method D), and their usual scores from 1 to 5."""

from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa

from nudge_core import sql
from nudge_core.months import shift
from nudge_core.numeric.arrays import Array


def rfm(con: sql.Connection, activity: sql.Table, month: date) -> pa.Table:
    """One row for each customer with a purchase in the window. Recency counts to the month's last day."""
    return sql.query(
        con,
        f"""
        WITH orders AS (
            SELECT customer_id, count(DISTINCT order_id) AS orders
            FROM (SELECT customer_id, unnest(order_ids) AS order_id FROM activity) GROUP BY customer_id
        )
        SELECT customer_id, ({sql.literal(shift(month, 1))} - 1 - max(last_purchase)::DATE)::INTEGER AS recency_days,
            (sum(purchases_without_order) + coalesce(max(orders), 0))::BIGINT AS frequency, sum(purchased) AS monetary
        FROM activity LEFT JOIN orders USING (customer_id)
        GROUP BY customer_id
        """,
        activity=activity,
    )


def quintile(values: Array, reference: Array) -> Array:
    """The fifth of `reference` that each value falls in. Equal values share the fifth of their middle rank."""
    ordered = np.sort(reference)
    rank = (np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")) / 2
    return np.clip(np.floor(5 * rank / max(len(ordered), 1)) + 1, 1, 5).astype(np.int32)


def rfm_scores(customers: pd.DataFrame, reference: pd.DataFrame) -> pd.DataFrame:
    """5 is best: the most recent, the most frequent, the largest."""
    columns = {"recency": ("recency_days", -1), "frequency": ("frequency", 1), "monetary": ("monetary", 1)}
    return pd.DataFrame(
        {
            f"{score}_score": quintile(sign * customers[column].to_numpy(), sign * reference[column].to_numpy())
            for score, (column, sign) in columns.items()
        },
        index=customers.index,
    )


def rfm_values(customers: pd.DataFrame) -> Array:
    """Recency as it is, and the logarithms of the two skewed measures."""
    return np.column_stack([customers.recency_days, np.log1p(customers.frequency), np.log1p(customers.monetary)])
