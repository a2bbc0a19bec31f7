"""Next month day by day: the payments that are expected, and the rest of a usual month spread evenly between them."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from nudge_core import sql
from nudge_core.cashflow.history import RECENT, History
from nudge_core.months import shift
from nudge_core.numeric import arrays
from nudge_core.numeric.arrays import Array

# A payment is named as the cause if it is this share of the fall, or as large as the shortfall.
MIN_CAUSE_SHARE = 0.25
TIPPING_DAYS = 2


@dataclass(frozen=True)
class Schedule:
    """`path` is the change since the month began, at each day's end. `rare_dip` is what rare bills add to its fall."""

    payments: pa.Table
    path: Array
    rare_dip: Array
    committed_dip: Array

    @property
    def dip(self) -> Array:
        return _dip(self.path)


def _dip(path: Array) -> Array:
    return -path.min(axis=1, initial=0)


def plan_month(con: sql.Connection, history: History, upcoming: sql.Table) -> Schedule:
    """A payment is rare if it doesn't come every month, so that the account's usual months don't show it."""
    payments = sql.query(
        con,
        """
        SELECT position, day(expected_on) - 1 AS day, amount::DOUBLE AS amount, is_rare, merchant, category, subcategory
        FROM upcoming JOIN accounts USING (customer_id, account_id) WHERE instrument = 'account' ORDER BY ALL
        """,
        upcoming=upcoming,
        accounts=history.accounts,
    )
    position, day, amount, is_rare = (payments[c].to_numpy() for c in ("position", "day", "amount", "is_rare"))
    days = (shift(history.month, 2) - shift(history.month, 1)).days

    def running(is_counted: Array) -> Array:
        daily = np.zeros((len(history.accounts), days))
        np.add.at(daily, (position, day), amount * is_counted)
        return daily.cumsum(axis=1)

    income, bills, rare = (
        running(~is_rare & (amount > 0)),
        running(~is_rare & (amount < 0)),
        running(is_rare & (amount < 0)),
    )
    other_in = np.maximum(arrays.median(history.money_in[:, -RECENT:]) - income[:, -1], 0)
    other_out = np.maximum(arrays.median(history.money_out[:, -RECENT:]) + bills[:, -1], 0)
    usual = income + bills + np.outer(other_in - other_out, np.arange(1, days + 1) / days)
    return Schedule(payments, usual + rare, _dip(usual + rare) - _dip(usual), _dip(income + bills))


def find_shortfall(history: History, schedule: Schedule, lowest: Array) -> dict[str, pa.Array]:
    """Where `lowest` is below zero: the day on which that begins or deepens, and the payment behind it, if one is."""
    balance, path = history.balance, schedule.path
    is_below = (balance[:, None] + path < 0) & (balance[:, None] >= 0)
    usual_day = np.minimum(arrays.median(history.lowest_day[:, -RECENT:]).astype(int), path.shape[1]) - 1
    day = np.where(
        is_below.any(axis=1), is_below.argmax(axis=1), np.where(schedule.dip > 0, path.argmin(axis=1), usual_day)
    )

    position, due, amount = (schedule.payments[column].to_numpy() for column in ("position", "day", "amount"))
    least = np.minimum(MIN_CAUSE_SHARE * (balance - lowest), -lowest)
    rows = np.flatnonzero((lowest[position] < 0) & (due <= day[position]) & (-amount > np.maximum(least[position], 0)))
    is_tipping = due[rows] >= day[position[rows]] - TIPPING_DAYS
    rows = rows[np.lexsort((amount[rows], ~is_tipping, position[rows]))]
    owners, firsts = np.unique(position[rows], return_index=True)
    chosen = np.full(len(balance), -1)
    chosen[owners] = rows[firsts]
    cause = schedule.payments.take(pa.array(chosen, mask=chosen < 0))
    return {
        "shortfall_on": pa.array(np.datetime64(shift(history.month, 1)) + day, pa.date32(), mask=lowest >= 0),
        "payment": pa.array(-cause["amount"].to_numpy(), from_pandas=True),
        **{column: cause[column] for column in ("merchant", "category", "subcategory")},
    }
