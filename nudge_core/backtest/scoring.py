"""Alerts against the truth: who was warned, which troubles were named, and how soon."""

import pandas as pd

from nudge_core import sql
from nudge_core.backtest.planting import OF_A_CATEGORY

# Whether a rule is the fitting one for a trouble.
NAMES_IT = f"""CASE WHEN role = 'card_surge' THEN rule IN ('excess_card', 'card_deviation')
    WHEN role IN {OF_A_CATEGORY} THEN rule = 'excess_' || truth.category ELSE rule = role END"""


def score_troubles(con: sql.Connection, alerts: sql.Table, truth: sql.Table) -> pd.DataFrame:
    """A row for each trouble of `truth`, which has `customer_id`, `role`, `category`, `starts` and `ends`.

    It `is_named` if its rule fires in its last month, and `is_found` if in any. `delay_months` is 0 in its first.
    """
    return sql.query_frame(
        con,
        f"""
        SELECT truth.customer_id, role, coalesce(bool_or(month = ends::DATE), false) AS is_named,
            count(month) > 0 AS is_found,
            if(role = 'chronic_excess', NULL, min(date_diff('month', starts::DATE, month)))::DOUBLE AS delay_months
        FROM truth LEFT JOIN alerts ON alerts.customer_id = truth.customer_id AND {NAMES_IT}
            AND month <= ends::DATE AND coalesce(month >= starts::DATE, true)
        GROUP BY truth.customer_id, role ORDER BY ALL
        """,
        alerts=alerts,
        truth=truth,
    )


def warned_by_month(con: sql.Connection, alerts: sql.Table, active: sql.Table) -> pd.Series:
    """The share of the `active` customers of each month who have any warning, before any cap."""
    shares = sql.query_frame(
        con,
        """SELECT month, count(warned.customer_id) / count(*) AS warned FROM active
               LEFT JOIN (SELECT DISTINCT month, customer_id FROM alerts WHERE kind = 'warning') AS warned
               USING (month, customer_id)
           GROUP BY month ORDER BY month""",
        alerts=alerts,
        active=active,
    )
    return shares.set_index("month").warned
