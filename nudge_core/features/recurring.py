"""Recurring payments by merchant, cadence and amount, and charges that look made twice.

Each month's result is also the state that the next month continues, so old transactions are never read again.
"""

from datetime import date

import numpy as np
import pyarrow as pa

from nudge_core import sql
from nudge_core.features.entries import Entries
from nudge_core.months import shift
from nudge_core.numeric.coded import MISSING, Coded, Groups
from nudge_core.taxonomy import Taxonomy

# Days between charges, and charges in a year.
CADENCES = {"weekly": (6, 8, 52), "fortnightly": (13, 15, 26), "monthly": (26, 35, 12), "quarterly": (85, 97, 4)}
CADENCE = sql.enum(CADENCES)
CHARGES_TO_CONFIRM = 3
MEMORY_DAYS = 100
MAX_PRICE_FACTOR = 2
REPEAT_MEMORY_MONTHS = 12

TOTAL_REPEATS = """
    SELECT merchant, sum(occasions)::BIGINT AS occasions, sum(repeats)::BIGINT AS repeats
    FROM merchant_repeats GROUP BY merchant
"""
NO_STATE = """
    SELECT '' AS customer_id, '' AS merchant, '' AS category, '' AS cadence, 0::DECIMAL(18, 6) AS price,
        0 AS charges, 0 AS charges_at_price, false AS is_recurring, current_date AS first_seen,
        current_date AS streak_start, current_date AS last_charge, current_date AS last_repeat
    LIMIT 0
"""


def _at_merchants(taxonomy: Taxonomy) -> str:
    spending = sql.literals(taxonomy.spending)
    return f"(FROM transactions WHERE merchant IS NOT NULL AND amount <> 0 AND category IN {spending})"


def equal_charges(con: sql.Connection, transactions: sql.Table, taxonomy: Taxonomy) -> pa.Table:
    """One row for each customer, merchant and price that was charged more than once in a month."""
    key = "hash(customer_id, merchant, abs(amount))"
    return sql.query(
        con,
        f"""
        -- Hashes find the few candidates cheaply; the values themselves then decide.
        SELECT customer_id, merchant, abs(amount) AS price, min(category) AS category,
            count(*) FILTER (amount < 0)::INTEGER AS charges, count(*) FILTER (amount > 0)::INTEGER AS refunds,
            min("timestamp") FILTER (amount < 0) AS first_at, max("timestamp") FILTER (amount < 0) AS last_at,
            first_at::DATE = last_at::DATE OR last_at - first_at <= INTERVAL 1 HOUR AS is_repeat,
            count(order_id) > 0 AND min(order_id) = max(order_id) AS is_one_order
        FROM {_at_merchants(taxonomy)} SEMI JOIN shared ON key = {key}
        GROUP BY customer_id, merchant, price HAVING charges > 1
        """,
        transactions=transactions,
        shared=sql.shared_keys(con, f"SELECT {key} FROM {_at_merchants(taxonomy)}", transactions=transactions),
    )


def merchant_months(entries: Entries, equal: pa.Table) -> pa.Table:
    """One row for each customer and merchant in a month. A charge that was doubled on one day is `paid` once."""
    rows = np.flatnonzero(entries.is_purchase & (entries.units < 0) & (entries.merchant.codes != MISSING))
    groups = Groups(entries.customer.take(rows), entries.merchant.take(rows))
    categories = entries.category.labels.sort()
    day = entries.moment.take(rows).astype("datetime64[D]").view(np.int64).astype(np.int32)
    charges = groups.sum().astype(np.int32)
    paid, prices, repeats = charges.copy(), charges, np.zeros_like(charges)
    again, is_repeat = equal["charges"].to_numpy() - 1, equal["is_repeat"].to_numpy()
    at = groups.find(Coded.of(equal["customer_id"]), Coded.of(equal["merchant"]))
    np.subtract.at(paid, at, again * is_repeat)
    np.subtract.at(prices, at, again)
    np.add.at(repeats, at, is_repeat)
    first_category = groups.extreme(np.minimum, entries.category.take(rows).among(categories))
    return pa.table(
        {
            "customer_id": groups.customer.to_arrow(),
            "merchant": groups.value.to_arrow(),
            "category": Coded(first_category, categories).to_arrow(),
            "price": entries.money(-groups.extreme(np.minimum, entries.units.take(rows)), digits=18),
            "first_day": pa.array(groups.extreme(np.minimum, day), pa.date32()),
            "last_day": pa.array(groups.extreme(np.maximum, day), pa.date32()),
            "paid": paid,
            "prices": prices,
            "repeats": repeats,
        }
    )


