"""Holding the forecast to its word. Each month counts how every width of range and every margin would have done.

The next forecast uses the range that covered what is claimed, and the least margin that kept offers safe. The counts
are only ever of forecasts that were made before their outcome was known.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from nudge_core.cashflow.dips import LEVELS, MEDIAN, matrix
from nudge_core.cashflow.history import RECENT, YEAR
from nudge_core.cashflow.settings import CashflowSettings
from nudge_core.numeric.arrays import Array, Model

# An offer is the balance less the dip at this level, less a margin: a share of the mean of that and the scale.
OFFER_LEVEL = int(np.searchsorted(LEVELS, 0.95))
MARGINS = np.arange(101) / 100
# The least margin until a whole year's seasons and enough offers have been seen.
FIRST_MARGIN = 0.22
# The first year's offers were all for seasons that the model hadn't seen, so they count for less afterwards.
FIRST_YEAR_WEIGHT = 0.25
MIN_OFFERS = 200
# A new account hasn't shown its bills yet. It is offered nothing at first, then a share until it is half a year old.
MIN_OWN_MONTHS = 3
YOUNG_SHARE = 0.5
MEMORY = 0.95
RANGE_PRIOR = 30
HALF_A_CENT = 0.005


@dataclass(frozen=True)
class Calibration:
    """The range runs from LEVELS[`tail`] to as far from the other end."""

    tail: int
    margin: float


def offers(balance: Array, dips: Array, scale: Array, months: Array, margins: Array) -> Array:
    """A row for each account, and a column for each margin."""
    spare = np.maximum(balance - dips[:, OFFER_LEVEL], 0)
    trust = np.select([months < MIN_OWN_MONTHS, months < RECENT], [0, YOUNG_SHARE], 1)
    return np.floor(np.maximum(spare[:, None] - np.outer((spare + scale) / 2, margins), 0) * trust[:, None])


def count_outcomes(counts: Model, outcomes: pa.Table, months: int) -> Model:
    """`counts`, a month older, with last month's forecasts added. `months` counts those with balances so far."""
    if not len(outcomes):
        return counts
    dips, dip = matrix(outcomes["dip_quantiles"]), outcomes["dip"].to_numpy()[:, None]
    balance, scale, own_months = (outcomes[c].to_numpy() for c in ("balance", "money_scale", "history_months"))
    # The halved offers to new accounts would hide the risk of the others.
    offered = offers(balance, dips, scale, own_months, MARGINS) * (own_months >= RECENT)[:, None]
    is_covered = (dips[:, :MEDIAN] - HALF_A_CENT <= dip) & (dip <= dips[:, :MEDIAN:-1] + HALF_A_CENT)
    new = {
        "forecasts": len(dip),
        "covered": is_covered.sum(axis=0),
        "offered": (offered > 0).sum(axis=0),
        "overdrawn": ((offered > 0) & (offered > balance[:, None] - dip + HALF_A_CENT)).sum(axis=0),
    }
    weight = FIRST_YEAR_WEIGHT if months == YEAR + 1 else 1
    return {key: weight * (MEMORY * counts.get(key, 0) + value) for key, value in new.items()}


def calibrate(counts: Model, months: int, settings: CashflowSettings) -> Calibration:
    claimed = 1 - 2 * LEVELS[:MEDIAN]
    covered = (counts.get("covered", 0) + RANGE_PRIOR * claimed) / (counts.get("forecasts", 0) + RANGE_PRIOR)
    tail = int(np.abs(covered - settings.coverage).argmin())
    if not counts or counts["offered"][0] < MIN_OFFERS:
        return Calibration(tail, FIRST_MARGIN)
    margin = MARGINS[(counts["overdrawn"] <= settings.max_risk * counts["offered"]).argmax()]
    return Calibration(tail, float(margin if months > YEAR else max(margin, FIRST_MARGIN)))
