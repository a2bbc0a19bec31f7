"""What is true of a customer as a whole, for any rule to ask about."""

import numpy as np
import pyarrow as pa

from nudge_core import sql
from nudge_core.anomalies.baseline import centre_and_variance
from nudge_core.anomalies.peers import Budgets
from nudge_core.features.series import Panel
from nudge_core.numeric import arrays
from nudge_core.numeric.arrays import Array
from nudge_core.taxonomy import Taxonomy

RECENT_MONTHS = 3
LOAN_MONTHS = 6
# Of scale: a smaller step in repayments is a change of rate, and smaller bills say nothing of where someone banks.
MIN_DEBT_STEP = 0.015
MIN_LOAN = 0.25
MIN_CATEGORY_LEVEL = 0.02
MIN_BILLS = 0.05
MIN_TOP_UP = 0.6
SPLIT_MARGIN = 0.05
MIN_UNPAID_SHARE = 0.1


def rise_lately(values: Array, months: int = RECENT_MONTHS) -> Array:
    """How far the mean of the last months is above the typical month before them."""
    usual = arrays.median(values[:, :-months] if values.shape[1] > months else values)
    return np.fmax(arrays.mean(values[:, -months:]) - np.nan_to_num(usual), 0)


def clear_fall(values: Array, months: int) -> Array:
    """How far every one of the last months is below the typical month before them, if that is beyond their swing."""
    if values.shape[1] <= months:
        return np.zeros(len(values))
    past = values[:, :-months]
    fall = arrays.median(past) - arrays.highest(values[:, -months:])
    return np.where(fall > np.sqrt(centre_and_variance(past)[1]), fall, 0)


def _lasting_rise(values: Array) -> Array:
    """As `rise_lately`, by the lower of the last two months."""
    return np.minimum(rise_lately(values, 1), rise_lately(values[:, :-1] if values.shape[1] > 1 else values, 1))


def _pay_has_moved(panel: Panel, own: Budgets) -> Array:
    """Whoever loses a job goes on paying the rent. Whoever changes bank takes the bills along, or sends money over."""
    bills = np.maximum(own.amounts[:, own.among("home", "debt")], 0).sum(axis=1)

    def before(values: Array) -> Array:
        """The typical month among those with the pay in full."""
        return arrays.median(np.where(is_paid, values, np.nan))

    pay, spent, sent = panel["paced_income"], own["expenses"], panel["transfers_in"]
    full = arrays.quantile(pay, 0.75)
    is_paid = pay >= full[:, None] / 2
    lost = before(pay) - pay[:, -1]
    have_left = (before(bills) > MIN_BILLS * own.scale) & (bills[:, -1] < before(bills) / 3)
    # Whoever is still paid here, but less, has every reason to spend less. And some always have quiet months.
    least_spent = np.fmin.reduce(np.where(is_paid, spent, np.nan), axis=1)
    has_faded = (pay[:, -1] < full / 4) & (spent[:, -1] < np.minimum(before(spent) / 3, least_spent))
    is_topped_up = (pay[:, -1] < full / 10) & (sent[:, -1] - before(sent) > MIN_TOP_UP * lost)
    # Part of the pay may go elsewhere first. Savings seldom make up a cut so exactly.
    in_full = arrays.median(np.where(pay >= (1 - SPLIT_MARGIN) * full[:, None], sent, np.nan))
    is_split = np.abs(sent[:, -1] - in_full - (full - pay[:, -1])) < SPLIT_MARGIN * (full - pay[:, -1])
    return (pay[:, -1] < full / 2) & (have_left | has_faded | is_topped_up) | is_split


def _card(panel: Panel, own: Budgets) -> dict[str, Array]:
    """A month's purchases are due in the next. Statements don't follow the calendar, so only interest is proof."""
    due, paid = np.nan_to_num(own["card_expenses"][:, :-1]), panel["card_paid"][:, 1:]
    short = np.nan_to_num(due - paid)[:, ::-1][:, :RECENT_MONTHS]
    unpaid = short.cumsum(axis=1).max(axis=1, initial=0)
    interest = panel["card_interest"][:, -1]
    pays_here = np.nansum(panel["card_paid"], axis=1) > 0
    is_short = pays_here & (unpaid > MIN_UNPAID_SHARE * np.nan_to_num(arrays.mean(due)))
    # Someone who has long carried a balance may pay more than they buy, and still owe.
    goes_on = (panel["card_interest"][:, -RECENT_MONTHS:] > 0).sum(axis=1) >= 2
    return {
        "card_interest": interest.round(2),
        "card_unpaid": np.where(pays_here, unpaid, 0).round(2),
        "is_revolving": (interest > 0) & (is_short | goes_on),
    }


