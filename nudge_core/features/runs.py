"""Runs of charges by one merchant, each about a cadence after the last.

A month's runs are the state that the next month continues, so only last month's transactions are read again. A charge
either continues a run or begins one, which is how two plans at a merchant, or a plan among purchases, stay apart.
"""

from collections.abc import Mapping
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nudge_core import sql
from nudge_core.features.cadences import CADENCES
from nudge_core.features.continuation import CHARGES_TO_CONFIRM, COUNTS, HIGH, NO_CADENCE, RUN, STRETCHES, continue_runs
from nudge_core.months import shift
from nudge_core.numeric.arrays import Array
from nudge_core.numeric.coded import Coded
from nudge_core.numeric.money import from_units, to_units

CARRIED = ("merchant_history", "enriched_transactions")
BY_HAND = ("chip", "contactless", "swipe")
SHOPPING = ("food", "transport", "personal", "leisure", "lifestyle")
# Here only a price that comes again begins a run. That spares following nine charges in ten.
EVERYDAY = ("groceries", "dining", "food_delivery", "fuel", "fares", "cash", "goods", "travel", "gambling", "person")
BILLED = ("home", "communication", "education", "debt", "fees_taxes", "card_payment")
IS_LIST_PRICE = "(100 * price) % 100 IN (0, 50, 90, 95, 99)"
# A phone bill that rises may hold roaming or extras, so its new price counts only once it has come again.
MAY_BE_EXTRAS = "category = 'communication' AND charges_at_price = 1 AND price > previous_price"
SOLD_AS_PLAN = r"""coalesce(
    subcategory IN ('streaming', 'gym') OR mcc IN ('4899', '5815', '5817', '5818', '5968', '7372')
    OR regexp_matches(description, '(?i)\b(subscr|assinatura|membership|annual|anual|yearly|renewal)'), false)"""
IN_PERSON = r"""coalesce(channel = 'in_store', regexp_matches(description,
    '(?i)contactless|with pin|aproxima[cç]|^(\)\)\)|pin |rshop)|\b(clp$|(sumup|zettle_?|sq|tst) ?\*)'), false)"""
IS_FOREIGN = r"""coalesce(is_abroad OR regexp_matches(description, '\b(USD|EUR|GBP|US\$)'), false)"""
# What a run takes from its latest charge.
DETAILS = (
    *("customer_id", "merchant", "category", "subcategory", "account_id", "instrument"),
    *("is_instalment", "instalment", "instalments", "is_sold_as_plan", "is_foreign", "is_in_store"),
)
# A standing order may have no merchant, and then goes by its category.
PAYEE = "hash(customer_id, coalesce(merchant, category))"
PRICE = pa.decimal128(18, 6)
MAY_BE_AUTOMATIC = f"""amount < 0 AND category <> 'income' AND NOT is_reversed
    AND (merchant NOTNULL OR instrument <> 'credit_card' AND category NOT IN {SHOPPING})
    AND (coalesce(entry_mode, '') NOT IN {BY_HAND} OR is_instalment)"""
