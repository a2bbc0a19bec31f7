"""Which runs of charges are recurring payments, which of those are subscriptions, and which subscriptions are new."""

from collections.abc import Mapping
from datetime import date

import pyarrow as pa

from nudge_core import sql
from nudge_core.features import duplicates, runs
from nudge_core.features.cadences import CADENCES, EVERY_CADENCE, by_cadence
from nudge_core.features.continuation import CHARGES_TO_CONFIRM
from nudge_core.months import shift
from nudge_core.taxonomy import Taxonomy

CARRIED = ("recurring_payments", *runs.CARRIED, *duplicates.CARRIED)
NONE_EARLIER = "SELECT '' AS customer_id, '' AS merchant, current_date AS streak_start, false AS is_subscription"
# Days by which an automatic charge may miss its day, for weekends and the months' lengths.
MAX_SLACK_DAYS = 4
# What is paid in person, or in varying sums, may be regular by chance for a while.
CHARGES_TO_BE_SURE = 6
CHARGES_FOR_A_TWIN = 4  # a real plan may be taken twice by mistake
# So many plans that begin within a month of one another have been moved here from another card.
MOVED_AT_ONCE, A_MONTH = 3, "INTERVAL 31 DAYS"
NEVER_SUBSCRIPTIONS = (
    *("fuel", "rent", "tax", "loan", "cash", "giving", "funeral", "gambling", "bank_fee", "interest", "utilities"),
    *("insurance", "mortgage", "fares", "card_bill", "person", "savings", "own_account", "repairs", "legal"),
)


