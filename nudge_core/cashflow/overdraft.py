"""How much of the last half year an account spent below zero, and what that cost."""

import numpy as np

from nudge_core.cashflow.history import RECENT, History
from nudge_core.numeric import arrays
from nudge_core.numeric.arrays import Array


def overdrafts(history: History) -> dict[str, Array]:
    """The cost is the interest, and the fees beyond those of a month in credit.

    Banks charge in arrears, so the month after an overdraft counts too.
    """
    was_below = history.lowest < 0
    is_charged = was_below | np.pad(was_below[:, :-1], ((0, 0), (1, 0)))
    usual_fees = arrays.median(np.where(is_charged, np.nan, history.fees))
    usual_fees = np.where(np.isnan(usual_fees), np.nanmin(history.fees, axis=1), usual_fees)
    costs = (history.interest + np.maximum(history.fees - usual_fees[:, None], 0)) * is_charged
    days = history.days_below_zero[:, -RECENT:]
    return {
        "is_overdrawn": days[:, -1] > 0,
        "overdraft_months": (days > 0).sum(axis=1).astype(np.int32),
        "overdraft_days": np.nansum(days, axis=1).astype(np.int32),
        "covered_months": (was_below[:, -RECENT:] & (days == 0)).sum(axis=1).astype(np.int32),
        "overdraft_cost": np.nansum(costs[:, -RECENT:], axis=1),
    }
