"""Whether a rise shows in how often a customer buys, or in what their typical purchase costs.

A month's total swings with both, and with any one large payment. Each alone is steadier, so a change of habit stands
out in one of them where the total leaves it in doubt.
"""

from dataclasses import dataclass

import numpy as np

from nudge_core.anomalies.baseline import (
    MIN_PAST_MONTHS,
    MIN_PEERS,
    before_lately,
    centre_and_variance,
    error_of_shift,
    moderated,
)
from nudge_core.anomalies.peers import Budgets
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


def has_habit(customers: Budgets) -> Array:
    """They bought in it in every month that we know of."""
    months = arrays.present(customers.habits[:, :, 0])
    return (months > MIN_PAST_MONTHS) & (months >= arrays.present(customers.routine))


def fit_habits(peers: Budgets) -> HabitNorms:
    habits = np.where(has_habit(peers)[..., None, None], peers.habits, np.nan)
    swings = habits - arrays.mean(habits)[..., None]
    season = np.where(arrays.present(swings, 0) >= MIN_PEERS, arrays.median(swings, 0), 0)
    centre, variance = centre_and_variance(before_lately(habits - season))
    spreads = np.where(np.isnan(centre), np.nan, np.log(variance + LEAST_NOISE**2))
    return HabitNorms(season, np.exp(np.nan_to_num(arrays.mean(spreads, 0))))


def weigh_habits(past: Array, recent: Array, prior_variance: Array) -> tuple[Array, Array, Array]:
    """Of rows with the two measures: their t-statistics, the degrees of freedom, and whether one is at a new level.

    That is, above its ordinary swing in each recent month, and on average above every earlier one.
    """
    (centre, variance), past_months, level = centre_and_variance(past), arrays.present(past), arrays.mean(recent)
    variance, freedom = moderated(variance, past_months, prior_variance, PRIOR_MONTHS)
    noise = np.sqrt(variance + LEAST_NOISE**2)
    rise, error = level - centre, error_of_shift(noise, recent.shape[-1], past_months)
    # One monthly shop in place of four, or daily fares in place of a pass, is the same spending.
    offset = np.minimum(rise + error, 0)[:, ::-1]
    is_new = (arrays.lowest(recent) + offset > centre + noise) & (level > arrays.highest(past))
    return (rise + offset) / error, freedom, is_new.any(axis=1)