def _cadence(days: str) -> str:
    cases = " ".join(
        f"WHEN {days} BETWEEN {low} AND {high} THEN '{name}'::{CADENCE}" for name, (low, high, _) in CADENCES.items()
    )
    return f"CASE {cases} END"


def follow_merchants(
    con: sql.Connection, this_month: sql.Table, earlier: sql.Table | None, month: date, taxonomy: Taxonomy
) -> sql.Query:
    """One row for each customer and merchant that was paid lately, with the run of regular charges so far."""
    end, category = sql.literal(shift(month, 1)), sql.enum(taxonomy.spending)
    per_year = " ".join(f"WHEN '{name}'::{CADENCE} THEN {count}" for name, (_, _, count) in CADENCES.items())
    return sql.Query(
        f"""
        WITH compared AS (
            SELECT customer_id, merchant, now.* EXCLUDE (customer_id, merchant, category, price),
                coalesce(now.category::{category}, was.category::{category}) AS category,
                coalesce(now.price, was.price) AS price,
                was.cadence::{CADENCE} AS old_cadence, was.price AS old_price, was.charges, was.charges_at_price,
                was.first_seen, was.streak_start, was.last_charge, was.last_repeat,
                coalesce(was.is_recurring, false) AS was_recurring,
                if(prices = 1, round((last_day - first_day) / nullif(paid - 1, 0)), NULL) AS inner_days,
                first_day - was.last_charge AS gap_days
            FROM earlier AS was FULL JOIN this_month AS now USING (customer_id, merchant)
            WHERE paid IS NOT NULL OR {end} - last_charge <= {MEMORY_DAYS}
                OR last_repeat >= {sql.literal(shift(month, -REPEAT_MEMORY_MONTHS))}
        ),
        timed AS (
            SELECT *, {_cadence("inner_days")} AS inner_cadence, {_cadence("gap_days")} AS gap_cadence FROM compared
        ),
        judged AS (
            SELECT *, paid IS NULL AS is_idle, prices = 1 AND (paid = 1 OR inner_cadence IS NOT NULL) AS is_regular,
                coalesce(
                    (price = old_price OR was_recurring) AND is_regular AND charges > 0
                    AND gap_cadence = coalesce(old_cadence, gap_cadence)
                    AND gap_cadence = coalesce(inner_cadence, gap_cadence)
                    AND price BETWEEN old_price / {MAX_PRICE_FACTOR} AND old_price * {MAX_PRICE_FACTOR}, false
                ) AS continues
            FROM timed
        ),
        updated AS (
            SELECT *,
                CASE WHEN is_idle THEN old_cadence WHEN continues THEN gap_cadence WHEN is_regular THEN inner_cadence
                    END AS cadence,
                CASE WHEN is_idle THEN charges WHEN continues THEN charges + paid WHEN is_regular THEN paid ELSE 0
                    END AS run,
                coalesce(first_seen, first_day) AS since, if(is_idle OR continues, streak_start, first_day) AS started
            FROM judged
        )
        SELECT customer_id, merchant, category, cadence, price::DECIMAL(18, 6) AS price, run AS charges,
            CASE WHEN is_idle THEN charges_at_price WHEN continues AND price = old_price THEN charges_at_price + paid
                ELSE paid END AS charges_at_price,
            CASE WHEN is_idle THEN was_recurring AND {end} - last_charge <= 10 + 365 / CASE cadence {per_year} END
                ELSE run >= {CHARGES_TO_CONFIRM} END AS is_recurring,
            since AS first_seen, started AS streak_start, coalesce(last_day, last_charge) AS last_charge,
            if(repeats > 0, last_day, last_repeat) AS last_repeat,
            NOT is_idle AND run >= {CHARGES_TO_CONFIRM} AND NOT (continues AND was_recurring) AND started = since
                AS is_new,
            CASE WHEN continues AND price <> old_price AND charges_at_price >= 2 THEN old_price::DECIMAL(18, 6)
                END AS previous_price,
            CASE cadence {per_year} END AS charges_per_year
        FROM updated
        """,
        {"this_month": this_month, "earlier": con.sql(NO_STATE) if earlier is None else earlier},
    )


