"""A month's money in the parts that warnings tell apart: what a person chooses to spend, and what befalls them."""

import pyarrow as pa

from nudge_core import sql
from nudge_core.features.income import income_payments
from nudge_core.taxonomy import Taxonomy

# Never the subject of a warning, nor its hidden cause: conscience, grief, the law, the landlord and the weather.
# Gambling has a rule of its own, which a bank may turn off.
NOT_ROUTINE = ("giving", "funeral", "tax", "rent", "utilities", "gambling")
FURTHER_PARTS = (
    "gambling_spend",
    "giving_and_funerals",
    "bank_charges",
    "unnamed_fees",
    "card_interest",
    "card_paid",
    "transfers_in",
    "loans_received",
)


def routine_variables(taxonomy: Taxonomy) -> tuple[str, ...]:
    """The card, and each category that a warning may be about."""
    return ("card_expenses", *(category for category in taxonomy.spending if category not in taxonomy.protected))


def part_columns(taxonomy: Taxonomy) -> tuple[str, ...]:
    pairs = (f"{variable}_{part}" for variable in routine_variables(taxonomy) for part in ("routine", "largest"))
    return (*pairs, *FURTHER_PARTS)


def _is_routine(taxonomy: Taxonomy) -> str:
    """An instalment is a decision of months ago, and a reversed purchase cost nothing."""
    return f"""category IN {sql.literals(routine_variables(taxonomy)[1:])} AND NOT is_reversed
        AND coalesce(subcategory, '') NOT IN {sql.literals(NOT_ROUTINE)} AND (category = 'debt' OR NOT is_instalment)"""


def budget_parts(con: sql.Connection, transactions: sql.Table, taxonomy: Taxonomy) -> dict[str, pa.Table]:
    """`budget_parts` by customer, `income_payments`, and the `merchant_spending` by which a cause is named."""
    cells = sql.query(
        con,
        f"""
        SELECT customer_id, category, subcategory, merchant, instrument = 'credit_card' AS is_on_card,
            {_is_routine(taxonomy)} AS is_routine, -sum(amount) AS spent, sum(greatest(amount, 0)) AS received,
            -min(amount) AS largest, bool_and(coalesce(merchant, description, mcc) IS NULL) AS is_unnamed
        FROM transactions WHERE category <> 'income' GROUP BY ALL
        """,
        transactions=transactions,
    )

    def total(where: str, amount: str = "spent") -> str:
        return f"coalesce(sum({amount}) FILTER ({where}), 0)"

    def routine(variable: str) -> str:
        own = "is_on_card AND category <> 'debt'" if variable == "card_expenses" else f"category = '{variable}'"
        where = f"is_routine AND {own}"
        largest = f"greatest(max(largest) FILTER ({where}) - {total(where, 'received')}, 0)"
        return f"{total(where)} AS {variable}_routine, {largest} AS {variable}_largest"

    is_charge = "category NOT IN ('debt', 'investment') AND subcategory"
    parts = f"""
        WITH kinds AS (
            SELECT customer_id, category, subcategory, is_on_card, is_routine, is_unnamed, sum(spent) AS spent,
                sum(received) AS received, max(largest) AS largest
            FROM cells GROUP BY ALL
        )
        SELECT customer_id, {", ".join(map(routine, routine_variables(taxonomy)))},
            {total("subcategory = 'gambling'", "spent + received")} AS gambling_spend,
            {total("subcategory IN ('giving', 'funeral')")} AS giving_and_funerals,
            {total(f"{is_charge} IN ('bank_fee', 'interest')")} AS bank_charges,
            {total("category = 'fees_taxes' AND subcategory IS NULL AND is_unnamed")} AS unnamed_fees,
            {total("subcategory = 'interest' AND is_on_card")} AS card_interest,
            -- A bank may show either leg of the payment, or both.
            greatest({total("category = 'card_payment'", "spent + received")},
                {total("category = 'card_payment'", "received")}) AS card_paid,
            {total("category = 'transfer' AND subcategory IS DISTINCT FROM 'loan'", "-spent")} AS transfers_in,
            {total("category = 'transfer' AND subcategory = 'loan'", "received")} AS loans_received
        FROM kinds GROUP BY customer_id
    """
    # A private person's name is no merchant's, and stays out of messages.
    merchants = """
        SELECT customer_id, category, subcategory, if(subcategory = 'person', NULL, merchant) AS merchant, is_on_card,
            spent::DECIMAL(18, 2) AS spent
        FROM cells WHERE is_routine AND coalesce(merchant, subcategory) NOTNULL
    """
    return {
        "budget_parts": sql.query(con, parts, cells=cells),
        "merchant_spending": sql.query(con, merchants, cells=cells),
        "income_payments": income_payments(con, transactions),
    }
