"""Movement between segments from one month to the next, and customers who are fading (method B)."""

from datetime import date

import pyarrow as pa

from nudge_core import sql
from nudge_core.months import shift

RECENT_MONTHS = 3
MIN_EARLIER_MONTHS = 3
FADING_FREQUENCY = 0.6
FADING_BREADTH = 0.75


def transitions(
    con: sql.Connection,
    memberships: sql.Table,
    customers: sql.Table,
    earlier: sql.Table | None,
    month: date,
    inactive_months: int,
) -> pa.Table:
    """One row for each customer and segmentation. A state is a segment id, `new` or `inactive`.

    `memberships` has `customer_id`, `segmentation` and `segment`; `earlier` is last month's result.
    """
    nothing = "SELECT '' AS customer_id, '' AS segmentation, '' AS to_state LIMIT 0"
    return sql.query(
        con,
        f"""
        WITH active AS (
            SELECT customer_id, segmentation, segment FROM memberships JOIN customers USING (customer_id)
            WHERE last_month > {sql.literal(shift(month, -inactive_months))}
        )
        SELECT customer_id, segmentation, coalesce(earlier.to_state, 'new') AS from_state,
            coalesce(segment::VARCHAR, 'inactive') AS to_state
        FROM active FULL JOIN earlier USING (customer_id, segmentation)
        """,
        memberships=memberships,
        customers=customers,
        earlier=con.sql(nothing) if earlier is None else earlier,
    )


def transition_matrix(con: sql.Connection, transitions: sql.Table) -> pa.Table:
    return sql.query(
        con,
        """
        SELECT segmentation, from_state, to_state, count(*) AS customers,
            count(*) / sum(count(*)) OVER (PARTITION BY segmentation, from_state) AS share
        FROM transitions GROUP BY segmentation, from_state, to_state ORDER BY segmentation, from_state, to_state
        """,
        transitions=transitions,
    )


def momentum(con: sql.Connection, activity: sql.Table, month: date) -> pa.Table:
    """For each customer who bought both lately and before: recent monthly frequency and breadth over earlier ones."""
    recent = sql.literal(shift(month, 1 - RECENT_MONTHS))
    return sql.query(
        con,
        f"""
        WITH periods AS (
            SELECT customer_id, date_diff('month', min(month), {recent}) AS earlier_months,
                sum(frequency) FILTER (month >= {recent}) / sum(frequency) FILTER (month < {recent}) AS frequency,
                sum(breadth) FILTER (month >= {recent}) / sum(breadth) FILTER (month < {recent}) AS breadth
            FROM activity GROUP BY customer_id
        )
        SELECT customer_id, round(frequency * earlier_months / {RECENT_MONTHS}, 6) AS frequency_ratio,
            round(breadth * earlier_months / {RECENT_MONTHS}, 6) AS breadth_ratio,
            frequency_ratio <= {FADING_FREQUENCY} AND breadth_ratio <= {FADING_BREADTH} AS is_fading
        FROM periods WHERE earlier_months >= {MIN_EARLIER_MONTHS} AND frequency IS NOT NULL
        """,
        activity=activity,
    )
