"""A month's money in the parts that warnings tell apart: what a person chooses to spend, and what befalls them."""

import pyarrow as pa

from nudge_core import sql
from nudge_core.features.income import income_payments
from nudge_core.taxonomy import Taxonomy

GAMBLING = "gambling_spend"
# Never the subject of a warning, nor its hidden cause: conscience, grief and family, and what is billed, not chosen.
# Gambling has a rule of its own, which a bank may turn off.
NOT_ROUTINE = ("giving", "funeral", "person", "tax", "rent", "utilities", "insurance", "gambling")
WEEKS = 4
MONEY = "DECIMAL(18, 2)"  # several times as quick to read as the 38 digits of a sum
IS_STAKE = "subcategory = 'gambling' AND amount < 0"
IS_TRANSFER = "category = 'transfer' AND coalesce(subcategory, '')"
IS_CARD_BILL = "category = 'card_payment'"
# Each further part, and the SQL that adds it up from the few rows that bear on any.
FURTHER_PARTS = {
    GAMBLING: f"-sum(amount) FILTER ({IS_STAKE})",
    "giving_and_funerals": "-sum(amount) FILTER (subcategory IN ('giving', 'funeral'))",
    "bank_charges": "-sum(amount) FILTER (category = 'fees_taxes' AND subcategory IN ('bank_fee', 'interest'))",
    "unnamed_fees": "-sum(amount) FILTER (category = 'fees_taxes' AND coalesce(subcategory, merchant, text) IS NULL)",
    "card_interest": """-sum(amount) FILTER (category = 'fees_taxes' AND subcategory = 'interest'
        AND (instrument = 'credit_card' OR regexp_matches(text, '(?i)card|cart[aã]o|rotativ|fatura')))""",
    # A bank may show either leg of the payment, or both.
    "card_paid": f"""greatest(-sum(amount) FILTER ({IS_CARD_BILL} AND amount < 0),
        sum(amount) FILTER ({IS_CARD_BILL} AND amount > 0))""",
    "transfers_in": f"""sum(amount) FILTER ({IS_TRANSFER} NOT IN ('loan', 'savings')
        AND NOT regexp_matches(coalesce(text, ''), '(?i)saving|poupan'))""",
    "loans_received": f"sum(amount) FILTER ({IS_TRANSFER} = 'loan' AND amount > 0)",
}


def routine_categories(taxonomy: Taxonomy) -> tuple[str, ...]:
    return tuple(category for category in taxonomy.spending if category not in taxonomy.protected)


def routine_variables(taxonomy: Taxonomy) -> tuple[str, ...]:
    """All spending that a warning may be about."""
    return ("card_expenses", GAMBLING, *routine_categories(taxonomy))


def part_columns(taxonomy: Taxonomy) -> tuple[str, ...]:
    parts = ("routine", "top_week", "next_week")
    return (*(f"{variable}_{part}" for variable in routine_variables(taxonomy) for part in parts), *FURTHER_PARTS)


def _routine_rows(taxonomy: Taxonomy) -> str:
    """An instalment is a decision of months ago, and a reversed purchase cost nothing."""
    return f"""category IN {sql.literals(routine_categories(taxonomy))} AND NOT is_reversed
        AND coalesce(subcategory, '') NOT IN {NOT_ROUTINE} AND (category = 'debt' OR NOT is_instalment)"""


def _by_customer(con: sql.Connection, transactions: sql.Table, taxonomy: Taxonomy) -> pa.Table:
    variables = routine_variables(taxonomy)
    columns = ", ".join(
        f"coalesce(figures[list_position(variables, '{variable}')].{part}, 0)::{MONEY} AS {variable}_{part}"
        for variable in variables
        for part in ("routine", "top_week", "next_week")
    )
    return sql.query(
        con,
        f"""
        WITH cells AS MATERIALIZED (
            SELECT customer_id, if({IS_STAKE}, '{GAMBLING}', category) AS variable,
                instrument = 'credit_card' AND variable NOT IN ('debt', '{GAMBLING}') AS is_on_card,
                (day("timestamp") - 1) * {WEEKS} // 31 AS week,
                sum(greatest(-amount, 0)) AS bought, sum(greatest(amount, 0)) AS refunded
            FROM transactions WHERE {_routine_rows(taxonomy)} OR {IS_STAKE} GROUP BY ALL
        ),
        weeks AS (
            SELECT customer_id, variable, week, sum(bought) AS bought, sum(refunded) AS refunded FROM (
                FROM cells UNION ALL SELECT * REPLACE ('card_expenses' AS variable) FROM cells WHERE is_on_card
            ) GROUP BY ALL
        ),
        months AS (
            SELECT customer_id, variable, sum(bought - refunded) AS routine,
                greatest(max(bought) - sum(refunded), 0) AS top_week, coalesce(max(bought, 2)[2], 0) AS next_week
            FROM weeks GROUP BY ALL
        ),
        gathered AS (
            SELECT customer_id, list(variable) AS variables,
                list(struct_pack(routine, top_week, next_week)) AS figures
            FROM months GROUP BY customer_id
        ),
        further AS (
            SELECT customer_id, {", ".join(f"{total} AS {part}" for part, total in FURTHER_PARTS.items())}
            FROM (SELECT *, coalesce(description, merchant, mcc) AS text FROM transactions)
            WHERE category IN ('fees_taxes', 'transfer', 'card_payment') OR subcategory IN {NOT_ROUTINE}
            GROUP BY customer_id
        )
        SELECT customer_id, {columns}, {", ".join(f"coalesce({part}, 0)::{MONEY} AS {part}" for part in FURTHER_PARTS)}
        FROM gathered FULL JOIN further USING (customer_id)
        """,
        transactions=transactions,
    )


def budget_parts(con: sql.Connection, transactions: sql.Table, taxonomy: Taxonomy) -> dict[str, pa.Table]:
    """`budget_parts` by customer, `income_payments`, and the `merchant_spending` by which a cause is named."""
    by_merchant = f"""
        SELECT customer_id, category, subcategory, merchant, instrument = 'credit_card' AS is_on_card,
            -sum(amount)::{MONEY} AS spent
        FROM transactions WHERE {_routine_rows(taxonomy)} AND coalesce(merchant, subcategory) NOTNULL GROUP BY ALL
    """
    return {
        "budget_parts": _by_customer(con, transactions, taxonomy),
        "merchant_spending": sql.query(con, by_merchant, transactions=transactions),
        "income_payments": income_payments(con, transactions),
    }
