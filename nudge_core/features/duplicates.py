"""Charges that look made twice, with what is needed to tell a mistake from a habit."""

from collections.abc import Mapping
from datetime import date

import pyarrow as pa

from nudge_core import sql
from nudge_core.features.cadences import by_cadence
from nudge_core.months import shift
from nudge_core.taxonomy import Taxonomy

CARRIED = ("closing_charges", "repeat_history")
MEMORY_MONTHS = 12
# A terminal that was tried again, or a button pressed twice. Later than this, a second ride or round is likelier.
SLIP_MINUTES = 10
PAID_IN_EQUAL_SUMS = (
    *("cash", "gambling", "giving", "person", "tax"),
    *("loan", "mortgage", "bank_fee", "interest", "card_bill"),
)
# Buses, trains, tolls, parking and flights: two people, or two ways. The larger airlines have codes of their own.
IS_A_FARE = "mcc IN ('4111', '4112', '4131', '4511', '4784', '7523') OR mcc BETWEEN '3000' AND '3350'"
BOUGHT_AGAIN = ("food", "transport", "leisure", "health", "unclassified")
# Two children, two rooms, two passports or two contracts cost the same, and are paid at one sitting.
IS_PAID_PER_HEAD = """category IN ('education', 'fees_taxes', 'communication')
    OR subcategory IN ('rent', 'insurance', 'utilities', 'travel')"""
# These charge for each parcel or seller.
MARKETPLACES = ("Amazon", "eBay", "AliExpress", "Etsy", "Temu", "Shopee", "Mercado Livre", "Vinted")
# Of a plan's cadence. After a longer gap, one of the two charges is for the time that was missed.
MAX_PLAN_GAP = 1.6

TOTAL_REPEATS = """
    SELECT merchant, sum(occasions)::BIGINT AS occasions, sum(repeats)::BIGINT AS repeats
    FROM merchant_repeats GROUP BY merchant
"""
# A merchant that charges many people twice in one month has had a fault. So where its earlier months show its habit,
# the last is left out.
MIN_EARLIER_OCCASIONS = 50
MERCHANT_HABITS = f"""
    SELECT merchant, sum(repeats)::BIGINT AS merchant_repeats, sum(occasions)::BIGINT AS merchant_occasions FROM (
        FROM (SELECT *, month < max(month) OVER () AS is_earlier FROM merchant_repeats)
        QUALIFY is_earlier
            OR sum(occasions * is_earlier::INTEGER) OVER (PARTITION BY merchant) < {MIN_EARLIER_OCCASIONS}
    ) GROUP BY merchant
"""
NO_REPEATS = "SELECT '' AS customer_id, '' AS merchant, current_date AS last_repeat LIMIT 0"
NO_RUNS = "SELECT '' AS customer_id, '' AS merchant, '' AS cadence, current_date AS last_charge LIMIT 0"


def _equal_charges(con: sql.Connection, charges: sql.Table, month: date) -> pa.Table:
    """One row for each run of equal charges that ends in the month, with no more than a night between two."""
    key = "hash(customer_id, merchant, abs(amount))"
    return sql.query(
        con,
        f"""
        -- Hashes find the few candidates cheaply; the values themselves then decide.
        WITH equal AS (
            SELECT *, abs(amount) AS price, count(*) FILTER (amount > 0) OVER same AS refunds,
                count(*) FILTER (amount < 0) OVER same AS at_price
            FROM charges SEMI JOIN shared ON key = {key} WINDOW same AS (PARTITION BY customer_id, merchant, price)
        ),
        spaced AS (
            SELECT *, coalesce(moment::DATE - lag(moment::DATE) OVER same > 1, true) AS is_first
            FROM equal WHERE amount < 0 WINDOW same AS (PARTITION BY customer_id, merchant, price ORDER BY moment)
        ),
        numbered AS (
            SELECT *, sum(is_first::INTEGER) OVER (PARTITION BY customer_id, merchant, price ORDER BY moment) AS run
            FROM spaced
        )
        SELECT customer_id, merchant, price, min(category) AS category, count(*)::INTEGER AS charges,
            any_value(refunds)::INTEGER AS refunds, min(moment) AS first_at, max(moment) AS last_at,
            date_diff('minute', first_at, last_at) AS minutes_apart, last_at::TIME = TIME '00:00' AS is_untimed,
            first_at::DATE = last_at::DATE OR minutes_apart <= 60 AS is_one_visit,
            -- On two cards, it is a bill that was split, or one for each of a couple.
            any_value(at_price) > count(*) OR coalesce(min(account_id) <> max(account_id), false)
                OR bool_or(is_instalment OR subcategory IN {PAID_IN_EQUAL_SUMS} OR {IS_A_FARE})
                OR merchant IN {MARKETPLACES} AND (minutes_apart > {SLIP_MINUTES} OR is_untimed)
                OR min(category) IN {BOUGHT_AGAIN} AND (minutes_apart > {SLIP_MINUTES} OR is_untimed
                    AND min(category) = 'transport' AND min(subcategory) IS DISTINCT FROM 'fuel')
                    AND NOT coalesce(bool_or(subcategory IN ('streaming', 'gym', 'insurance')), false)
                AS is_often_twice,
            coalesce(bool_or({IS_PAID_PER_HEAD}), false) AS is_paid_per_head
        FROM numbered GROUP BY customer_id, merchant, price, run
        HAVING count(*) > 1 AND last_at >= {sql.literal(month)}
            AND NOT (count(order_id) > 0 AND min(order_id) = max(order_id))
        """,
        charges=charges,
        shared=sql.shared_keys(con, f"SELECT {key} FROM charges", charges=charges),
    )


