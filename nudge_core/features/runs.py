"""Runs of charges by one merchant, each about a cadence after the last.

A month's runs are the state that the next month continues, so only last month's transactions are read again. A charge
either continues a run or begins one, which is how two plans at a merchant, or a plan among purchases, stay apart.
"""

from collections.abc import Mapping
from datetime import date

import pyarrow as pa

from nudge_core import sql
from nudge_core.features.cadences import CADENCES, by_cadence, cadence_of
from nudge_core.months import shift

CARRIED = ("merchant_history", "enriched_transactions")
CHARGES_TO_CONFIRM = 3
# A price in another currency moves with the rate. A plan's may be raised, and a bill's may move by far more.
MAX_DRIFT, MAX_RAISE, MAX_BILL_FACTOR = 1.07, 1.5, 2.5
# No run has two charges within one of these stretches of a month, so a stretch is matched all at once.
STRETCH_DAYS, STRETCHES = 6, 5
BY_HAND = ("chip", "contactless", "swipe")
SHOPPING = ("food", "transport", "personal", "leisure", "lifestyle")
# Here only a price that comes again begins a run. That spares following nine charges in ten.
EVERYDAY = ("groceries", "dining", "food_delivery", "fuel", "fares", "cash", "goods", "travel", "gambling", "person")
BILLED = ("home", "communication", "education", "debt", "fees_taxes", "card_payment")
IS_LIST_PRICE = "(100 * price) % 100 IN (0, 50, 90, 95, 99)"
# A phone bill that jumps may hold roaming or extras, so its new price counts only once it has come again.
MAY_BE_EXTRAS = "category = 'communication' AND charges_at_price = 1 AND price > 1.25 * previous_price"
SOLD_AS_PLAN = r"""coalesce(
    subcategory IN ('streaming', 'gym') OR mcc IN ('4899', '5815', '5817', '5818', '5968', '7372')
    OR regexp_matches(description, '(?i)\b(subscr|assinatura|membership|annual|anual|yearly|renewal)'), false)"""
IS_FOREIGN = r"""coalesce(is_abroad OR regexp_matches(description, '\b(USD|EUR|GBP|US\$)'), false)"""
# What a run takes from its latest charge.
DETAILS = (
    *("customer_id", "merchant", "category", "subcategory", "account_id", "instrument"),
    *("is_instalment", "instalment", "instalments", "is_sold_as_plan", "is_foreign", "is_in_store"),
)
# A standing order may have no merchant, and then goes by its category.
PAYEE = "hash(customer_id, coalesce(merchant, category))"
GAP = by_cadence("days")
BEGUN = f"""
    {", ".join(DETAILS)}, payee, price, NULL::VARCHAR AS cadence, day AS streak_start, day AS last_charge,
    1 AS charges, 1 AS charges_at_price, 1 AS steady_charges, 0 AS price_changes, 0::DOUBLE AS slack_days,
    company <= 2 AS is_alone, price AS total, NULL::DECIMAL(18, 6) AS previous_price
"""
MAY_BE_AUTOMATIC = f"""amount < 0 AND category <> 'income' AND NOT is_reversed
    AND (merchant NOTNULL OR instrument <> 'credit_card' AND category NOT IN {SHOPPING})
    AND (coalesce(entry_mode, '') NOT IN {BY_HAND} OR is_instalment)"""
NOTHING = (
    """SELECT '' AS customer_id, '' AS merchant, '' AS category, 0::DECIMAL(18, 6) AS price, 0 AS charges LIMIT 0"""
)


def _charges(con: sql.Connection, transactions: sql.Table) -> pa.Table:
    """The month's charges that could be automatic. Most are never followed, so little is worked out here."""
    return sql.query(
        con,
        f"""
        WITH homes AS (
            SELECT hash(customer_id, arg_max(country, (payments, country))) FROM (
                SELECT customer_id, country, count(*) AS payments FROM transactions WHERE country NOTNULL GROUP BY ALL
            ) GROUP BY customer_id
        )
        SELECT customer_id, merchant, category, subcategory, {PAYEE} AS payee, (-amount)::DECIMAL(18, 6) AS price,
            hash(payee, price) AS key, "timestamp"::DATE AS day, coalesce(account_id, feed) AS account_id, instrument,
            is_instalment, instalment::INTEGER AS instalment, instalments::INTEGER AS instalments,
            {SOLD_AS_PLAN} AS is_sold_as_plan, description, channel IS NOT DISTINCT FROM 'in_store' AS is_in_store,
            country NOTNULL AND hash(customer_id, country) NOT IN (FROM homes) AS is_abroad
        FROM transactions WHERE {MAY_BE_AUTOMATIC}
        """,
        transactions=transactions,
    )


