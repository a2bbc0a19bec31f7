"""Whether a rise shows in how often a customer buys, or in what their typical purchase costs.

A month's total swings with both, and with any one large payment. Each alone is steadier, so a change of habit stands
out in one of them where the total leaves it in doubt.
"""

from dataclasses import dataclass, replace

import numpy as np

from nudge_core.anomalies.baseline import MIN_PAST_MONTHS, MIN_PEERS, PLAIN_PERIOD, before_lately, centre_and_variance
from nudge_core.anomalies.peers import Budgets
from nudge_core.anomalies.periods import PERIODS, around, as_normal
from nudge_core.numeric import arrays
from nudge_core.numeric.arrays import Array

# Added to everyone's swing: twelve bills in twelve months don't make a thirteenth remarkable.
LEAST_NOISE = 0.1
PRIOR_MONTHS = 3


@dataclass(frozen=True)
class HabitNorms:
    """Of those who have the habit, by variable and measure: each month's `season`, and the usual `variance`."""

    season: Array
    variance: Array

    def without_season(self, customers: Budgets) -> Budgets:
        return replace(customers, habits=customers.habits - self.season)


def _has_habit(customers: Budgets) -> Array:
    """They bought in it in every month that we know of."""
    months = arrays.present(customers.habits[:, :, 0])
    return (months > MIN_PAST_MONTHS) & (months >= arrays.present(customers.routine))


def fit_habits(peers: Budgets) -> HabitNorms:
    habits = np.where(_has_habit(peers)[..., None, None], peers.habits, np.nan)
    swings = habits - arrays.mean(habits)[..., None]
    season = np.where(arrays.present(swings, 0) >= MIN_PEERS, arrays.median(swings, 0), 0)
    centre, variance = centre_and_variance(before_lately(habits - season))
    spreads = np.where(np.isnan(centre), np.nan, np.log(variance + LEAST_NOISE**2))
    return HabitNorms(season, np.exp(np.nan_to_num(arrays.mean(spreads, 0))))


def weigh_habits(customers: Budgets, prior_variance: Array, found: dict[str, Array]) -> dict[str, Array]:
    """`change_z` and `is_lasting` anew, for what was `found` in the totals. The habits are without their season.

    A rise has the mean of the total's score and the two measures' joint one, where that is higher. A quiet month
    doesn't end it if one measure is high in every month, and the last month's total is still above the usual.
    """
    at = np.nonzero(_has_habit(customers) & (found["change_z"] > 0))
    months, own_z = found["period_months"][at][:, None], found["change_z"][at]
    past, recent = around(customers.habits[at].astype(float), months)
    (centre, variance), past_months, level = centre_and_variance(past), arrays.present(past), arrays.mean(recent)
    own = np.maximum(past_months - 1, 0)
    noise = np.sqrt((own * variance + PRIOR_MONTHS * prior_variance[at[1]]) / (own + PRIOR_MONTHS) + LEAST_NOISE**2)
    error = noise * np.sqrt(1 / months + arrays.ratio(1, past_months))
    t = np.interp(months, list(PERIODS), list(PERIODS.values())) * (level - centre) / error
    joint = np.hypot(*np.fmax(as_normal(t, own + PRIOR_MONTHS), 0).T)
    is_high = (-arrays.highest(-recent) > centre + noise) & (level > arrays.highest(past)) & (months >= PLAIN_PERIOD)

    change_z, is_lasting = found["change_z"].copy(), found["is_lasting"].copy()
    change_z[at] = np.maximum(own_z, (own_z + joint) / 2)
    is_lasting[at] |= is_high.any(axis=1) & found["is_worse_now"][at]
    return {"change_z": change_z, "is_lasting": is_lasting}
