"""A month's money in the parts that warnings tell apart: what a person chooses to spend, and what befalls them."""

from functools import reduce

import numpy as np
import pandas as pd
import pyarrow as pa

from nudge_core import sql
from nudge_core.features.entries import Entries
from nudge_core.features.income import income_payments
from nudge_core.numeric.arrays import Array
from nudge_core.numeric.coded import MISSING, Coded, Groups
from nudge_core.taxonomy import Taxonomy

GAMBLING = "gambling_spend"
# Never the subject of a warning, nor its hidden cause: conscience, grief and family, and what is billed, not chosen.
# Gambling has a rule of its own, which a bank may turn off.
NOT_ROUTINE = (
    *("giving", "funeral", "person", "tax", "rent", "mortgage", "utilities", "insurance", "repairs", "legal"),
    *("bill", "gambling"),
)
WEEKS = 4
PARTS = ("routine", "top_week", "next_week", "quiet_half", "purchases", "log_amount_sum")
DIGITS = 18  # several times as quick to read as the 38 of a sum
IS_TRANSFER = "category = 'transfer' AND coalesce(subcategory, '')"
IS_CARD_BILL = "category = 'card_payment'"
DUE_EVEN_IF_PAID_IN_FULL = r"(?i)\b(cash|saques?|pix|plan|compras? parcelad)"
# Each further part, and the SQL that adds it up from the few rows that bear on any.
FURTHER_PARTS = {
    GAMBLING: "-sum(amount) FILTER (subcategory = 'gambling' AND amount < 0)",
    "giving_and_funerals": "-sum(amount) FILTER (subcategory IN ('giving', 'funeral'))",
    "bank_charges": "-sum(amount) FILTER (category = 'fees_taxes' AND subcategory IN ('bank_fee', 'interest'))",
    "unnamed_fees": "-sum(amount) FILTER (category = 'fees_taxes' AND coalesce(subcategory, merchant, text) IS NULL)",
    "card_interest": f"""-sum(amount) FILTER (category = 'fees_taxes' AND subcategory = 'interest'
        AND (instrument = 'credit_card' OR regexp_matches(text, '(?i)card|cart[aã]o|rotativ|fatura'))
        AND NOT regexp_matches(coalesce(text, ''), '{DUE_EVEN_IF_PAID_IN_FULL}'))""",
    # A bank may show either leg of the payment, or both.
    "card_paid": f"""greatest(-sum(amount) FILTER ({IS_CARD_BILL} AND amount < 0),
        sum(amount) FILTER ({IS_CARD_BILL} AND amount > 0))""",
    "transfers_in": f"""sum(amount) FILTER ({IS_TRANSFER} NOT IN ('loan', 'mortgage', 'savings')
        AND NOT regexp_matches(coalesce(text, ''), '(?i)saving|poupan'))""",
    "leisure_travel": "-sum(amount) FILTER (subcategory = 'travel' AND category = 'leisure')",
    "card_expenses_travel": "-sum(amount) FILTER (subcategory = 'travel' AND instrument = 'credit_card')",
    "reimbursed": f"""sum(amount) FILTER ({IS_TRANSFER} IN ('', 'person') AND amount > 0
        AND (subcategory = 'person' OR regexp_matches(text, '(?i)reimburs|expense|reembols|ressarc')))""",
    "loans_received": f"sum(amount) FILTER ({IS_TRANSFER} = 'loan' AND amount > 0)",
}


def routine_categories(taxonomy: Taxonomy) -> tuple[str, ...]:
    return tuple(category for category in taxonomy.spending if category not in taxonomy.protected)


def routine_variables(taxonomy: Taxonomy) -> tuple[str, ...]:
    """All spending that a warning may be about."""
    return ("card_expenses", GAMBLING, *routine_categories(taxonomy))


def part_columns(taxonomy: Taxonomy) -> tuple[str, ...]:
    return (*(f"{variable}_{part}" for variable in routine_variables(taxonomy) for part in PARTS), *FURTHER_PARTS)


