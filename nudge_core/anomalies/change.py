"""Evidence that a customer's last months have changed for the worse, weighed against their own variability.

It is a moderated t-statistic (Smyth): the peers' noise is the prior for the customer's own. It is taken over each
period that ends this month, so a clear change stands out soon and a noisy one later. What it must reach comes from the
bank's own histories played backwards, which are as erratic as the real ones but hold no trouble that began lately.
"""

from dataclasses import replace
from functools import reduce

import numpy as np

from nudge_core.anomalies import baseline
from nudge_core.anomalies.baseline import (
    MIN_NOISE,
    MIN_PAST_MONTHS,
    PLAIN_PERIOD,
    SIGNED,
    Baseline,
    centre_and_variance,
    logs,
)
from nudge_core.anomalies.interface import Detector, FitGroup, Judge, Score, Study
from nudge_core.anomalies.peers import CUSHION, Budgets
from nudge_core.features.budget_parts import GAMBLING
from nudge_core.numeric import arrays
from nudge_core.numeric.arrays import Array, Model

# Each period, and what its evidence counts for: a short run of odd months is far commoner than independence implies.
PERIODS = {1: 0.5, 2: 0.9, 3: 1.0, 4: 1.0, 5: 1.0}
MIN_SPREAD_SHARE = 1 / 3
MIN_LASTING_SHARE = 1 / 4
FALLS_ARE_ADVERSE = ("revenue", "result", "investments")
# One month of higher spending is a holiday. One short payday, or one month of heavy betting, is news.
SEEN_AT_ONCE = ("revenue", GAMBLING)
# Where there is no income to measure by, and for these, a quarter of the negligible change is enough to count.
COUNTS_WHEN_SMALL = ("debt", "investments", GAMBLING)
# The kinds of series that have thresholds of their own, and their shares of the budget.
REGULAR, CARD, OCCASIONAL = range(3)
BUDGET_WEIGHTS = (1, 0.6, 0.6)


def _as_normal(t: Array, freedom: Array) -> Array:
    """The normal score that is as rare as Student's t (Wallace's approximation)."""
    return np.sign(t) * np.sqrt((freedom - 0.5) * np.log1p(t**2 / freedom))


def _lasting(values: Array, allowance: Array | float) -> Array:
    """The mean, with the worst month no more than `allowance` beyond the next: one month is not a change."""
    months = _months(values)
    if len(months) == 1:
        return months[0]
    worst, second = np.maximum(months[0], months[1]), np.minimum(months[0], months[1])
    for month in months[2:]:
        worst, second = np.maximum(worst, month), np.maximum(second, np.minimum(worst, month))
    return (reduce(np.add, months) - np.maximum(worst - second - allowance, 0)) / len(months)


def _since_it_began(past: Array) -> Array:
    """Which months count. Once a steady expense has a past of its own, the time before it is no part of its normal."""
    has_begun = np.logical_or.accumulate(np.abs(past) > 0, axis=-1)
    is_settled = (has_begun.sum(axis=-1) >= MIN_PAST_MONTHS) & ~(has_begun & (past == 0)).any(axis=-1)
    return has_begun | ~is_settled[..., None]


def is_lasting(found: dict[str, Array]) -> Array:
    """Whether each month has a good part of the change, but for an ordinary dip in the middle, and that part is new."""
    least = np.minimum(found["least_change"] + found["swing"], found["sure_change"])
    return least > np.maximum(MIN_LASTING_SHARE * found["change"], 0)


def _established(past: Array, is_income: Array) -> Array:
    """The worst level that the customer has had for two months; or for three, since pay may have failed before.

    Coming back to it, after a time away or a spell of overtime, is no change.
    """
    ordered = np.sort(np.nan_to_num(past, nan=-np.inf), axis=-1)
    second, third = (ordered[..., max(ordered.shape[-1] - rank, 0)] for rank in (2, 3))
    return np.where(is_income, third, second)


def _is_spread(customers: Budgets, sign: Array, period: int) -> Array:
    """A repair paid in two parts, or a trip over a month's end, is in one week of a month. A habit is in all."""

    def rise(values: Array) -> Array:
        past, recent = _split(sign * values, period)
        return recent - arrays.median(past)[..., None]

    is_spread = rise(customers.spread) >= MIN_SPREAD_SHARE * rise(customers.amounts)
    return customers.among("revenue") | reduce(np.logical_and, _months(is_spread))


