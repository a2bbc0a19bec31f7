"""The months of each customer that detectors are shown, and the routine part of them."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date

import numpy as np

from nudge_core import sql
from nudge_core.anomalies.peers import Budgets, budget_variables
from nudge_core.features.budget_parts import GAMBLING, WEEKS, part_columns, routine_categories, routine_variables
from nudge_core.features.series import Panel, panel_from
from nudge_core.numeric import arrays
from nudge_core.numeric.arrays import Array
from nudge_core.taxonomy import AMOUNTS, Taxonomy

# Interest on a balance is not an income to judge spending by.
MIN_INCOME_TO_SPENDING = 0.25
RECURRING_MONTHS = 3
ORDINARY_WEEKS = 1.5


def budget_panel(
    con: sql.Connection, tables: Mapping[str, sql.Table], months: Sequence[date], taxonomy: Taxonomy
) -> Panel:
    """All that the detectors read. `tables` are the window's `series` and `budget_parts`, and the month's
    `paced_income`, `customers` and `feed_coverage`."""
    customers = sql.query(
        con,
        f"""SELECT customers.*, greatest(first_month, history_from) AS known_from, [
                coalesce(month < history_from OR list_contains(gaps, month), false)
                FOR month IN [{", ".join(map(sql.literal, months))}]
            ] AS is_incomplete
            FROM customers LEFT JOIN feed_coverage USING (customer_id)""",
        customers=tables["customers"],
        feed_coverage=tables["feed_coverage"],
    )
    paced = sql.query(con, "SELECT customer_id, paced_month AS month, paced_income FROM t", t=tables["paced_income"])
    parts = [
        (tables["series"], budget_variables(taxonomy)),
        (paced, ["paced_income"]),
        (tables["budget_parts"], part_columns(taxonomy)),
    ]
    panel = panel_from(con, parts, customers, months)
    paced, came = panel["paced_income"], panel["revenue"]
    for month in range(1, len(months)):
        # Income hasn't fallen while it still comes in, whatever its stream expects: pay may now come in two parts.
        kept = np.minimum(paced[:, month - 1], np.minimum(came[:, month - 1], came[:, month]))
        paced[:, month] = np.fmax(paced[:, month], kept)
    return panel


def one_offs(top_week: Array, next_week: Array) -> Array:
    """How far each month's heaviest week stands well above both the next and a size that has come in three months.

    A fridge or a holiday falls in one week. What is spread over the month, or comes back, is a habit, and stays.
    """
    top_week = np.nan_to_num(top_week)
    recurring = np.sort(top_week)[:, -RECURRING_MONTHS:][:, :1]
    return np.maximum(top_week - ORDINARY_WEEKS * np.maximum(recurring, np.nan_to_num(next_week)), 0)


def _habit_of_travel(travel: Array) -> Array:
    """One holiday may be booked in one month and taken in the next. A habit is three months running, or most months."""
    has_any = travel > 0
    is_habit = has_any[:, -RECURRING_MONTHS:].all(axis=1) | (2 * has_any.sum(axis=1) >= arrays.present(travel))
    return travel * is_habit[:, None]


def _without_one_offs(panel: Panel, variable: str) -> Array:
    return panel[f"{variable}_routine"] - one_offs(panel[f"{variable}_top_week"], panel[f"{variable}_next_week"])


def _at_its_quieter_pace(panel: Panel, variable: str) -> Array:
    """That of the month's lighter half, or of its weeks but the heaviest if that is slower."""
    other_weeks = panel[f"{variable}_routine"] - panel[f"{variable}_top_week"]
    return np.minimum(2 * panel[f"{variable}_quiet_half"], other_weeks * WEEKS / (WEEKS - 1))


def _routine(panel: Panel, variables: Sequence[str], taxonomy: Taxonomy, spent: Callable[[Panel, str], Array]) -> Array:
    """`spent` gives what counts of a variable's routine spending. A loan's one payment a month always does."""
    own = {v: panel["debt_routine"] if v == "debt" else spent(panel, v) for v in routine_variables(taxonomy)}
    for variable in own.keys() & {"leisure", "card_expenses"}:
        own[variable] = own[variable] + _habit_of_travel(panel[f"{variable}_travel"])
    revenue, expenses = panel["paced_income"], np.sum([own[c] for c in taxonomy.spending if c in own], axis=0)
    own |= {"revenue": revenue, "expenses": expenses, "result": revenue - expenses, "investments": panel["investments"]}
    own |= {category: panel[f"{category}_spent"] for category in taxonomy.spending if category not in own}
    return np.stack([own[variable] for variable in variables], axis=1)


