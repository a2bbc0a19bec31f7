"""Recent months against the customer's own past, with the peers' change taken out."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from nudge_core.anomalies.interface import Detector, FitGroup, Judge, Score, Study
from nudge_core.anomalies.modified_z import Spread, fit_spread
from nudge_core.anomalies.peers import CUSHION, Budgets
from nudge_core.numeric import arrays
from nudge_core.numeric.arrays import Array, Model

# Two lengths, so that a trouble in its fifth month isn't taken for the customer's normal.
PERIODS = (3, 5)
MIN_PAST_MONTHS = 3
MIN_SEASON_PEERS = 15
MIN_SEASON_SHARE = 0.25
FALLS_ARE_ADVERSE = ("revenue", "result", "investments")
SIGNED = ("result", "investments")
MIN_NOISE = 0.04
# How many months of the customer's own the peers' noise counts for. Without one-offs, cards are much alike.
PRIOR_MONTHS = 8
CARD_PRIOR_MONTHS = 20
# However many peers have changed as well, a change of this many standard errors is not the norm.
MAX_PEER_CENTRE = 0.5
MAX_PEER_SCALE = 1.5
# Someone far steadier than their peers, or far more erratic, is so by nature and not by luck.
MAX_PRIOR_FACTOR = 4
MIN_OWN_SHARE = 0.8


@dataclass(frozen=True)
class ChangeReference:
    """The peers' seasonal index by variable and month, their usual noise, and the spread of their own changes."""

    season: Array
    noise: Array
    spread: Spread


def _are_enough(count: Array, peers: Budgets) -> Array:
    """Where few peers have a variable at all, those in trouble could be most of them, and would set the norm."""
    return count >= max(MIN_SEASON_PEERS, MIN_SEASON_SHARE * len(peers))


def _routine(customers: Budgets) -> Array:
    """A card takes the one-off purchases of every category, and they would be most of its noise."""
    amounts = customers.amounts.copy()
    amounts[:, customers.variables.index("card_expenses")] -= customers.card_one_offs
    return amounts


def seasonal_index(peers: Budgets) -> Array:
    """The median of each month over the same customer's typical month. NaN where almost nobody has anything."""
    amounts = _routine(peers)
    relative = arrays.ratio(amounts, arrays.median(amounts)[..., None], np.nan)
    index = np.where(_are_enough(arrays.present(relative, 0), peers), arrays.median(relative, 0), 1.0)
    index[np.isin(peers.variables, SIGNED)] = 1.0
    return np.where(index < 0.2, np.nan, index)


def fit_change(peers: Budgets, everyone: ChangeReference | None = None) -> ChangeReference:
    """Customers can be grouped together by the very change in question, so `everyone` bounds what counts as normal."""
    season = seasonal_index(peers)
    has_it = np.nansum(np.abs(peers.amounts), axis=-1) > 0
    _, noise = _centre_and_noise(_steadied(peers, _adjusted(peers, season)))
    noise = np.nan_to_num(arrays.median(np.where(has_it, noise, np.nan), axis=0))
    unit = Spread(np.zeros(len(noise)), np.ones(len(noise)))
    changes = measure_change(peers, ChangeReference(season, noise, unit))
    comparable = has_it & (changes["past_months"] >= MIN_PAST_MONTHS)
    spread = fit_spread(np.where(comparable, changes["change_z"], np.nan), floor=1.0)
    enough = _are_enough(comparable.sum(axis=0), peers)
    spread = Spread(
        np.where(enough, spread.centre.clip(0, MAX_PEER_CENTRE), 0),
        np.where(enough, spread.scale.clip(max=MAX_PEER_SCALE), 1),
    )
    if everyone is not None:
        spread = Spread(
            np.minimum(spread.centre, everyone.spread.centre), np.minimum(spread.scale, everyone.spread.scale)
        )
        noise = np.minimum(noise, 1.5 * everyone.noise)
    return ChangeReference(season, noise, spread)


def _adjusted(customers: Budgets, season: Array) -> Array:
    adjusted = _routine(customers) / season
    revenue, expenses, result = map(customers.variables.index, ("revenue", "expenses", "result"))
    adjusted[:, result] = adjusted[:, revenue] - adjusted[:, expenses]
    return adjusted


def _steadied(customers: Budgets, amounts: Array) -> Array:
    relative = amounts / customers.scale[:, None, None]
    return np.where(np.isin(customers.variables, SIGNED)[:, None], relative, np.log(np.maximum(relative, 0) + CUSHION))


def _centre_and_noise(values: Array) -> tuple[Array, Array]:
    """Mean and standard deviation with unusual months, such as a bonus or a new fridge, pulled in."""
    median = arrays.median(values)[..., None]
    reach = 1.8 * arrays.quantile(np.abs(values - median), 0.75)[..., None] + MIN_NOISE / 2  # about two deviations
    pulled = np.clip(values, median - reach, median + reach)
    centre = arrays.mean(pulled)
    # A few pulled-in months understate the deviation by about this factor.
    return centre, (1 + arrays.ratio(1.4, arrays.present(values))) * np.sqrt(
        arrays.mean((pulled - centre[..., None]) ** 2)
    )


