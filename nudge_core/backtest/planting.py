"""Troubles of known kind, size and start, planted in a copy of real transactions."""

from collections.abc import Sequence
from datetime import date
from itertools import compress

import numpy as np
import pandas as pd
import pyarrow as pa

from nudge_core import sql
from nudge_core.months import shift
from nudge_core.taxonomy import Taxonomy

UNTOUCHED = "untouched"
MIN_SPENDING_MONTHS = 7
# How many months each lasts (None: always), and its weakest and strongest size: a factor for the first three, and
# else a share of the customer's mean income, or of their spending in a bank without incomes.
TROUBLES: dict[str, tuple[int | None, float, float]] = {
    "income_drop": (3, 0.75, 0.35),
    "card_surge": (3, 1.7, 2.8),
    "habit_tripled": (3, 3.0, 3.0),
    "category_rise": (3, 0.12, 0.3),
    "debt_growth": (6, 0.02, 0.045),  # more by this much each month
    "chronic_excess": (None, 0.3, 0.7),
    "gambling_rise": (3, 0.05, 0.2),
}
OF_A_CATEGORY = ("habit_tripled", "category_rise", "chronic_excess")
LONGEST_MONTHS = 6
DAYS = (3, 10, 18, 25)  # what is added comes in weekly parts, or for half of the troubles at once


def plantable(taxonomy: Taxonomy) -> list[str]:
    return [category for category in taxonomy.named if category not in ("fees_taxes", *taxonomy.protected)]


def plan_troubles(
    series: pd.DataFrame, taxonomy: Taxonomy, seed: int, share: float, kinds: Sequence[str] = tuple(TROUBLES)
) -> pd.DataFrame:
    """A row for each customer of `series`, a year of it. `share` of the steady ones get a trouble up to its last month.

    A trouble is planted only where it can happen: an income drop needs an income, a card surge a card, and a habit is
    a category that was bought in every month.
    """
    rng, ends = np.random.default_rng(seed), series.month.max()
    own = series.assign(has_spent=series.expenses > 0, is_recent=series.month > ends - pd.DateOffset(months=3))
    people = own.groupby("customer_id").agg(
        **{column: (column, "mean") for column in ("revenue", "expenses", "card_expenses")},
        **{column: (column, "sum") for column in ("has_spent", "is_recent")},
    )
    has_incomes = bool((people.revenue > 0).any())
    scale = people.revenue if has_incomes else people.expenses
    steady = people.index[(people.has_spent >= MIN_SPENDING_MONTHS) & (people.is_recent == 3) & (scale > 0)]
    categories = [c for c in plantable(taxonomy) if (series[f"{c}_spent"] > 0).any()]
    bought = (series[[f"{c}_spent" for c in categories]] > 0).groupby(series.customer_id).sum()
    is_habit, planted = bought.set_axis(categories, axis=1) == series.month.nunique(), []
    for customer in rng.choice(steady, round(share * len(steady)), replace=False):
        can_happen = {"income_drop": has_incomes, "card_surge": people.card_expenses[customer] > 0}
        can_happen |= dict.fromkeys(("category_rise", "chronic_excess"), bool(categories))
        habits = list(compress(categories, is_habit.loc[customer]))
        can_happen["habit_tripled"] = bool(habits)
        if not (possible := [kind for kind in kinds if can_happen.get(kind, True)]):
            continue
        role = str(rng.choice(possible))
        months, weakest, strongest = TROUBLES[role]
        size = weakest + (strongest - weakest) * rng.random()
        category = {"debt_growth": "debt", "gambling_rise": "unclassified"}.get(role)
        if role in OF_A_CATEGORY:
            category = str(rng.choice(habits if role == "habit_tripled" else categories))
        starts = pd.Timestamp(shift(ends.date(), 1 - months)) if months else pd.NaT
        planted.append((customer, role, category, starts, size, scale[customer], rng.choice([1, len(DAYS)])))
    columns = {"customer_id": "str", "role": "str", "category": "str", "starts": "datetime64[s]"}
    columns |= {"size": "float", "scale": "float", "parts": "float"}
    found = pd.DataFrame(planted, columns=list(columns)).astype(columns)
    everyone = people.index.to_frame(index=False).merge(found, how="left")
    return everyone.assign(role=everyone.role.fillna(UNTOUCHED), ends=ends)


def plant(con: sql.Connection, transactions: pa.Table, truth: pd.DataFrame, month: date) -> pa.Table:
    """A month of `enriched_transactions`, with the troubles that are under way in it."""
    rows = sql.query(
        con,
        f"""
        WITH troubles AS (FROM truth WHERE role <> '{UNTOUCHED}' AND coalesce(starts <= {sql.literal(month)}, true))
        SELECT t.* REPLACE (
            CASE WHEN role = 'income_drop' AND t.category = 'income'
                    OR role = 'card_surge' AND instrument = 'credit_card' AND t.category <> 'card_payment'
                    OR role = 'habit_tripled' AND t.category = troubles.category
                THEN round(amount * size, 2)::DECIMAL(18, 6) ELSE amount::DECIMAL(18, 6) END AS amount)
        FROM transactions AS t LEFT JOIN troubles USING (customer_id)
        UNION ALL BY NAME
        SELECT customer_id, {sql.literal(month)} + to_days(day) AS "timestamp", category, 'account' AS instrument,
            if(role = 'gambling_rise', 'gambling', NULL) AS subcategory, false AS is_instalment, false AS is_reversed,
            round(-size * scale
                * if(role = 'debt_growth', date_diff('month', starts, {sql.literal(month)}) + 1, 1)
                / parts, 2)::DECIMAL(18, 6) AS amount
        FROM troubles SEMI JOIN transactions USING (customer_id), unnest({list(DAYS)}[:parts::INTEGER]) AS days(day)
        WHERE category NOTNULL AND role <> 'habit_tripled'
        """,
        transactions=transactions,
        truth=truth,
    )
    return rows.cast(transactions.schema)
