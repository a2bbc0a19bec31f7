"""What a customer's months are compared with: the peers' season, and the peers as a prior for their own noise."""

from dataclasses import dataclass

import numpy as np

from nudge_core.anomalies.peers import CUSHION, Budgets
from nudge_core.numeric import arrays
from nudge_core.numeric.arrays import Array
from nudge_core.taxonomy import AMOUNTS

MIN_PEERS = 15
MIN_PAST_MONTHS = 3
SIGNED = ("result", "investments")
MIN_NOISE = 0.04
PLAIN_PERIOD = 3
# An unusual month counts as no farther from the median than this many of the customer's own swings.
REACH = 2.5


@dataclass(frozen=True)
class Baseline:
    """What the peers say of each variable.

    `season` is their index by month, and `coupling` how far it moves with the rest of a customer's spending. `noise` is
    the prior for a customer's own, and counts as `prior_months` of theirs.
    """

    season: Array
    coupling: Array
    noise: Array
    prior_months: Array


def seasonal_index(peers: Budgets) -> Array:
    """How each month compares with the same customers' other months. NaN where almost nobody has anything."""
    amounts, enough = np.maximum(peers.routine, 0), max(MIN_PEERS, len(peers) / 4)
    regular = arrays.ratio(amounts, arrays.median(amounts)[..., None], np.nan)
    anyone = arrays.ratio(amounts, arrays.mean(amounts)[..., None], np.nan)
    # The median is deaf to those in trouble, but is zero for what most people buy in only some months. And where few
    # have a variable at all, those in trouble could be most of them.
    pooled = arrays.mean(anyone, axis=0)
    pooled = np.where(arrays.present(anyone, 0) >= enough, arrays.ratio(pooled, arrays.median(pooled)[:, None], 1), 1)
    is_regular = arrays.present(regular, 0).max(axis=-1, keepdims=True) >= enough
    index = np.where(is_regular & (arrays.present(regular, 0) >= MIN_PEERS), arrays.median(regular, 0), pooled)
    index[peers.among(*SIGNED)] = 1.0
    # Others' bonus is no reason to expect one.
    index[peers.among("revenue")] = np.minimum(index[peers.among("revenue")], 1.0)
    return np.where(index < 0.2, np.nan, index)


def without_season(customers: Budgets, season: Array) -> Array:
    """Routine amounts as fractions of scale."""
    adjusted = customers.routine / season / customers.scale[:, None, None]
    revenue, expenses, result = map(customers.variables.index, ("revenue", "expenses", "result"))
    adjusted[:, result] = adjusted[:, revenue] - adjusted[:, expenses]
    return adjusted


def logs(fractions: Array) -> Array:
    return np.log(np.maximum(fractions, 0) + CUSHION)


def steadied(customers: Budgets, adjusted: Array) -> tuple[Array, Array]:
    """Each variable on the scale on which it is judged, and for a category, how unusual all other spending was."""
    is_category = np.arange(len(customers.variables)) >= len(AMOUNTS)
    rest = logs(adjusted[:, customers.among("expenses")] - adjusted)
    rest = np.nan_to_num(rest - arrays.median(rest)[..., None]) * is_category[:, None]
    return np.where(customers.among(*SIGNED)[:, None], adjusted, logs(adjusted)), rest


def pulled_in(values: Array, noise: float = 0.0) -> Array:
    """With unusual months, such as a bonus or a time away, moved towards the rest."""
    median = arrays.median(values)[..., None]
    reach = REACH * (arrays.quantile(np.abs(values - median), 0.75) + noise)[..., None]
    return np.clip(values, median - reach, median + reach)


def centre_and_variance(values: Array) -> tuple[Array, Array]:
    centre, months = arrays.mean(values), arrays.present(values)
    return centre, np.nan_to_num(arrays.mean((values - centre[..., None]) ** 2)) * arrays.ratio(months, months - 1)


def moderated(variance: Array, months: Array, prior: Array, prior_months: Array | int) -> tuple[Array, Array]:
    """A customer's variance over `months`, pooled with a prior that counts as `prior_months`, and its freedom."""
    own = np.maximum(months - 1, 0)
    return (own * variance + prior_months * prior) / (own + prior_months), own + prior_months


def error_of_shift(noise: Array, recent_months: int, past_months: Array) -> Array:
    return noise * np.sqrt(1 / recent_months + arrays.ratio(1, past_months))


def before_lately(values: Array) -> Array:
    """Without the last months, or the troubles in them would pass for ordinary noise."""
    return values[..., : max(values.shape[-1] - PLAIN_PERIOD, MIN_PAST_MONTHS + 1)]


def fit_baseline(peers: Budgets) -> Baseline:
    season = seasonal_index(peers)
    adjusted = without_season(peers, season)
    values, rest = steadied(peers, adjusted)
    has_it = (arrays.total(np.abs(adjusted)) > 0) & (peers.months > MIN_PAST_MONTHS)[:, None]

    def among(figures: Array) -> Array:
        return np.where(has_it, figures, np.nan)

    swing = np.nan_to_num(values - arrays.mean(values)[..., None])
    slopes = arrays.ratio(arrays.total(swing * rest), arrays.total(rest**2), np.nan)
    coupling = np.nan_to_num(arrays.median(among(slopes), axis=0)).clip(0, 1)
    past = before_lately(values - coupling[:, None] * rest)
    _, variance = centre_and_variance(pulled_in(past, MIN_NOISE))
    months = arrays.present(past)
    has_it &= (arrays.total(np.abs(adjusted[..., : past.shape[-1]])) > 0) & (months > MIN_PAST_MONTHS)
    spread = among(np.log(np.maximum(variance, MIN_NOISE**2)))
    centre, freedom = arrays.mean(spread, axis=0), arrays.mean(among(months - 1.0), axis=0)
    # The logarithm of a variance with d degrees of freedom is too low by 1 / d, and varies by 2 / d. What is left is
    # real difference between people, and the more of it there is, the less the peers say about any one of them.
    between = arrays.mean((spread - centre) ** 2, axis=0) - 2 / freedom
    return Baseline(
        season,
        coupling,
        noise=np.nan_to_num(np.exp((centre + 1 / freedom) / 2), nan=MIN_NOISE),
        prior_months=np.nan_to_num(1 + 2 / np.maximum(between, 0.1), nan=1.0),
    )