def merchant_repeats(con: sql.Connection, this_month: sql.Table) -> pa.Table:
    """For each merchant in a month, how often a charge is followed by an equal one on the same day."""
    return sql.query(
        con,
        """SELECT merchant, sum(prices)::BIGINT AS occasions, sum(repeats)::BIGINT AS repeats
           FROM this_month GROUP BY merchant""",
        this_month=this_month,
    )


def repeated_charges(
    con: sql.Connection, transactions: sql.Table, charges: sql.Table, earlier: sql.Table | None
) -> pa.Table:
    """One row for each set of equal charges on one day, with what is needed to tell a mistake from a habit."""
    return sql.query(
        con,
        """
        WITH repeats AS (SELECT * FROM charges WHERE is_repeat AND NOT is_one_order),
        repeated_before AS (SELECT customer_id, merchant, last_repeat FROM earlier WHERE last_repeat IS NOT NULL),
        -- Without clock times, only the rest of the day tells a slip at the till from a day of buying there.
        untimed AS (SELECT customer_id, merchant, price, last_at FROM repeats WHERE last_at::TIME = TIME '00:00'),
        beside AS (
            SELECT t.customer_id, t.merchant, price, count(*) AS others FROM transactions AS t JOIN untimed AS u
                ON t.customer_id = u.customer_id AND t.merchant = u.merchant AND "timestamp" = last_at
            WHERE amount < 0 AND amount <> -price GROUP BY t.customer_id, t.merchant, price
        ),
        habits AS (
            SELECT customer_id, count(DISTINCT merchant) - 1 AS other_merchants_repeated FROM (
                SELECT customer_id, merchant FROM repeats
                UNION ALL SELECT customer_id, merchant FROM repeated_before
            ) GROUP BY customer_id
        )
        SELECT customer_id, merchant, repeats.category, repeats.price, repeats.charges, refunds,
            last_at::DATE AS charge_date, date_diff('minute', first_at, last_at) AS minutes_apart,
            count(*) OVER (PARTITION BY customer_id, merchant) - 1 + (last_repeat IS NOT NULL)::INTEGER
                AS own_other_repeats, other_merchants_repeated, coalesce(others, 0) AS other_charges_that_day
        FROM repeats JOIN habits USING (customer_id) LEFT JOIN repeated_before USING (customer_id, merchant)
            LEFT JOIN beside USING (customer_id, merchant, price)
        """,
        transactions=transactions,
        charges=charges,
        earlier=con.sql(NO_STATE) if earlier is None else earlier,
    )


def follow_month(
    con: sql.Connection,
    transactions: sql.Table,
    entries: Entries,
    history: sql.Table | None,
    month: date,
    taxonomy: Taxonomy,
) -> tuple[sql.Query, dict[str, pa.Table]]:
    """The month's `merchant_history`, from its transactions and last month's, and its two tables of repeats."""
    equal = equal_charges(con, transactions, taxonomy)
    this_month = merchant_months(entries, equal)
    return follow_merchants(con, this_month, history, month, taxonomy), {
        "repeated_charges": repeated_charges(con, transactions, equal, history),
        "merchant_repeats": merchant_repeats(con, this_month),
    }


def recurring_payments(con: sql.Connection, history: sql.Table) -> pa.Table:
    """The runs of `merchant_history` that are confirmed."""
    confirmed = "SELECT * EXCLUDE (is_recurring, first_seen, last_repeat) FROM history WHERE is_recurring"
    return sql.query(con, confirmed, history=history)