def _lone_prices(con: sql.Connection, charges: pa.Table, runs: sql.Table, before: sql.Table) -> pa.Table:
    """Last month's charges that are in no run, and whose price has now come again."""
    return sql.query(
        con,
        f"""
        FROM (
            SELECT (-amount)::DECIMAL(18, 6) AS price, hash({PAYEE}, price) AS key, "timestamp"::DATE AS day
            FROM before WHERE {MAY_BE_AUTOMATIC}
        ) SEMI JOIN charges USING (key) WHERE key NOT IN (SELECT hash({PAYEE}, price) FROM runs)
        """,
        charges=charges,
        runs=runs,
        before=before,
    )


def _worth_following(con: sql.Connection, charges: pa.Table, runs: sql.Table, lone: sql.Table) -> pa.Table:
    """Those whose price has come before, those at the merchant of a run, and lone ones that may be bills.

    A charge that was doubled on a day counts once, and a price paid more often than weekly is a habit.
    """
    every_key = f"""SELECT key FROM charges UNION ALL SELECT key FROM lone
        UNION ALL SELECT hash({PAYEE}, price) FROM runs"""
    return sql.query(
        con,
        f"""
        WITH companies AS (SELECT payee, count(*) AS company FROM charges GROUP BY payee),
        likely AS (
            SELECT * EXCLUDE (description, is_abroad), {IS_FOREIGN} AS is_foreign FROM (
                SELECT *, is_sold_as_plan OR is_instalment OR key IN (FROM repeated)
                    OR payee IN (SELECT {PAYEE} FROM runs WHERE charges >= {CHARGES_TO_CONFIRM}) AS is_known
                FROM charges
            ) WHERE is_known OR NOT is_in_store AND coalesce(subcategory, '') NOT IN {EVERYDAY}
        ),
        chosen AS (
            SELECT * EXCLUDE (is_known) FROM likely JOIN companies USING (payee)
            WHERE is_known OR company <= 2 AND (
                category IN {BILLED} OR subcategory IN ('insurance', 'tax') OR is_foreign
                OR {IS_LIST_PRICE} AND category NOT IN ('food', 'transport', 'personal'))
        ),
        crowded AS (
            SELECT key, count(DISTINCT day) AS days FROM chosen GROUP BY key HAVING count(*) > least(days, {STRETCHES})
        )
        FROM chosen ANTI JOIN crowded USING (key)
        UNION ALL
        FROM chosen SEMI JOIN (FROM crowded WHERE days <= {STRETCHES}) USING (key)
        QUALIFY row_number() OVER (PARTITION BY key, day ORDER BY {", ".join(DETAILS[2:])}) = 1
        """,
        charges=charges,
        runs=runs,
        repeated=sql.shared_keys(con, every_key, charges=charges, lone=lone, runs=runs),
    )


