"""Evidence that a customer's last months have changed for the worse, weighed against their own variability.

It is a moderated t-statistic (Smyth): the peers' noise is the prior for the customer's own. It is taken over each
period that ends this month, so a clear change stands out soon and a noisy one later. What it must reach comes from the
bank's own histories played backwards, which are as erratic as the real ones but hold no trouble that began lately.
"""

from dataclasses import replace

import numpy as np

from nudge_core.anomalies import baseline
from nudge_core.anomalies.baseline import SIGNED, Baseline, centre_and_variance
from nudge_core.anomalies.habits import HabitNorms, fit_habits, has_habit
from nudge_core.anomalies.interface import Detector, FitGroup, Judge, Score, Study
from nudge_core.anomalies.peers import Budgets
from nudge_core.anomalies.periods import Series, clearest_period
from nudge_core.features.budget_parts import GAMBLING
from nudge_core.numeric import arrays
from nudge_core.numeric.arrays import Array, Model

FALLS_ARE_ADVERSE = ("revenue", "result", "investments")
# One month of higher spending is a holiday. One short payday, or one month of heavy betting, is news.
SEEN_AT_ONCE = ("revenue", GAMBLING)
# Where there is no income to measure by, and for these, a quarter of the negligible change is enough to count.
COUNTS_WHEN_SMALL = ("debt", "investments", GAMBLING)
# The kinds of series that have thresholds of their own, and their shares of the budget.
REGULAR, CARD, OCCASIONAL = range(3)
BUDGET_WEIGHTS = (1, 0.6, 0.6)


def measure_change(customers: Budgets, reference: Baseline, habits: HabitNorms, negligible: float) -> dict[str, Array]:
    """Customers by variables. `change`, `least_change` and `change_z` are positive in the adverse direction.

    The evidence is for a change of more than `negligible` of scale, so mere steadiness makes nothing significant.
    """
    sign = np.where(customers.among(*FALLS_ARE_ADVERSE), -1.0, 1.0)[:, None]
    adjusted, scale = baseline.without_season(customers, reference.season), customers.scale[:, None]
    values, rest = baseline.steadied(customers, adjusted)
    least = np.where(customers.has_income[:, None] & ~customers.among(*COUNTS_WHEN_SMALL), negligible, negligible / 4)
    monthly = {
        "adjusted": adjusted,
        "steady": values - reference.coupling[:, None] * rest,
        "amounts": customers.amounts / reference.season,
        "spread": customers.spread / reference.season,
    }
    traits = {
        "scale": scale,
        "least": least,
        "prior_noise": reference.noise,
        "prior_months": reference.prior_months,
        "has_habit": has_habit(customers),
        "is_income": customers.among("revenue"),
        "is_signed": customers.among(*SIGNED),
        "is_spending": ~customers.among(*FALLS_ARE_ADVERSE),
        "is_seen_at_once": customers.among(*SEEN_AT_ONCE),
    }
    series = Series(
        habits=(customers.habits - habits.season).reshape(least.size, *customers.habits.shape[2:]),
        habit_variance=np.tile(habits.variance, (len(customers), 1)),
        **{name: (sign * each).reshape(least.size, each.shape[-1]) for name, each in monthly.items()},
        **{name: np.broadcast_to(each, least.shape).ravel() for name, each in traits.items()},
    )
    found = {key: each.reshape(least.shape) for key, each in clearest_period(series).items()}
    kind = np.where(found.pop("is_occasional"), OCCASIONAL, REGULAR)
    return {**found, "kind": np.where(customers.among("card_expenses"), CARD, kind)}


def _on_the_statement(customers: Budgets, period: Array) -> dict[str, Array]:
    """The plain figures of each period, and how far the rest of the budget made up for the change in every month."""
    is_recent = np.arange(customers.amounts.shape[-1])[::-1] < period[..., None]

    def parts(values: Array) -> tuple[Array, Array]:
        return np.where(is_recent, np.nan, values), np.where(is_recent, values, np.nan)

    shown = customers.amounts.copy()
    shown[:, 0] = customers.routine[:, 0]
    past, recent = parts(shown)
    is_total = customers.among("expenses", "result")[:, None]
    others = customers["expenses"][:, None] - np.where(is_total, customers["expenses"][:, None], customers.amounts)
    others_past, others_recent = parts(others - shown[:, :1])
    usual, variance = centre_and_variance(baseline.pulled_in(others_past))
    saved = usual - arrays.highest(others_recent)
    return {
        "recent": arrays.mean(recent),
        "recent_median": arrays.median(recent),
        "usual": arrays.median(past),
        "offset_by": np.where(saved > np.sqrt(variance), saved, 0),
    }


