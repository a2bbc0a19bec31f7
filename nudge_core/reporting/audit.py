"""Alert rates by gender and age band, so that an uneven burden shows."""

import pyarrow as pa

from nudge_core import sql

# The audit of everyone, from the counts of any parts of them.
TOTAL_AUDIT = """
    SELECT *, warned / customers AS warned_share, selected / customers AS selected_share FROM (
        SELECT attribute, band, sum(customers)::BIGINT AS customers, sum(warned)::BIGINT AS warned,
            sum(selected)::BIGINT AS selected
        FROM alert_audit GROUP BY attribute, band
    ) ORDER BY attribute, band
"""


def audit_alerts(con: sql.Connection, alerts: sql.Table, features: sql.Table) -> pa.Table:
    """One row for each gender and each age band, among the month's active customers."""
    return sql.query(
        con,
        """
        WITH alerted AS (
            SELECT customer_id, bool_or(kind = 'warning') AS is_warned, bool_or(status = 'selected') AS is_selected
            FROM alerts GROUP BY customer_id
        ),
        people AS (
            SELECT coalesce(gender, 'unknown') AS gender, is_warned, is_selected,
                CASE WHEN age < 25 THEN '24 and under' WHEN age < 35 THEN '25-34' WHEN age < 50 THEN '35-49'
                    WHEN age < 65 THEN '50-64' WHEN age >= 65 THEN '65 and over' ELSE 'unknown' END AS age_band
            FROM features LEFT JOIN alerted USING (customer_id) WHERE months_inactive = 0
        )
        SELECT attribute, band, count(*) AS customers, count(*) FILTER (is_warned) AS warned,
            count(*) FILTER (is_selected) AS selected
        FROM people UNPIVOT (band FOR attribute IN (gender, age_band))
        GROUP BY attribute, band
        """,
        alerts=alerts,
        features=features,
    )
