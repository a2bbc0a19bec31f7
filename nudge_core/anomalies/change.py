"""Recent months against the customer's own past, with the peers' change taken out."""

from dataclasses import dataclass

import numpy as np

from nudge_core import arrays
from nudge_core.anomalies.modified_z import Spread, fit_spread
from nudge_core.anomalies.peers import Budgets
from nudge_core.arrays import Array

# Two lengths, so that a trouble in its fifth month isn't taken for the customer's normal.
PERIODS = (3, 5)
MIN_PAST_MONTHS = 3
MIN_SEASON_PEERS = 15
FALLS_ARE_ADVERSE = ("revenue", "result", "investments")
SIGNED = ("result", "investments")
# Amounts are compared as log(amount + CUSHION * scale): as ratios when large, and as differences when small.
CUSHION = 0.1
MIN_NOISE = 0.04
PRIOR_MONTHS = 5


@dataclass(frozen=True)
class ChangeReference:
    """The peers' seasonal index by variable and month, their usual noise, and the spread of their own changes."""

    season: Array
    noise: Array
    spread: Spread


def seasonal_index(peers: Budgets) -> Array:
    """The median of each month over the same customer's typical month. NaN where almost nobody has anything."""
    typical = arrays.median(peers.amounts)[..., None]
    relative = arrays.ratio(peers.amounts, typical, np.nan)
    index = np.where(arrays.present(relative, 0) >= MIN_SEASON_PEERS, arrays.median(relative, 0), 1.0)
    index[np.isin(peers.variables, SIGNED)] = 1.0
    return np.where(index < 0.2, np.nan, index)


def fit_change(peers: Budgets) -> ChangeReference:
    season = seasonal_index(peers)
    has_it = np.nansum(np.abs(peers.amounts), axis=-1) > 0
    _, noise = _centre_and_noise(_steadied(peers, _adjusted(peers, season)))
    noise = np.nan_to_num(arrays.median(np.where(has_it, noise, np.nan), axis=0))
    unit = Spread(np.zeros(len(noise)), np.ones(len(noise)))
    changes = measure_change(peers, ChangeReference(season, noise, unit))
    comparable = has_it & (changes["past_months"] >= MIN_PAST_MONTHS)
    spread = fit_spread(np.where(comparable, changes["change_z"], np.nan), floor=1.0)
    enough = comparable.sum(axis=0) >= MIN_SEASON_PEERS
    spread = Spread(np.where(enough, np.maximum(spread.centre, 0), 0), np.where(enough, spread.scale, 1))
    return ChangeReference(season, noise, spread)


def _adjusted(customers: Budgets, season: Array) -> Array:
    adjusted = customers.amounts / season
    revenue, expenses, result = map(customers.variables.index, ("revenue", "expenses", "result"))
    adjusted[:, result] = adjusted[:, revenue] - adjusted[:, expenses]
    return adjusted


def _steadied(customers: Budgets, amounts: Array) -> Array:
    relative = amounts / customers.scale[:, None, None]
    return np.where(np.isin(customers.variables, SIGNED)[:, None], relative, np.log(np.maximum(relative, 0) + CUSHION))


def _centre_and_noise(values: Array) -> tuple[Array, Array]:
    """Mean and standard deviation without the one most unusual month, such as a bonus or a new fridge."""
    count = arrays.present(values)
    distance = np.nan_to_num(np.abs(values - arrays.median(values)[..., None]))
    is_dropped = (np.arange(values.shape[-1]) == distance.argmax(axis=-1)[..., None]) & (count > 4)[..., None]
    kept = np.where(is_dropped, np.nan, values)
    centre = arrays.mean(kept)
    variance = arrays.ratio(np.nansum((kept - centre[..., None]) ** 2, axis=-1), arrays.present(kept) - 1, np.nan)
    # Dropping the extreme of n normal values shrinks their deviation by about this factor.
    return centre, np.sqrt(variance) * np.where(count > 4, 1 + 2 / np.maximum(count, 1), 1)


def measure_change(customers: Budgets, reference: ChangeReference) -> dict[str, Array]:
    """Customers by variables. `change`, `least_change` and `change_z` are positive in the adverse direction."""
    sign = np.where(np.isin(customers.variables, FALLS_ARE_ADVERSE), -1.0, 1.0)[:, None]
    adjusted = _adjusted(customers, reference.season)
    steadied = sign * _steadied(customers, adjusted)
    best = _over_period(customers.amounts, adjusted, steadied, sign, reference.noise, PERIODS[0])
    for period in PERIODS[1:]:
        longer = _over_period(customers.amounts, adjusted, steadied, sign, reference.noise, period)
        is_clearer = (longer["change_z"] > best["change_z"]) & (longer["least_change"] > 0.5 * best["least_change"])
        is_clearer &= (longer["past_months"] >= period) & (longer["least_change"] > 0)
        best = {key: np.where(is_clearer, longer[key], best[key]) for key in best}
    return {**best, "change_z": reference.spread.score(np.where(best["past_months"], best["change_z"], np.nan))}


def _over_period(
    raw: Array, adjusted: Array, steadied: Array, sign: Array, peer_noise: Array, period: int
) -> dict[str, Array]:
    def split(values: Array) -> tuple[Array, Array]:
        padded = np.concatenate([np.full((*values.shape[:-1], period), np.nan), values], axis=-1)
        return padded[..., min(period, values.shape[-1] - 1) : -period], padded[..., -period:]

    def without_peak(values: Array) -> Array:
        """The mean with the worst month lowered to the second worst: one large purchase is not a change."""
        ordered = np.sort(values)
        return (ordered.sum(axis=-1) - ordered[..., -1] + ordered[..., -2]) / period

    (raw_past, raw_recent), (past, recent) = split(raw), split(sign * adjusted)
    steady_past, steady_recent = split(steadied)
    past_months = arrays.present(past)
    centre, own_noise = _centre_and_noise(steady_past)
    # A few calm months may be luck, so noise is pulled up towards the peers'. An irregular customer keeps their own.
    own_noise, weight = np.nan_to_num(own_noise), np.maximum(past_months - 1, 0)
    blended = np.sqrt((weight * own_noise**2 + PRIOR_MONTHS * peer_noise**2) / (weight + PRIOR_MONTHS))
    error = np.maximum(np.maximum(own_noise, blended), MIN_NOISE) * np.sqrt(1 / period + arrays.ratio(1, past_months))
    usual, typical, recent_mean = arrays.median(raw_past), arrays.median(past), arrays.mean(raw_recent)
    return {
        "recent": recent_mean,
        "usual": usual,
        "period_months": np.full(usual.shape, period),
        "past_months": past_months,
        "change": np.minimum(without_peak(recent) - typical, sign[:, 0] * (recent_mean - usual)),
        "least_change": recent.min(axis=-1) - typical,
        "change_z": np.where(
            past_months >= MIN_PAST_MONTHS, np.nan_to_num((without_peak(steady_recent) - centre) / error), 0
        ),
    }


def trend_t(values: Array) -> Array:
    """The slope over its standard error. It sees a slow climb, which inflates the noise that `change_z` divides by."""
    slope, count = arrays.slope(values), arrays.present(values)
    steps = np.where(np.isnan(values), np.nan, np.arange(values.shape[-1]))
    steps -= arrays.mean(steps)[..., None]
    residuals = values - arrays.mean(values)[..., None] - slope[..., None] * steps
    variance = arrays.ratio(np.nansum(residuals**2, -1), (count - 2) * np.nansum(steps**2, -1), np.inf)
    return np.clip(slope / np.maximum(np.sqrt(variance), 1e-9), -999, 999)
