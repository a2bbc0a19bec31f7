"""Movement between segments from one month to the next (method B)."""

from datetime import date

import pyarrow as pa

from nudge_core import sql
from nudge_core.months import shift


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