def recurring_payments(con: sql.Connection, history: sql.Table, earlier: sql.Table | None, month: date) -> pa.Table:
    """The runs that are confirmed and haven't lapsed. `earlier` are last month's."""
    four_weekly = EVERY_CADENCE["four_weekly"]
    return sql.query(
        con,
        f"""
        WITH live AS (
            SELECT *, charges_at_price >= {CHARGES_TO_CONFIRM} OR charges > greatest(3 * price_changes, 3) AS is_fixed,
                steady_charges >= {CHARGES_TO_CONFIRM} AND is_alone AS is_steady,
                slack_days <= {MAX_SLACK_DAYS} AS is_punctual, (last_charge - streak_start) / (charges - 1) AS mean_gap,
                last_charge >= {sql.literal(month)} AND charges <= {CHARGES_TO_BE_SURE}
                    AND steady_charges + 1 >= charges AND mean_gap <= least({by_cadence("high")}, 100) AS is_young
            FROM history WHERE charges > 1 AND {sql.literal(shift(month, 1))} - last_charge <= {by_cadence("high")} + 5
        ),
        confirmed AS MATERIALIZED (
            FROM live WHERE CASE
                WHEN is_instalment THEN true
                -- Round sums to a friend, or the same lunch, repeat by chance.
                WHEN subcategory IN {runs.EVERYDAY} AND NOT is_sold_as_plan AND cadence <> 'monthly'
                    THEN is_fixed AND charges >= {CHARGES_TO_BE_SURE}
                -- Two charges are all that a year gives. A shop visited again after a year is seldom to the day.
                WHEN cadence IN ('half_yearly', 'yearly') THEN is_alone AND (
                    is_sold_as_plan OR is_steady OR price_changes = 0 OR subcategory IN ('insurance', 'tax')
                    OR cadence = 'yearly' AND slack_days < 1 AND {runs.IS_LIST_PRICE} AND NOT EXISTS (
                        FROM history AS other WHERE other.customer_id = live.customer_id
                            AND other.merchant = live.merchant AND other.streak_start <> live.streak_start))
                WHEN is_sold_as_plan AND cadence = 'monthly' AND charges_at_price = 2 THEN is_punctual
                WHEN cadence = 'weekly' THEN charges > {CHARGES_TO_CONFIRM} AND (is_fixed OR is_sold_as_plan)
                WHEN is_fixed THEN true
                ELSE is_punctual AND charges >= if(
                    is_sold_as_plan OR is_steady AND is_foreign
                        OR category IN {runs.BILLED} AND is_alone AND NOT is_in_store,
                    {CHARGES_TO_CONFIRM}, {CHARGES_TO_BE_SURE})
            END
        ),
        others AS (
            SELECT now.customer_id, now.merchant, now.price, now.last_charge,
                count(*) FILTER (was.price = now.price AND was.merchant = now.merchant) AS strays,
                -- A plan that ended as this one began, at this merchant or at this price, is the same plan.
                bool_or(was.charges >= {CHARGES_TO_CONFIRM} AND was.steady_charges > 1 AND (
                    was.merchant = now.merchant AND was.last_charge < now.streak_start
                    OR was.price = now.price AND was.category = now.category
                        AND abs(now.streak_start - was.last_charge - now.mean_gap) <= {MAX_SLACK_DAYS}
                )) AS has_forerunner
            FROM (FROM confirmed WHERE is_young) AS now
                JOIN history AS was ON was.customer_id = now.customer_id AND was.streak_start <> now.streak_start
            GROUP BY ALL
        ),
        judged AS (
            SELECT *, coalesce(
                    merchant NOTNULL AND is_punctual AND NOT is_instalment AND coalesce(strays, 0) < 2
                    -- A tariff, such as that of a car park, is paid on other days too, or for several things at once.
                    AND (is_sold_as_plan OR mean_gap < {CADENCES["monthly"].low}
                        OR {CHARGES_FOR_A_TWIN} * twinned_charges <= charges)
                    AND category NOT IN ('debt', 'fees_taxes', 'investment', 'transfer', 'card_payment')
                    AND coalesce(subcategory, '') NOT IN {NEVER_SUBSCRIPTIONS}
                    AND (is_sold_as_plan OR NOT is_in_store AND category <> 'home'
                        AND regexp_matches(merchant, '\\pL'))
                    -- Round sums by transfer are for a person, and odd ones at a grocer's are alike by chance.
                    AND (is_sold_as_plan OR CASE WHEN subcategory IN {runs.EVERYDAY} THEN {runs.IS_LIST_PRICE}
                        ELSE category <> 'unclassified' OR instrument = 'credit_card' OR price % 5 <> 0 END)
                    AND (is_fixed OR previous_price NOTNULL OR cadence = 'yearly' AND price_changes = 0
                        -- A foreign price moves with the rate.
                        OR is_sold_as_plan AND steady_charges > 1 OR is_steady AND is_foreign),
                false) AS is_subscription,
                if(cadence = 'monthly' AND charges > 2 AND mean_gap BETWEEN {four_weekly.low} AND {four_weekly.high},
                    'four_weekly', cadence) AS fine_cadence
            FROM confirmed LEFT JOIN others USING (customer_id, merchant, price, last_charge)
            -- Two charges 28 days apart may be a month or four weeks, and a message has to say which.
            WHERE NOT (charges = 2 AND mean_gap = 28) OR is_instalment
        )
        SELECT customer_id, merchant, category, subcategory, fine_cadence AS cadence, price,
            if(is_fixed OR is_subscription, price, total / charges)::DECIMAL(18, 2) AS usual_price, is_fixed,
            charges, charges_at_price, streak_start, last_charge,
            if({runs.MAY_BE_EXTRAS}, NULL, previous_price) AS previous_price,
            {by_cadence("per_year", "fine_cadence")}::INTEGER AS charges_per_year,
            account_id, instrument, is_instalment, instalment, instalments, is_subscription,
            is_subscription AND is_young AND NOT coalesce(has_forerunner, false) AND NOT EXISTS (
                FROM earlier AS was WHERE was.is_subscription AND was.customer_id = judged.customer_id
                    AND was.merchant = judged.merchant AND was.streak_start = judged.streak_start
            ) AND count(*) FILTER (is_subscription) OVER at_once < {MOVED_AT_ONCE} AS is_new
        FROM judged WINDOW at_once AS (
            PARTITION BY customer_id ORDER BY streak_start RANGE BETWEEN {A_MONTH} PRECEDING AND {A_MONTH} FOLLOWING
        )
        """,
        history=history,
        earlier=con.sql(NONE_EARLIER) if earlier is None else earlier,
    )


def follow_payments(
    con: sql.Connection, transactions: sql.Table, earlier: Mapping[str, sql.Table], month: date
) -> dict[str, pa.Table]:
    """The month's runs, and those that are confirmed. `earlier` has last month's CARRIED tables, or none at first."""
    history = runs.follow_runs(con, transactions, earlier, month)
    confirmed = recurring_payments(con, history, earlier.get("recurring_payments"), month)
    return {"recurring_payments": confirmed, "merchant_history": history}


def follow_month(
    con: sql.Connection, transactions: sql.Table, earlier: Mapping[str, sql.Table], month: date, taxonomy: Taxonomy
) -> dict[str, pa.Table]:
    """With the charges that were made twice."""
    repeats = duplicates.find_repeats(con, transactions, earlier, month, taxonomy)
    return follow_payments(con, transactions, earlier, month) | repeats
