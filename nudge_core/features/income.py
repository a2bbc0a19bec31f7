"""Income as streams: who pays, how often and how much, and each month's income with the calendar's accidents taken out.

A calendar month may hold no payday or two, four weekly wages or five, or a bonus. A stream's *paced* income is its
latest round of payments at a monthly rate, for as long as the next isn't overdue.
"""

from collections.abc import Sequence
from datetime import date

import pyarrow as pa

from nudge_core import sql
from nudge_core.features.cadences import MONTH_DAYS, by_cadence
from nudge_core.months import shift

# A weekend and a holiday or two.
GRACE_DAYS = 6
# Smaller payments, as a share of the payer's large ones, are expenses or interest, and say nothing of paydays.
MIN_PAY_SHARE = 0.25
MIN_PUNCTUAL_SHARE = 0.7
BY_THE_WEEK = {"weekly": 1, "fortnightly": 2, "four_weekly": 4}


def income_payments(con: sql.Connection, transactions: sql.Table) -> pa.Table:
    """One row for each customer, payer and day of a month."""
    return sql.query(
        con,
        """
        SELECT customer_id, coalesce(merchant, '') AS payer, "timestamp"::DATE AS day, sum(amount) AS amount,
            min(subcategory) AS subcategory, min(coalesce(account_id, feed)) AS account_id
        FROM transactions WHERE category = 'income' GROUP BY ALL
        """,
        transactions=transactions,
    )


def _paydays(con: sql.Connection, payments: sql.Table) -> pa.Table:
    """The payments of regular streams: those in which most follow another by one cadence, whatever comes between."""

    def follow(low: int, high: int) -> str:
        earlier = (
            f"list_contains(days, d - {low})"
            if low == high
            else f"list_has_any(days, range(d - {high}, d - {low - 1}))"
        )
        return f"list_avg([({earlier})::INTEGER FOR d IN days IF d - days[1] >= {low}]) >= {MIN_PUNCTUAL_SHARE}"

    # Pay by the week keeps its weekday. Pay by the month moves with weekends and the months' lengths.
    weeks = " ".join(f"WHEN {follow(7 * n, 7 * n)} THEN '{name}'" for name, n in BY_THE_WEEK.items())
    return sql.query(
        con,
        f"""
        WITH large AS MATERIALIZED (
            FROM payments WHERE amount > 0
            QUALIFY amount >= {MIN_PAY_SHARE} * quantile_disc(amount, 0.75) OVER (PARTITION BY customer_id, payer)
        ),
        dated AS (
            SELECT customer_id, payer, list_sort(list(day - DATE '1970-01-01')) AS days,
                count(*) / ((max(day) - min(day)) / {MONTH_DAYS} + 1) AS a_month,
                date_diff('month', min(day), max(day)) + 1 > count(DISTINCT month) AS skips_months
            FROM large GROUP BY customer_id, payer HAVING count(*) >= 3 AND a_month < 6
        ),
        streams AS MATERIALIZED (
            SELECT customer_id, payer, skips_months, CASE {weeks}
                WHEN {follow(26, 35)}
                    THEN CASE WHEN a_month < 1.5 THEN 'monthly' WHEN a_month < 2.4 THEN 'twice_monthly' END
                WHEN a_month < 0.6 AND {follow(85, 97)} THEN 'quarterly'
            END AS cadence FROM dated
        )
        SELECT *, {by_cadence("days")} AS gap_days,
            greatest(round({MONTH_DAYS} / gap_days), 1)::INTEGER AS round_size
        FROM large JOIN streams USING (customer_id, payer) WHERE cadence NOTNULL
        """,
        payments=payments,
    )


def income_streams(con: sql.Connection, payments: sql.Table, months: Sequence[date]) -> dict[str, pa.Table]:
    """From the `income_payments` of `months`: the last month's `income_streams`, and each month's `paced_income`."""
    paydays, end = _paydays(con, payments), sql.literal(shift(months[-1], 1))
    is_current = f"round_size * gap_days + {GRACE_DAYS} >= "
    paced = f"""
        WITH rounds AS (
            SELECT customer_id, payer, paced_month, amount * {MONTH_DAYS} / (round_size * gap_days) AS rate
            FROM (SELECT *, (month + to_months(unnest(range(5))::INTEGER))::DATE AS paced_month FROM paydays)
            WHERE paced_month < {end} AND {is_current} last_day(paced_month) - day
            -- The month's own payments come first, so that a cut shows at once. But where pay slips over the month's
            -- edge, the only payment in it may be a bonus.
            QUALIFY row_number() OVER (
                PARTITION BY customer_id, payer, paced_month
                ORDER BY month = paced_month OR skips_months DESC, amount DESC, day
            ) <= round_size
        ),
        parts(customer_id, paced_month, amount) AS (
            SELECT customer_id, paced_month, rate FROM rounds
            UNION ALL
            SELECT customer_id, month, amount FROM payments ANTI JOIN paydays USING (customer_id, payer, day)
        )
        SELECT customer_id, paced_month, sum(amount::DECIMAL(18, 2)) AS paced_income FROM parts GROUP BY ALL
    """
    streams = f"""
        SELECT customer_id, nullif(payer, '') AS payer, arg_max(subcategory, day) AS subcategory,
            arg_max(account_id, day) AS account_id, cadence, count(*)::INTEGER AS payments, min(day) AS first_paid,
            max(day) AS last_paid, arg_max(amount, day)::DECIMAL(18, 2) AS last_amount,
            median(amount)::DECIMAL(18, 2) AS usual_amount,
            (usual_amount * {MONTH_DAYS} / gap_days)::DECIMAL(18, 2) AS monthly_amount,
            list(day ORDER BY day)[-4:] AS recent_days,
            list(amount::DECIMAL(18, 2) ORDER BY day)[-4:] AS recent_amounts,
            NOT {is_current} {end} - 1 - last_paid AS is_overdue
        FROM paydays GROUP BY customer_id, payer, cadence, round_size, gap_days
    """
    return {
        "income_streams": sql.query(con, streams, paydays=paydays),
        "paced_income": sql.query(con, paced, paydays=paydays, payments=payments),
    }