def _habits(panel: Panel, variables: Sequence[str], taxonomy: Taxonomy) -> Array:
    """NaN without a purchase. Debt and gambling have rules of their own, in which any payment counts."""
    members = {variable: [variable] for variable in ("card_expenses", *routine_categories(taxonomy))}
    members = {**members, "expenses": list(routine_categories(taxonomy)), "debt": []}
    habits = np.full((len(variables), 2, len(panel.customers), len(panel.months)), np.nan, np.float32)
    for (count, size), variable in zip(habits, variables, strict=True):
        if own := members.get(variable):
            purchases, sizes = (sum(panel[f"{c}_{part}"] for c in own) for part in ("purchases", "log_amount_sum"))
            purchases = np.where(purchases == 0, np.nan, purchases)
            count[:], size[:] = np.log(purchases), sizes / purchases / 100
    return habits.transpose(2, 0, 1, 3)


def _unusable(panel: Panel, joined_later: Array) -> Array:
    """A joiner's first month is seldom a whole one, and a month that a feed missed never is."""
    since_joining = panel.months_since("first_month")
    # Many open an account months before they live from it. Against that time, all spending would be a rise.
    has_spent = np.logical_or.accumulate(panel["expenses"] > 0, axis=1)
    was_idle = ((since_joining == 0) & ~has_spent).any(axis=1) & has_spent[:, -1]
    is_incomplete = arrays.from_lists(panel.customers.is_incomplete, len(panel.months)) > 0
    is_partial = (since_joining == 0) & joined_later[:, None]
    return is_partial | was_idle[:, None] & (has_spent.cumsum(axis=1) <= 1) | is_incomplete


def _spent_elsewhere(panel: Panel) -> Array:
    """Nobody lives on nothing. A month without income or spending says nothing of what a customer usually spends."""
    return (panel["revenue"] <= 0) & (panel["expenses"] <= 0)


def scale_of(amounts: Array) -> tuple[Array, Array]:
    """What each customer's amounts are material against, and whether that is an income."""
    revenue, expenses = (np.nan_to_num(arrays.mean(amounts[:, AMOUNTS.index(v)])) for v in ("revenue", "expenses"))
    has_income = revenue > MIN_INCOME_TO_SPENDING * np.maximum(expenses, 0)
    return np.maximum(np.where(has_income, revenue, expenses), 0.01), has_income


def budgets(panel: Panel, taxonomy: Taxonomy, joined_later: Array | None) -> Budgets:
    """`joined_later` says who began after the data did. None keeps every month and only the paper's variables."""
    variables = (*AMOUNTS, *taxonomy.spending, *(() if joined_later is None else (GAMBLING,)))
    amounts = np.stack([panel[f"{v}_spent" if v in taxonomy.spending else v] for v in variables], axis=1)
    routine, spread = (_routine(panel, variables, taxonomy, how) for how in (_without_one_offs, _at_its_quieter_pace))
    habits = _habits(panel, variables, taxonomy)
    if joined_later is not None:
        unusable = _unusable(panel, joined_later)[:, None]
        unknown = unusable | _spent_elsewhere(panel)[:, None] & ~np.isin(variables, ("revenue", "debt"))[:, None]
        for values, is_left_out in ((amounts, unusable), (routine, unknown), (spread, unknown)):
            np.copyto(values, np.nan, where=is_left_out)
        np.copyto(habits, np.nan, where=unusable[:, None])
    scale, has_income = scale_of(amounts)
    return Budgets(
        variables=variables,
        amounts=amounts,
        routine=routine,
        spread=spread,
        scale=scale,
        has_income=has_income,
        stated_income=panel.customers.income.to_numpy(dtype=float),
        habits=habits,
    )