def measure_change(customers: Budgets, reference: ChangeReference) -> dict[str, Array]:
    """Customers by variables. `change`, `least_change` and `change_z` are positive in the adverse direction."""
    sign = np.where(np.isin(customers.variables, FALLS_ARE_ADVERSE), -1.0, 1.0)[:, None]
    adjusted = _adjusted(customers, reference.season)
    steadied = sign * _steadied(customers, adjusted)
    is_income, is_card = (np.array(customers.variables) == variable for variable in ("revenue", "card_expenses"))
    prior_months = np.where(is_card, CARD_PRIOR_MONTHS, PRIOR_MONTHS)

    def lasting(values: Array) -> Array:
        """One large purchase is not a change. The card's are out already; elsewhere the worst month goes."""
        total, months = reduce(np.add, _months(values)), values.shape[-1]
        return np.where(is_card, total / months, (total - reduce(np.maximum, _months(values))) / (months - 1))

    def over(period: int) -> dict[str, Array]:
        (raw_past, raw_recent), (past, recent), (steady_past, steady_recent) = (
            _split(values, period) for values in (customers.amounts, sign * adjusted, steadied)
        )
        past_months, typical = arrays.present(past), arrays.median(past)
        centre, own_noise = _centre_and_noise(steady_past)
        # A few months say little about noise, so it is blended with the peers'. But incomes are either steady or
        # not, and the steady majority mustn't make a freelancer's lean months look like a drop.
        own_noise, weight = np.nan_to_num(own_noise), np.maximum(past_months - 1, 0)
        prior = np.minimum(reference.noise, MAX_PRIOR_FACTOR * np.maximum(own_noise, MIN_NOISE))
        noise = np.sqrt((weight * own_noise**2 + prior_months * prior**2) / (weight + prior_months))
        noise = np.maximum(np.maximum(noise, own_noise * np.where(is_income, 1, MIN_OWN_SHARE)), MIN_NOISE)
        z = (lasting(steady_recent) - centre) / (noise * np.sqrt(1 / period + arrays.ratio(1, weight)))
        return {
            "recent": arrays.mean(raw_recent),
            "recent_median": arrays.median(raw_recent),
            "usual": arrays.median(raw_past),
            "period_months": np.full(typical.shape, period),
            "past_months": past_months,
            "noise": noise,
            "change": lasting(recent) - typical,
            "least_change": reduce(np.minimum, _months(recent)) - typical,
            "change_z": np.where(past_months >= MIN_PAST_MONTHS, z, np.nan),
        }

    best = over(PERIODS[0])
    for period in PERIODS[1:]:
        longer = over(period)
        is_clearer = (longer["change_z"] > best["change_z"]) & (longer["past_months"] >= period)
        is_clearer &= longer["least_change"] > np.maximum(0.7 * best["least_change"], 0)
        best = {key: np.where(is_clearer, longer[key], best[key]) for key in best}
    return {**best, "change_z": reference.spread.score(best["change_z"])}


def _months(values: Array) -> Array:
    """Month by month, because NumPy reduces a short last axis slowly."""
    return np.moveaxis(values, -1, 0)


def _split(values: Array, period: int) -> tuple[Array, Array]:
    """The months before the last `period`, and those. Both are padded with NaN in a short window."""
    padding = np.full((*values.shape[:-1], max(period + 1 - values.shape[-1], 0)), np.nan)
    padded = np.concatenate([padding, values], axis=-1) if padding.shape[-1] else values
    return padded[..., :-period], padded[..., -period:]


def _fit(sample: Budgets, _: Study) -> FitGroup:
    everyone = fit_change(sample)

    def fit_group(peers: Budgets, _: Model) -> Judge:
        reference = everyone if peers is sample else fit_change(peers, everyone)
        latest = arrays.median(peers.amounts[..., -1], 0)
        return lambda group: {
            **measure_change(group, reference),
            "peer_latest": np.broadcast_to(latest, group.amounts.shape[:2]),
        }

    return fit_group


CHANGE = Detector(
    _fit,
    {
        "recent": "Monthly mean over the last period_months.",
        "recent_median": "Median month of the last period_months.",
        "usual": "Median month of the window before the period.",
        "period_months": "Length of the period that the figures cover, ending with this month.",
        "past_months": "Months before the period that the change is measured against.",
        "noise": "The customer's usual month-to-month swing, as a standard deviation of logarithms.",
        "change": "The adverse change from usual to recent, without the peers' change and without one peak.",
        "least_change": "The same as change, for the period's mildest month.",
        "change_z": "The adverse change in standard errors of the customer's own noise, as a modified z among peers.",
        "peer_latest": "The peers' median amount this month.",
    },
    {"default": [Score("modified_z", "change_z", "2.5", "variable || '_change'")]},
)
