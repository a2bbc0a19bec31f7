"""The last months of each series against those before them, over the period in which they differ most clearly."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from nudge_core.anomalies.baseline import (
    MIN_NOISE,
    MIN_PAST_MONTHS,
    PLAIN_PERIOD,
    centre_and_variance,
    error_of_shift,
    logs,
    moderated,
    pulled_in,
)
from nudge_core.anomalies.habits import weigh_habits
from nudge_core.anomalies.peers import CUSHION
from nudge_core.numeric import arrays
from nudge_core.numeric.arrays import Array

# Each period, and what its evidence counts for: a short run of odd months is far commoner than independence implies.
PERIODS = {1: 0.5, 2: 0.9, 3: 1.0, 4: 1.0, 5: 1.0}
MIN_SPREAD_SHARE = 1 / 2
MIN_LASTING_SHARE = 1 / 4
MIN_LAST_SHARE = 1 / 10


@dataclass(frozen=True)
class Series:
    """A row for each customer and variable, signed so that more is worse. The first five end in an axis of months.

    `adjusted` and `least`, the negligible change, are fractions of `scale`. `steady` is on the scale that is judged.
    """

    adjusted: Array
    steady: Array
    amounts: Array
    spread: Array
    habits: Array
    habit_variance: Array
    has_habit: Array
    scale: Array
    least: Array
    prior_noise: Array
    prior_months: Array
    is_income: Array
    is_signed: Array
    is_spending: Array
    is_seen_at_once: Array

    def take(self, rows: Array) -> Series:
        return Series(*(values[rows] for values in vars(self).values()))


def _months(values: Array) -> Array:
    """Month by month, because NumPy reduces a short last axis slowly."""
    return values.T


def _split(values: Array, period: int) -> tuple[Array, Array]:
    """The months before the last `period`, and those. Both are padded with NaN in a short window."""
    padding = np.full((*values.shape[:-1], max(period + 1 - values.shape[-1], 0)), np.nan)
    padded = np.concatenate([padding, values], axis=-1) if padding.shape[-1] else values
    return padded[..., :-period], padded[..., -period:]


def _as_normal(t: Array, freedom: Array) -> Array:
    """The normal score that is as rare as Student's t (Wallace's approximation)."""
    return np.sign(t) * np.sqrt((freedom - 0.5) * np.log1p(t**2 / freedom))


def _highest(values: Array, count: int) -> list[Array]:
    """The `count` highest months of each row, in order. A missing month makes them all NaN."""
    highest = [np.full(len(values), -np.inf)] * count
    for month in _months(values):
        for place, held in enumerate(highest):
            highest[place], month = np.maximum(held, month), np.minimum(held, month)
    return highest


def _lasting(values: Array, allowance: Array) -> Array:
    """The mean, with the worst month no more than `allowance` beyond the next: one month is not a change."""
    months = _months(values)
    if len(months) == 1:
        return months[0]
    worst, second = _highest(values, 2)
    return (reduce(np.add, months) - np.maximum(worst - second - allowance, 0)) / len(months)


def _idle_months(past: Array) -> Array:
    """Once a steady expense has a past of its own, the months before it began are no part of its normal."""
    has_begun, has_paused, idle = np.zeros(len(past), bool), np.zeros(len(past), bool), np.zeros(len(past), np.int8)
    for month in _months(past):
        has_paused |= has_begun & (month == 0)
        has_begun |= np.abs(month) > 0
        idle += ~has_begun
    return idle * (~has_paused & (past.shape[1] - idle >= MIN_PAST_MONTHS))


def _established(past: Array, is_income: Array) -> Array:
    """The worst level that the customer has had for two months; or for three, since pay may have failed before.

    Coming back to it, after a time away or a spell of overtime, is no change.
    """
    _, second, third = _highest(np.fmax(past, -np.inf), 3)
    return np.where(is_income, third, second)


def _could_be_new(adjusted: Array, period: int) -> Array:
    """A quick test that every series which is past an established level passes, and few others."""
    past, recent = _split(adjusted, period)
    mean, as_bad, is_any_better = arrays.mean(recent), np.zeros(len(past), np.int8), np.zeros(len(past), bool)
    for month in _months(past):
        as_bad += (month >= mean) & (month != 0)
        is_any_better |= month < mean
    return is_any_better & (as_bad <= 2)


def _spread_beyond_its_share(series: Series, period: int) -> Array:
    """By recent month, not negative where the rise shows at the quieter pace too.

    A sofa paid in two parts, or a trip over a month's end, is in one half of each month. A habit is in both.
    """

    def rise(values: Array) -> Array:
        past, recent = _split(values, period)
        return recent - arrays.median(past)[:, None]

    return np.where(series.is_income[:, None], 0, rise(series.spread) - MIN_SPREAD_SHARE * rise(series.amounts))


def _add_habits(found: dict[str, Array], series: Series, period: int, is_worse_now: Array) -> None:
    """A rise gets the mean of the total's score and the joint one of purchases and prices, where that is higher.

    A quiet month doesn't end it if one of those is at a new level, and the last month still shows some of the rise.
    """
    rows = np.flatnonzero(series.has_habit & (found["change_z"] > 0))
    t, freedom, is_new = weigh_habits(*_split(series.habits[rows], period), series.habit_variance[rows])
    own, joint = found["change_z"][rows], np.hypot(*np.fmax(_as_normal(PERIODS[period] * t, freedom), 0).T)
    found["change_z"][rows] = np.maximum(own, (own + joint) / 2)
    found["is_lasting"][rows] |= is_new & is_worse_now[rows] & (period >= PLAIN_PERIOD)


def _over(series: Series, period: int) -> dict[str, Array]:
    (past, recent), (steady_past, steady_recent) = _split(series.adjusted, period), _split(series.steady, period)
    counts = np.arange(past.shape[1]) >= _idle_months(past)[:, None]
    past, steady_past = np.where(counts, past, np.nan), np.where(counts, steady_past, np.nan)
    # A bonus is no part of a steady income's noise. Spending has had its one-offs cut already.
    steady_past[series.is_income] = pulled_in(steady_past[series.is_income], MIN_NOISE / 2)
    past_months, typical = arrays.present(past), arrays.median(past)
    centre, variance = centre_and_variance(steady_past)
    variance, freedom = moderated(variance, past_months, series.prior_noise**2, series.prior_months)
    noise, size, scale = np.sqrt(variance).clip(min=MIN_NOISE), np.abs(typical), series.scale

    margin = np.where(series.is_signed, series.least, logs(size + series.least) - logs(size))
    shift = _lasting(steady_recent, noise) - centre
    error = error_of_shift(noise, period, past_months)
    t = PERIODS[period] * np.sign(shift) * np.maximum(np.abs(shift) - margin, 0) / error
    change = _lasting(recent, noise * (size + CUSHION)) - typical
    least, swing = reduce(np.minimum, _months(recent)) - typical, np.where(series.is_spending, noise * size, 0)
    # Each month has a good part of the change, but for an ordinary dip in the middle, and that part is new.
    ends = np.minimum(recent[:, 0], recent[:, -1]) - typical
    sure = np.minimum(np.minimum(least + swing, ends), arrays.mean(recent) - _established(past, series.is_income))
    lasts = sure > np.maximum(MIN_LASTING_SHARE * change, 0)
    # A month with less than half of it may be high by chance, beside a burst in the others.
    uneven = np.flatnonzero(lasts & series.is_spending & (sure <= change / 2))
    lasts[uneven] = arrays.mean(_spread_beyond_its_share(series.take(uneven), period)) >= 0
    found = {
        "period_months": np.full(len(past), period),
        "past_months": past_months,
        "noise": noise,
        "is_occasional": reduce(np.logical_or, _months(past == 0)),
        "change": scale * change,
        "least_change": scale * least,
        "swing": scale * swing,
        "is_lasting": lasts,
        "change_z": np.where(past_months >= MIN_PAST_MONTHS, np.nan_to_num(_as_normal(t, freedom)), 0),
    }
    _add_habits(found, series, period, is_worse_now=recent[:, -1] - typical > np.maximum(MIN_LAST_SHARE * change, 0))
    return found


def clearest_period(series: Series) -> dict[str, Array]:
    """The figures of the clearest period in which every month is worse; where none stands out, of the plain one."""

    def clearness(found: dict[str, Array]) -> Array:
        return np.where(found["is_lasting"] & (found["past_months"] >= found["period_months"]), found["change_z"], 0)

    best = _over(series, PLAIN_PERIOD)
    clearest = np.maximum(clearness(best), 1)
    for period in (period for period in PERIODS if period != PLAIN_PERIOD):
        rows = np.flatnonzero((series.is_seen_at_once | (period > 1)) & _could_be_new(series.adjusted, period))
        found = _over(tried := series.take(rows), period)
        is_clearer = clearness(found) > clearest[rows]
        if period < PLAIN_PERIOD:
            is_clearer &= (_spread_beyond_its_share(tried, period) >= 0).all(axis=1)
        for key, values in found.items():
            best[key][rows[is_clearer]] = values[is_clearer]
        clearest[rows[is_clearer]] = found["change_z"][is_clearer]
    return best