def _continue_runs(con: sql.Connection, runs: pa.Table, charges: pa.Table, stretch: int) -> pa.Table:
    """Each charge of the stretch joins the run that it fits best, if that run has no better charge."""
    return sql.query(
        con,
        f"""
        WITH numbered AS NOT MATERIALIZED (SELECT *, hash(payee, price, last_charge, streak_start) AS run FROM runs),
        stretch AS MATERIALIZED (
            FROM charges WHERE least((day(day) - 1) // {STRETCH_DAYS}, {STRETCHES - 1}) = {stretch}
        ),
        pairs AS (
            SELECT run, was.streak_start, was.last_charge, was.charges, was.charges_at_price, was.steady_charges,
                was.price_changes, was.slack_days, was.total, was.previous_price, was.price AS old_price, now.*,
                day - last_charge AS gap, coalesce(was.cadence, {cadence_of("gap")}) AS cadence,
                greatest(now.price / was.price, was.price / now.price) AS factor,
                was.is_alone AND company <= 2 AS is_alone, was.charges_at_price >= {CHARGES_TO_CONFIRM} AS is_settled
            FROM numbered AS was JOIN stretch AS now USING (payee) WHERE gap >= {STRETCH_DAYS}
        ),
        timed AS (
            SELECT *, {GAP} AS period, abs(gap - period) AS slack,
                gap BETWEEN {by_cadence("low")} AND {by_cadence("high")} AS is_due
            FROM pairs WHERE cadence NOTNULL
        ),
        best AS (
            FROM timed WHERE CASE
                -- A plan that was paused, or whose day has moved, is still that plan.
                WHEN price = old_price THEN is_due OR is_settled AND gap > period * 0.7
                WHEN NOT is_due THEN false
                WHEN is_alone THEN factor <= if(period < 20 AND NOT is_settled, {MAX_DRIFT}, {MAX_BILL_FACTOR})
                -- Among other purchases, only the very day tells a new price from a coincidence.
                ELSE slack < 3 AND (is_settled AND factor <= {MAX_RAISE} OR is_sold_as_plan AND factor <= {MAX_DRIFT})
            END AND (price = old_price OR NOT EXISTS (
                -- Its own price is still to come.
                FROM charges AS later WHERE later.key = hash(timed.payee, old_price) AND later.day >= timed.day
            ))
            QUALIFY row_number() OVER (
                PARTITION BY key, day ORDER BY factor > 1, is_due DESC, charges DESC, gap, factor, old_price
            ) = 1
        ),
        links AS MATERIALIZED (
            FROM best QUALIFY row_number() OVER (PARTITION BY run ORDER BY factor, slack, day, price) = 1
        )
        SELECT * EXCLUDE (run) FROM numbered ANTI JOIN links USING (run)
        UNION ALL BY NAME
        SELECT {BEGUN} FROM stretch ANTI JOIN links USING (key, day)
        UNION ALL BY NAME
        SELECT {", ".join(DETAILS)}, payee, price, cadence, streak_start, is_alone, day AS last_charge,
            links.charges + 1 AS charges, if(factor = 1, links.charges_at_price + 1, 1) AS charges_at_price,
            if(factor <= {MAX_DRIFT}, links.steady_charges + 1, 1) AS steady_charges,
            links.price_changes + (factor > 1)::INTEGER AS price_changes,
            -- It fades, so that one late charge isn't held against a run for good.
            greatest(if(is_due, slack, 0), links.slack_days * 0.75) AS slack_days,
            (links.total + price)::DECIMAL(18, 6) AS total,
            CASE WHEN factor = 1 THEN links.previous_price
                WHEN links.charges_at_price >= 2 AND 3 * links.price_changes < links.charges OR cadence = 'yearly'
                    OR is_sold_as_plan AND links.steady_charges >= {CHARGES_TO_CONFIRM} AND factor > {MAX_DRIFT} ^ 1.5
                THEN old_price
            END AS previous_price
        FROM links
        """,
        runs=runs,
        charges=charges,
    )


def follow_runs(
    con: sql.Connection, transactions: sql.Table, earlier: Mapping[str, sql.Table], month: date
) -> pa.Table:
    """`merchant_history`: every run that may yet go on."""
    every, history = _charges(con, transactions), earlier["merchant_history"] if earlier else con.sql(NOTHING)
    lone = _lone_prices(con, every, history, earlier["enriched_transactions"]) if earlier else every.slice(0, 0)
    charges = _worth_following(con, every, history, lone)
    carried = f"""UNION ALL BY NAME
        SELECT * REPLACE (if({MAY_BE_EXTRAS}, previous_price, NULL) AS previous_price), {PAYEE} AS payee FROM history"""
    before = sql.query(
        con,
        f"""
        -- Last month's lone charge begins a run, now that its price has come again.
        SELECT {BEGUN} FROM (
            SELECT charges.* REPLACE (lone.day AS day)
            FROM charges JOIN lone USING (key)
            QUALIFY row_number() OVER (PARTITION BY key, lone.day ORDER BY charges.day) = 1
        ) {carried if earlier else ""}
        """,
        charges=charges,
        history=history,
        lone=lone,
    )
    runs = sql.query(con, "FROM before SEMI JOIN charges USING (payee)", before=before, charges=charges)
    for stretch in range(STRETCHES):
        runs = _continue_runs(con, runs, charges, stretch)
    kept = f"""
        SELECT * EXCLUDE (payee) FROM (FROM before ANTI JOIN charges USING (payee) UNION ALL BY NAME FROM runs)
        -- A charge among others can begin only a monthly plan. A lone one may come back in a year.
        WHERE {sql.literal(shift(month, 1))} - last_charge <= CASE
            WHEN charges >= {CHARGES_TO_CONFIRM} OR is_alone AND merchant NOTNULL AND NOT is_in_store
                AND (is_sold_as_plan OR coalesce(subcategory, '') NOT IN {EVERYDAY}) THEN {CADENCES["yearly"].high}
            ELSE greatest({by_cadence("high")}, {CADENCES["monthly"].high})
        END
    """
    return sql.query(con, kept, before=before, charges=charges, runs=runs)
