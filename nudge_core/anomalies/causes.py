"""What is behind a figure: the subcategory and merchants of a rise or of a high level, and the pay that is overdue."""

from datetime import date

import pyarrow as pa

from nudge_core import sql

# A second merchant is named only if it comes to this share of the first.
MIN_SECOND_SHARE = 0.4
NEAR_Z = 1.3


def name_causes(con: sql.Connection, evidence: pa.Table, spending: sql.Table, month: date) -> pa.Table:
    """Add `subcategory`, `merchants` and `top_merchants` where a warning is near. `spending` is the window's."""

    def leading(measure: str) -> str:
        return f"""
            SELECT customer_id, variable, list(merchant ORDER BY amount DESC, merchant)[:2] AS names FROM (
                SELECT customer_id, variable, merchant, round(sum({measure}), 2) AS amount FROM parts
                WHERE merchant NOTNULL GROUP BY customer_id, variable, merchant
                QUALIFY amount > 0
                    AND amount >= {MIN_SECOND_SHARE} * max(amount) OVER (PARTITION BY customer_id, variable)
            ) GROUP BY customer_id, variable"""

    return sql.query(
        con,
        f"""
        WITH near AS (
            SELECT customer_id, variable, period_months, past_months, recent - usual AS whole_rise FROM evidence
            WHERE variable NOT IN ('revenue', 'investments', 'result') AND past_months > 0
                AND (is_lasting AND (change_z > {NEAR_Z} OR trend_t > 4) OR is_high)
        ),
        parts AS MATERIALIZED (
            SELECT near.customer_id, variable, subcategory, merchant, whole_rise, spent, spent::DOUBLE / if(
                date_diff('month', month, {sql.literal(month)}) < period_months, period_months, -past_months) AS rise
            FROM spending JOIN near ON near.customer_id = spending.customer_id
            WHERE CASE variable WHEN 'card_expenses' THEN is_on_card WHEN 'expenses' THEN true
                ELSE category = variable END
        ),
        kinds AS (
            SELECT customer_id, variable, subcategory FROM parts WHERE subcategory NOTNULL
            GROUP BY customer_id, variable, subcategory, whole_rise HAVING round(sum(rise), 2) > abs(whole_rise) / 2
            QUALIFY row_number() OVER (
                PARTITION BY customer_id, variable ORDER BY round(sum(rise), 2) DESC, subcategory
            ) = 1
        )
        SELECT evidence.* EXCLUDE (is_high), subcategory, risen.names AS merchants, largest.names AS top_merchants
        FROM evidence LEFT JOIN kinds USING (customer_id, variable)
            LEFT JOIN ({leading("rise")}) AS risen USING (customer_id, variable)
            LEFT JOIN ({leading("spent")}) AS largest USING (customer_id, variable)
        """,
        evidence=evidence,
        spending=spending,
    )


def name_missed_pay(con: sql.Connection, situation: sql.Table, streams: sql.Table) -> pa.Table:
    """Add the largest stream that is overdue, if it was much of the income and no other has taken its place."""
    return sql.query(
        con,
        """
        WITH overdue AS (
            FROM streams AS was WHERE is_overdue AND payer NOTNULL AND NOT EXISTS (
                FROM streams AS new WHERE new.customer_id = was.customer_id AND new.first_paid > was.last_paid
            )
            QUALIFY row_number() OVER (PARTITION BY customer_id ORDER BY monthly_amount DESC, payer) = 1
        )
        SELECT situation.*, payer AS missed_payer, last_paid
        FROM situation LEFT JOIN overdue ON overdue.customer_id = situation.customer_id AND monthly_amount > scale / 4
        """,
        situation=situation,
        streams=streams,
    )
