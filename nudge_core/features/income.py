"""Income as streams: who pays, how often and how much, and each month's income with the calendar's accidents taken out.

A calendar month may hold no payday or two, four weekly wages or five, or a bonus. A stream's *paced* income is its
latest round of payments at a monthly rate, for as long as the next isn't overdue.
"""

from collections.abc import Sequence
from datetime import date

import numpy as np
import pyarrow as pa

from nudge_core import sql
from nudge_core.features.cadences import MONTH_DAYS, by_cadence
from nudge_core.months import shift
from nudge_core.numeric import arrays
from nudge_core.numeric.arrays import Array

# A weekend and a holiday or two.
GRACE_DAYS = 6
# Smaller payments, as a share of the payer's large ones, are expenses or interest, and say nothing of paydays.
MIN_PAY_SHARE = 0.25
MIN_PUNCTUAL_SHARE = 0.7
BY_THE_WEEK = {"weekly": 1, "fortnightly": 2, "four_weekly": 4}


def income_payments(con: sql.Connection, transactions: sql.Table) -> pa.Table:
    """One row for each customer, payer and day of a month."""
    text = """SELECT customer_id, coalesce(merchant, '') AS payer, "timestamp"::DATE AS day, sum(amount) AS amount,
            min(subcategory) AS subcategory, min(coalesce(account_id, feed)) AS account_id
        FROM transactions WHERE category = 'income' GROUP BY ALL"""
    return sql.narrowed(sql.query(con, text, transactions=transactions))


def _cadences(streams: pa.Table) -> pa.Array:
    """For each row's sorted `days`, the cadence by which most follow another, whatever comes between."""
    days, a_month = streams["days"].combine_chunks(), streams["a_month"].to_numpy()
    stream, day = days.value_parent_indices().to_numpy(), days.flatten().to_numpy()
    moment = (stream.astype(np.int64) << 32) + day  # each stream far from the others

    def follow(low: int, high: int) -> Array:
        follows = moment[np.searchsorted(moment, moment - high)] <= moment - low
        did, could = (np.bincount(stream, each, len(streams)) for each in (follows, day >= low))
        return arrays.ratio(did, could) >= MIN_PUNCTUAL_SHARE

    # Pay by the week keeps its weekday. Pay by the month moves with weekends and the months' lengths.
    by_month = follow(26, 35)
    fits = {name: follow(7 * weeks, 7 * weeks) for name, weeks in BY_THE_WEEK.items()} | {
        "monthly": by_month & (a_month < 1.5),
        "twice_monthly": by_month & (a_month < 2.4),
        "quarterly": ~by_month & (a_month < 0.6) & follow(85, 97),
    }
    return pa.array(np.select(list(fits.values()), list(fits), ""), pa.string())


def _paydays(con: sql.Connection, payments: sql.Table) -> pa.Table:
    """The payments of regular streams."""
    large = sql.query(
        con,
        f"""SELECT payments.* FROM payments JOIN (
                SELECT customer_id, payer, quantile_disc(amount, 0.75) AS high
                FROM payments WHERE amount > 0 GROUP BY ALL
            ) USING (customer_id, payer) WHERE amount >= {MIN_PAY_SHARE} * high""",
        payments=payments,
    )
    streams = sql.query(
        con,
        f"""SELECT customer_id, payer, min(day) AS first, [d - first FOR d IN list_sort(list(day))] AS days,
                count(*) / ((max(day) - first) / {MONTH_DAYS} + 1) AS a_month,
                date_diff('month', first, max(day)) + 1 > count(DISTINCT month) AS skips_months
            FROM large GROUP BY customer_id, payer HAVING count(*) >= 3 AND a_month < 6""",
        large=large,
    )
    return sql.query(
        con,
        f"""SELECT *, {by_cadence("days")} AS gap_days,
                greatest(round({MONTH_DAYS} / gap_days), 1)::INTEGER AS round_size
            FROM large JOIN streams USING (customer_id, payer) WHERE cadence <> '' """,
        large=large,
        streams=streams.select(["customer_id", "payer", "skips_months"]).append_column("cadence", _cadences(streams)),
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
        "paced_income": sql.narrowed(sql.query(con, paced, paydays=paydays, payments=payments)),
    }
