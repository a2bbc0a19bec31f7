"""Next month's income and regular payments, carried forward from the streams that were found so far."""

from datetime import date

import pyarrow as pa

from nudge_core import sql
from nudge_core.features.cadences import CADENCES, MONTH_DAYS, by_cadence
from nudge_core.features.income import GRACE_DAYS
from nudge_core.months import shift

# A yearly bill takes two years to confirm. Of these kinds, one that was paid once is expected again.
RENEWED = "subcategory IN ('tax', 'insurance') OR is_sold_as_plan"
# A few odd purchases or gifts can fall a week or half a year apart by chance. These seldom do.
IS_BILLED = """(is_subscription OR is_instalment OR subcategory IN ('tax', 'insurance', 'utilities', 'rent', 'bill')
    OR category IN ('home', 'communication', 'education', 'debt', 'fees_taxes', 'card_payment', 'investment'))"""
MAX_TAX_PARTS = 4
BY_THE_WEEK = ("weekly", "fortnightly", "four_weekly")
KIND = """CASE WHEN category = 'debt' THEN 'loan' WHEN is_instalment THEN 'instalment'
    WHEN category = 'card_payment' THEN 'card_bill' WHEN category IN ('transfer', 'investment') THEN 'transfer'
    WHEN is_subscription AND category <> 'home' THEN 'subscription' ELSE 'bill' END"""


def _months_on(day: str, months: str) -> str:
    """The last day of a month leads to the last day of another."""
    moved = f"({day} + to_months(({months})::INTEGER))::DATE"
    return f"if({day} = last_day({day}), last_day({moved}), {moved})"


def _payment_streams(end: str) -> str:
    shared = "customer_id, account_id, instrument, merchant, category, subcategory"
    return f"""
        SELECT {shared}, {KIND} AS kind, cadence, last_charge AS last_day, -usual_price AS amount,
            instalments - instalment AS remaining, true AS is_confirmed
        FROM recurring WHERE cadence IN ('monthly', 'yearly') OR {IS_BILLED} OR is_fixed AND (
            charges >= 8 OR cadence = 'quarterly' AND coalesce(subcategory, '') NOT IN ('person', 'gambling'))
        UNION ALL
        SELECT {shared}, {KIND},
            CASE WHEN instalment NOTNULL THEN 'monthly' WHEN is_repeated_rarely THEN cadence ELSE 'yearly' END,
            if(instalment NOTNULL OR is_repeated_rarely, last_charge, {_months_on("streak_start", "part")}),
            -price, coalesce(instalments - instalment, 1), false
        FROM (
            SELECT *, is_sold_as_plan AS is_subscription,
                charges = 2 AND {by_cadence("per_year")} <= 4 AND is_alone AND NOT is_in_store
                    AND {IS_BILLED} AND (charges_at_price = 2 OR {RENEWED} OR subcategory = 'utilities')
                    AS is_repeated_rarely,
                unnest(range(if(subcategory = 'tax' AND cadence = 'monthly', charges, 1))) AS part
            FROM (FROM runs WHERE instalment NOTNULL OR {RENEWED} OR charges = 2) AS run
            ANTI JOIN recurring AS live ON live.customer_id = run.customer_id
                AND live.merchant IS NOT DISTINCT FROM run.merchant AND live.category = run.category
                AND (run.instalment IS NULL OR (live.streak_start, live.price) = (run.streak_start, run.price))
        )
        WHERE CASE WHEN instalment NOTNULL THEN {end} - last_charge <= {CADENCES["monthly"].high}
            WHEN is_repeated_rarely THEN true
            ELSE is_alone AND ({RENEWED}) AND NOT is_instalment
                AND (charges = 1 OR subcategory = 'tax' AND cadence = 'monthly' AND charges <= {MAX_TAX_PARTS}) END
    """


def _income_streams() -> str:
    """Pay that comes twice a month is two monthly streams. Monthly pay keeps the middle one of its last three days.

    So neither a bonus nor a payday that moved for a weekend is taken for the rule.
    """
    in_step = _months_on("day", f"round((last_paid - day) / {MONTH_DAYS})")
    return f"""
        SELECT customer_id, account_id, 'account', payer, 'income', subcategory, 'income',
            if(cadence = 'twice_monthly', 'monthly', cadence),
            if(cadence = 'monthly', list_sort([{in_step} FOR day IN recent_days[-3:]])[2], recent_days[-back]),
            CASE WHEN cadence = 'twice_monthly' THEN least(recent_amounts[-back], recent_amounts[-back - 2])
                ELSE least(last_amount, list_sort(recent_amounts[-3:])[2]) END,
            NULL, true
        FROM (SELECT *, unnest(if(cadence = 'twice_monthly', [1, 2], [1])) AS back FROM income WHERE NOT is_overdue)
    """


def upcoming_payments(
    con: sql.Connection, recurring: sql.Table, runs: sql.Table, income: sql.Table, month: date
) -> pa.Table:
    """One row for each payment that is expected in the month after `month`.

    The inputs are `month`'s `recurring_payments`, `merchant_history` and `income_streams`. A payment that was due in
    the last few days and hasn't come is expected on the 1st.
    """
    first, days = sql.literal(shift(month, 1)), by_cadence("days")
    return sql.query(
        con,
        f"""
        WITH streams AS ({_payment_streams(first)} UNION ALL {_income_streams()}),
        due AS (
            SELECT *, if(cadence IN {BY_THE_WEEK}, last_day + (step * {days})::INTEGER,
                {_months_on("last_day", f"round(step * {days} / {MONTH_DAYS})")}) AS day
            FROM (SELECT *, unnest(range(1, if(cadence IN {BY_THE_WEEK}, 7, 3))) AS step FROM streams)
            WHERE step <= coalesce(remaining, step) AND (amount > 0 OR subcategory IS DISTINCT FROM 'cash')
        )
        SELECT customer_id, account_id, instrument, greatest(day, {first}) AS expected_on,
            amount::DECIMAL(18, 2) AS amount, kind, merchant, category, subcategory, cadence,
            {days} > {CADENCES["monthly"].high} AS is_rare, is_confirmed
        FROM due WHERE day BETWEEN {first} - if(cadence = 'weekly', 0, {GRACE_DAYS}) AND last_day({first})
        ORDER BY ALL
        """,
        recurring=recurring,
        runs=runs,
        income=income,
    )