def find_repeats(
    con: sql.Connection, transactions: sql.Table, earlier: Mapping[str, sql.Table], month: date, taxonomy: Taxonomy
) -> dict[str, pa.Table]:
    """`repeated_charges`, each merchant's habit in `merchant_repeats`, and the CARRIED tables, as in `earlier`."""
    text = f"""SELECT customer_id, merchant, "timestamp" AS moment, amount, category, subcategory, mcc, order_id,
            is_instalment, account_id
        FROM transactions WHERE merchant NOTNULL AND amount <> 0 AND NOT is_reversed
            AND category IN {sql.literals(taxonomy.spending)} {"UNION ALL FROM closing" if earlier else ""}"""
    with sql.bound(con, transactions=transactions, **({"closing": earlier["closing_charges"]} if earlier else {})):
        # Each query reads a few columns of these, which is quicker than holding them all.
        return _repeats_among(con, con.sql(text), earlier, month)


def _repeats_among(
    con: sql.Connection, charges: sql.Table, earlier: Mapping[str, sql.Table], month: date
) -> dict[str, pa.Table]:
    tables = {
        "charges": charges,
        "repeats": _equal_charges(con, charges, month),
        "before": earlier["repeat_history"] if earlier else con.sql(NO_REPEATS),
        "runs": earlier["merchant_history"] if earlier else con.sql(NO_RUNS),
    }
    repeated = f"""
        -- Without clock times, only the rest of the day tells a slip at the till from a day of buying there.
        WITH beside AS (
            SELECT customer_id, merchant, price, last_at, count(*) AS others
            FROM charges JOIN (FROM repeats WHERE is_untimed) USING (customer_id, merchant)
            WHERE moment BETWEEN first_at AND last_at AND amount < 0 AND amount <> -price GROUP BY ALL
        ),
        plans AS (
            SELECT customer_id, merchant, last_at,
                bool_or(first_at::DATE - last_charge <= {MAX_PLAN_GAP} * {by_cadence("days")}) AS is_paid_up
            FROM runs JOIN repeats USING (customer_id, merchant) WHERE cadence NOTNULL GROUP BY ALL
        ),
        habits AS (
            SELECT customer_id, count(DISTINCT merchant) AS merchants FROM (
                SELECT customer_id, merchant FROM repeats WHERE is_one_visit
                UNION ALL SELECT customer_id, merchant FROM before
            ) GROUP BY customer_id
        )
        SELECT customer_id, merchant, category, price, charges, refunds, first_at::DATE AS first_date,
            last_at::DATE AS charge_date, minutes_apart,
            coalesce(is_often_twice, false) OR coalesce(NOT is_paid_up, is_paid_per_head) AS is_often_twice,
            count(*) OVER (PARTITION BY customer_id, merchant) - 1 + (last_repeat NOTNULL)::INTEGER
                AS own_other_repeats,
            coalesce(merchants, 0) - (is_one_visit OR last_repeat NOTNULL)::INTEGER AS other_merchants_repeated,
            coalesce(others, 0) AS other_charges_that_day
        FROM repeats LEFT JOIN habits USING (customer_id) LEFT JOIN before USING (customer_id, merchant)
            LEFT JOIN beside USING (customer_id, merchant, price, last_at)
            LEFT JOIN plans USING (customer_id, merchant, last_at)
    """
    by_merchant = f"""
        WITH every AS (
            SELECT merchant, count(*) AS occasions FROM charges WHERE amount < 0 AND moment >= {sql.literal(month)}
            GROUP BY merchant
        ),
        twice AS (SELECT merchant, count(*) AS repeats FROM repeats WHERE is_one_visit GROUP BY merchant)
        SELECT merchant, occasions, coalesce(repeats, 0) AS repeats FROM every LEFT JOIN twice USING (merchant)
    """
    history = f"""
        SELECT customer_id, merchant, max(last_repeat) AS last_repeat FROM (
            FROM before UNION ALL SELECT customer_id, merchant, last_at::DATE FROM repeats WHERE is_one_visit
        ) WHERE last_repeat >= {sql.literal(shift(month, -MEMORY_MONTHS))} GROUP BY ALL
    """
    queries = {
        "repeated_charges": repeated,
        "merchant_repeats": by_merchant,
        "repeat_history": history,
        "closing_charges": f"FROM charges WHERE amount < 0 AND moment >= {sql.literal(shift(month, 1))} - 1",
    }
    with sql.bound(con, **tables):
        return {name: sql.query(con, text) for name, text in queries.items()}