def _debt(panel: Panel, own: Budgets) -> dict[str, Array]:
    highest = np.fmax.accumulate(own["debt"], axis=1)
    steps = np.diff(highest, axis=1)[:, -LOAN_MONTHS:] > MIN_DEBT_STEP * own.scale[:, None]
    loans = np.nan_to_num(panel["loans_received"])
    earlier = (loans[:, ::-1] > 0) & (np.arange(loans.shape[1]) > 0)
    return {
        "debt_steps": steps.sum(axis=1),
        "loan_months": (loans[:, -LOAN_MONTHS:] > 0).sum(axis=1),
        "loan_gap_months": np.where(earlier.any(axis=1), earlier.argmax(axis=1), np.nan),
        "borrowed": loans[:, -LOAN_MONTHS:].sum(axis=1).round(2),
        "borrowed_now": loans[:, -1].round(2),
    }


def describe_situation(panel: Panel, own: Budgets, found: dict[str, Array], taxonomy: Taxonomy) -> dict[str, Array]:
    def of(variable: str, measure: str) -> Array:
        return found[measure][:, own.variables.index(variable)]

    named = [category for category in taxonomy.spending if category != "unclassified"]
    giving = panel["giving_and_funerals"]
    protected = giving + sum(own[category] for category in taxonomy.protected if category in own.variables)
    debt_rise = np.fmax(np.fmax(of("debt", "recent"), of("debt", "latest")) - of("debt", "usual"), 0)
    debt, debt_rise = _debt(panel, own), np.maximum(debt_rise, of("debt", "trend") * own.months)
    results = [of("result", measure) for measure in ("average", "recent", "latest")]
    # A thirteenth salary doesn't mend a budget.
    results.append(arrays.mean((panel["paced_income"] - own["expenses"])[:, -RECENT_MONTHS:]))
    return {
        "months": own.months,
        "is_active": panel.months_since("last_month")[:, -1] == 0,
        "is_complete": ~np.isnan(own.amounts[:, 0, -1]),
        "known_from": panel.customers.known_from.to_numpy(),
        "has_income": own.has_income,
        "pay_has_moved": _pay_has_moved(panel, own),
        "had_bonus": (own["revenue"] > 1.25 * panel["paced_income"])[:, -RECENT_MONTHS:].any(axis=1),
        "least_invested": np.fmin.reduce(own["investments"][:, -RECENT_MONTHS:], axis=1).round(2),
        "categories": np.maximum(
            sum(of(category, "average") / own.scale > MIN_CATEGORY_LEVEL for category in named), 1
        ),
        "scale": own.scale.round(2),
        "revenue_mean": of("revenue", "average").round(2),
        "revenue_before": own["revenue"][:, -2:][:, 0].round(2),
        "paced_income_mean": arrays.mean(own.routine[:, 0]).round(2),
        "expenses_mean": of("expenses", "average").round(2),
        "result_mean": of("result", "average").round(2),
        "result_median": arrays.median(own["result"]).round(2),
        "result_recent": of("result", "recent").round(2),
        "transfers_mean": np.nan_to_num(arrays.mean(panel["transfers_in"])).round(2),
        "peer_result": of("result", "peer_amount").round(2),
        "debt_share_mean": of("debt", "share").round(6),
        "deficit_months": (own["result"] < 0).sum(axis=1),
        "in_deficit": np.fmin.reduce(results) < 0,
        # A loan that is still in the account is no money to spare.
        "debt_is_growing": (debt_rise > 0.01 * own.scale) | (debt["borrowed"] > MIN_LOAN * own.scale),
        "protected_mean": np.nan_to_num(arrays.mean(protected)).round(2),
        "protected_change": rise_lately(protected).round(2),
        "lasting_protected_change": _lasting_rise(protected).round(2),
        "giving_change": rise_lately(giving).round(2),
        **{part: panel[part][:, -1].round(2) for part in ("bank_charges", "unnamed_fees")},
        **_card(panel, own),
        **debt,
    }


def name_missed_pay(con: sql.Connection, situation: sql.Table, streams: sql.Table) -> pa.Table:
    """Add the largest stream that is overdue, if it was much of the income and no other has taken its place."""
    return sql.query(
        con,
        """
        WITH overdue AS (
            FROM streams AS was WHERE is_overdue AND payer NOTNULL AND NOT EXISTS (
                FROM streams AS new WHERE new.customer_id = was.customer_id AND new.first_paid > was.last_paid
            )
            QUALIFY row_number() OVER (PARTITION BY customer_id ORDER BY monthly_amount DESC, payer) = 1
        )
        SELECT situation.*, payer AS missed_payer, last_paid
        FROM situation LEFT JOIN overdue ON overdue.customer_id = situation.customer_id AND monthly_amount > scale / 4
        """,
        situation=situation,
        streams=streams,
    )
