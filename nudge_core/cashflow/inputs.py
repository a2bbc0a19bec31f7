"""What the model sees of an account: its own last year and next month's payments, in units of its `scale`."""

import numpy as np

from nudge_core.cashflow.history import RECENT, History
from nudge_core.cashflow.schedule import Schedule
from nudge_core.numeric import arrays
from nudge_core.numeric.arrays import Array

# The columns that the model's code refers to.
MEAN_DIP, EXPECTED_DIP = 0, 1


def expected_dip(history: History) -> Array:
    """People take more out of a fuller account. This is each one's own line for that, shrunk towards flat."""
    opening = history.opening - arrays.mean(history.opening)[:, None]
    dips = history.dips - arrays.mean(history.dips)[:, None]
    spread = np.nansum(opening**2, axis=1) + (arrays.mean(history.money_out) / 2) ** 2
    slope = np.clip(arrays.ratio(np.nansum(opening * dips, axis=1), spread), 0, 1)
    return np.maximum(arrays.mean(history.dips) + slope * (history.balance - arrays.mean(history.opening)), 0)


def model_inputs(history: History, schedule: Schedule) -> Array:
    dips, lowest, usual_dip = history.dips, history.lowest, history.usual_dip
    usual_low = arrays.median(lowest[:, -RECENT:])

    def known(values: Array, otherwise: Array) -> Array:
        return np.where(np.isnan(values), otherwise, values)

    # The oldest month is next month a year ago.
    amounts = (
        *(arrays.mean(dips), expected_dip(history), usual_dip, dips[:, -1], known(dips[:, -2], usual_dip)),
        *(known(dips[:, 0], usual_dip), np.nanmax(dips, axis=1), np.nanmin(dips[:, -RECENT:], axis=1)),
        *(arrays.mean(history.money_out), arrays.median(history.money_out[:, -RECENT:]), history.money_out[:, -1]),
        *(arrays.mean(history.money_in), history.money_in[:, -1], history.balance),
        *(schedule.dip - schedule.rare_dip, schedule.committed_dip),
    )
    levels = (
        *(lowest[:, -1], usual_low, arrays.median(lowest), np.nanmin(lowest, axis=1), known(lowest[:, 0], usual_low)),
        *(arrays.mean(history.closing), history.opening[:, -1], history.mean[:, -1]),
    )
    used = np.minimum(dips / np.maximum(history.opening, 0.01), 3)
    relative = np.column_stack([*amounts, *(history.balance - level for level in levels)]) / history.scale[:, None]
    return np.column_stack([relative, arrays.median(used), np.nanmax(used, axis=1), history.months]).astype(np.float32)