def _by_week(entries: Entries, variable: Array, is_on_card: Array, variables: tuple[str, ...]) -> dict[str, pa.Array]:
    """The PARTS of each variable, in order of customer. The card is the first, and counts its rows a second time."""
    rows, shape = np.flatnonzero(variable != MISSING), (len(entries.customer.labels), len(variables), WEEKS)
    days, units, variable = entries.moment[rows].astype("datetime64[D]"), entries.units[rows], variable[rows]
    week = (days - days[:1].astype("datetime64[M]")).view(np.int64) * WEEKS // 31
    cell = entries.customer.codes[rows] * (len(variables) * WEEKS) + week
    on_card = np.flatnonzero(is_on_card[rows] & np.array([v not in ("debt", GAMBLING) for v in variables])[variable])
    is_purchase = units < 0
    measures = np.maximum(-units, 0), -units, is_purchase, entries.log_amounts(units * is_purchase)
    bought, net, purchases, sizes = sums = np.zeros((len(measures), np.prod(shape)), np.int64)
    own_cell, card_cell = cell + variable * WEEKS, cell[on_card]
    for totals, values in zip(sums, (each.astype(np.int64, copy=False) for each in measures), strict=True):
        np.add.at(totals, own_cell, values)
        np.add.at(totals, card_cell, values.take(on_card))

    def monthly(by_week: Array) -> Array:
        return reduce(np.add, np.moveaxis(by_week.reshape(shape), -1, 0))

    ordered, refunded = np.sort(bought.reshape(shape), axis=-1), monthly(bought - net)
    weeks = np.moveaxis(net.reshape(shape), -1, 0)
    quiet_half = np.maximum(np.minimum(weeks[0] + weeks[1], weeks[2] + weeks[3]), 0)
    money = monthly(net), np.maximum(ordered[..., -1] - refunded, 0), ordered[..., -2], quiet_half
    counts, columns = (monthly(purchases), monthly(sizes)), dict[str, pa.Array]()
    for index, name in enumerate(variables):
        parts = [*(entries.money(each[:, index], DIGITS) for each in money), *(pa.array(c[:, index]) for c in counts)]
        columns |= {f"{name}_{part}": values for part, values in zip(PARTS, parts, strict=True)}
    return columns


def _by_merchant(entries: Entries, rows: Array, subcategory: Coded, is_on_card: Array) -> pa.Table:
    kinds = {"category": entries.category, "subcategory": subcategory, "merchant": entries.merchant}
    key = is_on_card[rows].astype(np.int64)
    for kind in kinds.values():
        key = key * (len(kind.labels) + 1) + kind.codes[rows] + 1
    codes, keys = pd.factorize(key)
    groups = Groups(entries.customer.take(rows), Coded(codes.astype(np.int32), pa.array(keys)))
    firsts = rows[groups.firsts]
    return pa.table(
        {
            "customer_id": groups.customer.to_arrow(),
            **{name: kind.take(firsts).to_arrow() for name, kind in kinds.items()},
            "is_on_card": is_on_card[firsts],
            "spent": entries.money(-groups.sum(entries.units[rows]), DIGITS),
        }
    )


def _with_further_parts(
    con: sql.Connection, by_week: pa.Table, entries: Entries, subcategory: Coded, is_travel: Array
) -> pa.Table:
    is_wanted = entries.category.is_in(pa.array(["fees_taxes", "transfer", "card_payment"]))
    rows = np.flatnonzero(is_wanted | is_travel | subcategory.is_in(pa.array(["giving", "funeral", "gambling"])))
    parts = (f"coalesce({total}, 0)::DECIMAL({DIGITS}, 2) AS {part}" for part, total in FURTHER_PARTS.items())
    further = sql.query(
        con,
        f"""SELECT {", ".join(parts)}
            FROM people LEFT JOIN (SELECT *, coalesce(description, merchant, mcc) AS text FROM rows) USING (customer_id)
            GROUP BY place ORDER BY place""",
        people=pa.table({"customer_id": by_week["customer_id"], "place": pa.arange(0, len(by_week))}),
        rows=entries.table(rows, "subcategory", "instrument", "description", "mcc"),
    )
    return pa.table([*by_week.columns, *further.columns], [*by_week.column_names, *further.column_names])


def budget_parts(con: sql.Connection, entries: Entries, taxonomy: Taxonomy) -> dict[str, pa.Table]:
    """`budget_parts` by customer, `income_payments`, and the `merchant_spending` by which a cause is named."""
    variables, subcategory = routine_variables(taxonomy), entries.coded("subcategory")
    is_on_card = entries.coded("instrument").is_in(pa.array(["credit_card"]))
    # An instalment is a decision of months ago, and a reversed purchase cost nothing.
    is_routine = entries.category.is_in(pa.array(routine_categories(taxonomy))) & ~entries.flag("is_reversed")
    is_routine &= ~subcategory.is_in(pa.array(NOT_ROUTINE))
    is_routine &= entries.category.is_in(pa.array(["debt"])) | ~entries.flag("is_instalment")
    is_travel = is_routine & subcategory.is_in(pa.array(["travel"]))  # kept apart, as it is a habit only for some
    variable = np.where(is_routine & ~is_travel, entries.category.among(pa.array(variables)), MISSING)
    variable[subcategory.is_in(pa.array(["gambling"])) & (entries.units < 0)] = variables.index(GAMBLING)
    by_week = pa.table({"customer_id": entries.customer.labels, **_by_week(entries, variable, is_on_card, variables)})
    is_named = (entries.merchant.codes != MISSING) | (subcategory.codes != MISSING)
    income = np.flatnonzero(entries.category.is_in(pa.array(["income"])))
    return {
        "budget_parts": _with_further_parts(con, by_week, entries, subcategory, is_travel),
        "merchant_spending": _by_merchant(entries, np.flatnonzero(is_routine & is_named), subcategory, is_on_card),
        "income_payments": income_payments(con, entries.table(income, "subcategory", "account_id", "feed")),
    }