def measure_change(customers: Budgets, reference: Baseline, negligible: float) -> dict[str, Array]:
    """Customers by variables. `change`, `least_change` and `change_z` are positive in the adverse direction.

    The evidence is for a change of more than `negligible` of scale, so mere steadiness makes nothing significant.
    """
    sign = np.where(customers.among(*FALLS_ARE_ADVERSE), -1.0, 1.0)[:, None]
    adjusted, scale = baseline.without_season(customers, reference.season), customers.scale[:, None]
    values, rest = baseline.steadied(customers, adjusted)
    values, adjusted = sign * (values - reference.coupling[:, None] * rest), sign * adjusted
    least = np.where(customers.has_income[:, None] & ~customers.among(*COUNTS_WHEN_SMALL), negligible, negligible / 4)
    is_income = customers.among("revenue")

    def over(period: int) -> dict[str, Array]:
        (past, recent), (steady_past, steady_recent) = _split(adjusted, period), _split(values, period)
        counts = _since_it_began(past)
        past, steady_past = np.where(counts, past, np.nan), np.where(counts, steady_past, np.nan)
        # A bonus is no part of a steady income's noise. Spending has had its one-offs cut already.
        steady_past[:, is_income] = baseline.pulled_in(steady_past[:, is_income], MIN_NOISE / 2)
        past_months, typical = arrays.present(past), arrays.median(past)
        (centre, variance), own = centre_and_variance(steady_past), np.maximum(past_months - 1, 0)
        freedom, size = own + reference.prior_months, np.abs(typical)
        noise = np.sqrt((own * variance + reference.prior_months * reference.noise**2) / freedom).clip(min=MIN_NOISE)
        margin = np.where(customers.among(*SIGNED), least, logs(size + least) - logs(size))
        shift = _lasting(steady_recent, noise) - centre
        error = noise * np.sqrt(1 / period + arrays.ratio(1, past_months))
        t = PERIODS[period] * np.sign(shift) * np.maximum(np.abs(shift) - margin, 0) / error
        is_occasional, ends = (past == 0).any(axis=-1), np.minimum(recent[..., 0], recent[..., -1])
        return {
            "period_months": np.full(typical.shape, period),
            "past_months": past_months,
            "noise": noise,
            "kind": np.where(customers.among("card_expenses"), CARD, np.where(is_occasional, OCCASIONAL, REGULAR)),
            "change": scale * (_lasting(recent, noise * (size + CUSHION)) - typical),
            "least_change": scale * (reduce(np.minimum, _months(recent)) - typical),
            "sure_change": scale * np.minimum(ends - typical, arrays.mean(recent) - _established(past, is_income)),
            "swing": np.where(customers.among(*FALLS_ARE_ADVERSE), 0, scale * noise * size),
            "change_z": np.where(past_months >= MIN_PAST_MONTHS, np.nan_to_num(_as_normal(t, freedom)), 0),
        }

    # The clearest period in which every month is worse; and where none stands out, the plain one.
    periods = {period: over(period) for period in PERIODS}
    best, clearest = periods[PLAIN_PERIOD], np.ones(least.shape)
    for period, found in periods.items():
        is_clearer = (found["change_z"] > clearest) & is_lasting(found) & (found["past_months"] >= period)
        if period < PLAIN_PERIOD:
            is_clearer &= (customers.among(*SEEN_AT_ONCE) | (period > 1)) & _is_spread(customers, sign, period)
        best = {key: np.where(is_clearer, found[key], best[key]) for key in best}
        clearest = np.where(is_clearer, found["change_z"], clearest)
    return best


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
    saved = usual - np.fmax.reduce(others_recent, axis=-1)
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
    return replace(customers, amounts=amounts, routine=routine, spread=spread)


def fit_thresholds(sample: Budgets, reference: Baseline, study: Study) -> Array:
    """For each kind of series, the score that keeps the customers who pass any within the budget, with time reversed.

    The kinds have thresholds of their own so that erratic purchases don't hide a change in regular ones.
    """
    budget, negligible = study.settings.false_warning_budget, study.settings.negligible_change
    mirrored = backwards(sample, reference.season)
    # Only the active are judged, and to be active is itself to have spent something.
    mirrored = mirrored.take(np.flatnonzero(mirrored.routine[:, :2, -1].sum(axis=1) > 0))
    if not len(mirrored):
        return np.zeros(len(BUDGET_WEIGHTS))
    found = measure_change(mirrored, replace(reference, season=np.ones_like(reference.season)), negligible)
    is_budgeted = ~sample.among(*FALLS_ARE_ADVERSE, "debt", GAMBLING, "fees_taxes", *study.taxonomy.protected)
    scores = np.where(is_budgeted & is_lasting(found), found["change_z"], 0)
    highest = np.stack([np.where(found["kind"] == kind, scores, 0).max(axis=1) for kind in range(len(BUDGET_WEIGHTS))])
    ranked = -np.sort(-highest, axis=1)
    # The strictest thresholds come first, and each row lets a few more customers through.
    places = np.outer(np.arange(int(budget * len(mirrored)) + 1), BUDGET_WEIGHTS).astype(int)
    candidates = ranked[np.arange(len(ranked)), places]
    passed = (highest > candidates[..., None]).any(axis=1).sum(axis=1)
    return candidates[passed <= budget * len(mirrored)][-1]


def _months(values: Array) -> Array:
    """Month by month, because NumPy reduces a short last axis slowly."""
    return np.moveaxis(values, -1, 0)


def _split(values: Array, period: int) -> tuple[Array, Array]:
    """The months before the last `period`, and those. Both are padded with NaN in a short window."""
    padding = np.full((*values.shape[:-1], max(period + 1 - values.shape[-1], 0)), np.nan)
    padded = np.concatenate([padding, values], axis=-1) if padding.shape[-1] else values
    return padded[..., :-period], padded[..., -period:]


def _fit(sample: Budgets, study: Study) -> FitGroup:
    reference, negligible = baseline.fit_baseline(sample), study.settings.negligible_change
    thresholds = fit_thresholds(sample, reference, study)

    def fit_group(peers: Budgets, _: Model) -> Judge:
        latest = arrays.median(peers.amounts[..., -1], 0)

        def judge(group: Budgets) -> dict[str, Array]:
            found = measure_change(group, reference, negligible)
            return {
                "is_lasting": is_lasting(found),
                **_on_the_statement(group, found["period_months"]),
                "change_threshold": thresholds[found.pop("kind")],
                **{key: values for key, values in found.items() if key != "sure_change"},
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
        "change_z": "The evidence for an adverse change, as a normal score.",
        "change_threshold": "The change_z that keeps false warnings within the budget this month.",
        "offset_by": "How much less other spending, or more income, there was in every month, plus new reimbursements.",
        "peer_latest": "The peers' median amount this month.",
    },
    {"default": [Score("modified_z", "change_z", "greatest(change_threshold, 2)", "variable || '_change'")]},
)