# Of one payee in a month. Each is compared with each run, and among so many some are regular by chance.
MAX_CHARGES = 200
NOTHING = "SELECT 0::UBIGINT AS payee, 0::UBIGINT AS key, 0 AS charges LIMIT 0"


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
            {SOLD_AS_PLAN} AS is_sold_as_plan, description, {IN_PERSON} AS is_in_store,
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
        ) SEMI JOIN charges USING (key) WHERE key NOT IN (SELECT key FROM runs)
        """,
        charges=charges,
        runs=runs,
        before=before,
    )


def _worth_following(con: sql.Connection, charges: pa.Table, runs: sql.Table, lone: sql.Table) -> pa.Table:
    """Those whose price has come before, those at the merchant of a run, and lone ones that may be bills.

    A charge that was doubled on a day counts once, and a price paid more often than weekly is a habit.
    """
    every_key = "SELECT key FROM charges UNION ALL SELECT key FROM lone UNION ALL SELECT key FROM runs"
    return sql.query(
        con,
        f"""
        WITH companies AS (
            SELECT payee, count(*) AS company FROM charges GROUP BY payee HAVING company <= {MAX_CHARGES}
        ),
        likely AS (
            SELECT * EXCLUDE (description, is_abroad), {IS_FOREIGN} AS is_foreign FROM (
                SELECT *, is_sold_as_plan OR is_instalment OR key IN (FROM repeated)
                    OR payee IN (SELECT payee FROM runs WHERE charges >= {CHARGES_TO_CONFIRM}) AS is_known
                FROM charges
            ) WHERE is_known OR NOT is_in_store AND coalesce(subcategory, '') NOT IN {EVERYDAY}
        ),
        chosen AS (
            SELECT * EXCLUDE (is_known) FROM likely JOIN companies USING (payee)
            WHERE is_known OR company <= 2 AND (
                category IN {BILLED} OR subcategory IN ('insurance', 'tax') OR is_foreign
                OR {IS_LIST_PRICE} AND category NOT IN ('food', 'transport', 'personal'))
        ),
        prices AS (
            SELECT key, count(DISTINCT day) AS days, count(*) AS times,
                times > 2 OR max(day) - min(day) < {CADENCES["monthly"].low} AS has_twin
            FROM chosen GROUP BY key HAVING count(*) > 1
        ),
        marked AS (
            SELECT chosen.*, coalesce(has_twin, false) AS has_twin, coalesce(times > days, false) AS is_doubled
            FROM chosen LEFT JOIN prices USING (key) WHERE coalesce(days, 1) <= {STRETCHES}
        )
        FROM marked WHERE NOT is_doubled
        UNION ALL
        FROM marked WHERE is_doubled
        QUALIFY row_number() OVER (PARTITION BY key, day ORDER BY {", ".join(DETAILS[2:])}) = 1
        """,
        charges=charges,
        runs=runs,
        repeated=sql.shared_keys(con, every_key, charges=charges, lone=lone, runs=runs),
    )


def _day_number(day: date) -> int:
    return (day - date(1970, 1, 1)).days


def _begun(charges: pa.Table) -> Array:
    """The run that each charge would begin."""
    runs = np.zeros(len(charges), RUN)
    runs["streak_start"] = runs["last_charge"] = charges["day"].cast(pa.int32())
    runs["price"] = runs["total"] = to_units(charges["price"])
    runs["charges"] = runs["charges_at_price"] = runs["steady_charges"] = 1
    runs["twinned_charges"] = charges["has_twin"]
    runs["cadence"], runs["is_alone"] = NO_CADENCE, charges["company"].to_numpy() <= 2
    return runs


def _stored(history: pa.Table) -> Array:
    runs = np.zeros(len(history), RUN)
    runs["cadence"] = Coded.of(history["cadence"]).among(pa.array(CADENCES))
    for column in ("price", "total", "previous_price"):
        runs[column] = to_units(history[column])
    for column in ("streak_start", "last_charge", "slack_days", "is_alone", *COUNTS):
        runs[column] = history[column].cast(pa.from_numpy_dtype(RUN[column]))
    return runs


def _may_go_on(runs: Array, details: pa.Table, month: date) -> Array:
    """A charge among others can begin only a monthly plan. A lone one may come back in a year."""
    is_everyday = pc.is_in(details["subcategory"], pa.array(EVERYDAY)).to_numpy()
    may_be_yearly = details["merchant"].is_valid().to_numpy() & ~details["is_in_store"].to_numpy()
    may_be_yearly &= details["is_sold_as_plan"].to_numpy() | ~is_everyday
    waits = (runs["charges"] >= CHARGES_TO_CONFIRM) | runs["is_alone"] & may_be_yearly[runs["origin"]]
    most = np.maximum(np.append(HIGH, 0)[runs["cadence"]], CADENCES["monthly"].high)
    return _day_number(shift(month, 1)) - runs["last_charge"] <= np.where(waits, CADENCES["yearly"].high, most)


def _as_table(runs: Array, details: pa.Table) -> pa.Table:
    def money(column: str) -> pa.Array:
        return from_units(pa.array(runs[column], mask=runs[column] == 0), PRICE)

    state = {
        "price": money("price"),
        "cadence": Coded(runs["cadence"], pa.array(CADENCES)).to_arrow().cast(pa.string()),
        **{column: pa.array(runs[column], pa.date32()) for column in ("streak_start", "last_charge")},
        **{column: runs[column] for column in (*COUNTS, "slack_days", "is_alone")},
        **{column: money(column) for column in ("total", "previous_price")},
    }
    return pa.table([*details.take(runs["origin"]).columns, *state.values()], [*DETAILS, *state])


def follow_runs(
    con: sql.Connection, transactions: sql.Table, earlier: Mapping[str, sql.Table], month: date
) -> pa.Table:
    """`merchant_history`: every run that may yet go on."""
    every = _charges(con, transactions)
    if earlier:
        text = f"""SELECT * REPLACE (if({MAY_BE_EXTRAS}, previous_price, NULL) AS previous_price),
            {PAYEE} AS payee, hash(payee, price) AS key FROM history"""
        history = sql.query(con, text, history=earlier["merchant_history"])
        lone = _lone_prices(con, every, history, earlier["enriched_transactions"])
        charges = _worth_following(con, every, history, lone)
        # Last month's lone charge begins a run, now that its price has come again.
        text = """SELECT charges.* REPLACE (lone.day AS day) FROM charges JOIN lone USING (key)
            QUALIFY row_number() OVER (PARTITION BY key, lone.day ORDER BY charges.day) = 1"""
        late = sql.query(con, text, charges=charges, lone=lone)
        tables, runs = [charges, late, history], np.concatenate([_begun(charges), _begun(late), _stored(history)])
    else:
        charges = _worth_following(con, every, con.sql(NOTHING), every.slice(0, 0))
        tables, runs = [charges], _begun(charges)
    details, own = pa.concat_tables(table.select([*DETAILS, "payee", "key"]) for table in tables), len(charges)
    runs["origin"] = np.arange(len(runs))
    runs["payee"], runs["is_sold_as_plan"] = details["payee"], details["is_sold_as_plan"]
    last_days = pd.Series(runs["last_charge"][:own]).groupby(charges["key"].to_numpy(), sort=False).max()
    runs["price_until"] = last_days.reindex(details["key"].to_numpy(), fill_value=np.iinfo(np.int32).min)
    runs = continue_runs(runs[own:], runs[:own], _day_number(month))
    return _as_table(runs.compress(_may_go_on(runs, details, month)), details.select(DETAILS))