def backwards(customers: Budgets, season: Array) -> Budgets:
    """Each customer's own months in reverse order, without the season."""
    length, first = customers.amounts.shape[-1], np.argmax(~np.isnan(customers["expenses"]), axis=-1)[:, None]
    steps = np.where(np.arange(length) < first, np.arange(length), length - 1 + first - np.arange(length))
    amounts, routine, spread = (
        np.take_along_axis(values / season, steps[:, None], axis=-1)
        for values in (customers.amounts, customers.routine, customers.spread)
    )
    habits = np.take_along_axis(customers.habits, steps[:, None, None], axis=-1)
    return replace(customers, amounts=amounts, routine=routine, spread=spread, habits=habits)


def fit_thresholds(sample: Budgets, reference: Baseline, habits: HabitNorms, study: Study) -> Array:
    """For each kind of series, the score that keeps the customers who pass any within the budget, with time reversed.

    The kinds have thresholds of their own so that erratic purchases don't hide a change in regular ones.
    """
    budget, negligible = study.settings.false_warning_budget, study.settings.negligible_change
    mirrored = backwards(replace(sample, habits=sample.habits - habits.season), reference.season)
    # Only the active are judged, and to be active is itself to have spent something.
    mirrored = mirrored.take(np.flatnonzero(mirrored.routine[:, :2, -1].sum(axis=1) > 0))
    if not len(mirrored):
        return np.zeros(len(BUDGET_WEIGHTS))
    flat = replace(reference, season=np.ones_like(reference.season)), replace(habits, season=0 * habits.season)
    found = measure_change(mirrored, *flat, negligible)
    is_budgeted = ~sample.among(*FALLS_ARE_ADVERSE, "debt", GAMBLING, "fees_taxes", *study.taxonomy.protected)
    scores = np.where(is_budgeted & found["is_lasting"], found["change_z"], 0)
    highest = np.stack([np.where(found["kind"] == kind, scores, 0).max(axis=1) for kind in range(len(BUDGET_WEIGHTS))])
    ranked = -np.sort(-highest, axis=1)
    # The strictest thresholds come first, and each row lets a few more customers through.
    places = np.outer(np.arange(int(budget * len(mirrored)) + 1), BUDGET_WEIGHTS).astype(int)
    candidates = ranked[np.arange(len(ranked)), places]
    passed = (highest > candidates[..., None]).any(axis=1).sum(axis=1)
    return candidates[passed <= budget * len(mirrored)][-1]


def _fit(sample: Budgets, study: Study) -> FitGroup:
    reference, negligible = baseline.fit_baseline(sample), study.settings.negligible_change
    habits = fit_habits(sample)
    thresholds = fit_thresholds(sample, reference, habits, study)

    def fit_group(peers: Budgets, _: Model) -> Judge:
        latest = arrays.median(peers.amounts[..., -1], 0)

        def judge(group: Budgets) -> dict[str, Array]:
            found = measure_change(group, reference, habits, negligible)
            return {
                **_on_the_statement(group, found["period_months"]),
                "change_threshold": thresholds[found.pop("kind")],
                **found,
                "peer_latest": np.broadcast_to(latest, group.amounts.shape[:2]),
            }

        return judge

    return fit_group


CHANGE = Detector(
    _fit,
    {
        "recent": "Monthly mean over the last period_months. For revenue, of paced income.",
        "recent_median": "Median month of the last period_months.",
        "usual": "Median month of the window before the period.",
        "period_months": "Length of the period that the figures cover, ending with this month.",
        "past_months": "Months before the period that the change is measured against.",
        "noise": "The customer's usual month-to-month swing, as a standard deviation of logarithms.",
        "change": "The adverse change in routine money, without the peers' season and without one peak.",
        "least_change": "The same as change, for the period's mildest month.",
        "swing": "For spending, the noise in money: how far an ordinary month can dip.",
        "is_lasting": "The change is in every month of the period, hasn't ended, and is no return to an earlier level.",
        "change_z": "The evidence for an adverse change as a normal score: in the total, and in purchases and prices.",
        "change_threshold": "The change_z that keeps false warnings within the budget this month.",
        "offset_by": "Less other or unclassified spending, or more income, in every month; plus new reimbursements.",
        "peer_latest": "The peers' median amount this month.",
    },
    {"default": [Score("modified_z", "change_z", "greatest(change_threshold, 2)", "variable || '_change'")]},
)
