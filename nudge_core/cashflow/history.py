"""The accounts to forecast, each with its last year of balances as arrays."""

from dataclasses import dataclass
from datetime import date

import numpy as np
import pyarrow as pa

from nudge_core import sql
from nudge_core.months import YEAR, shift
from nudge_core.numeric import arrays
from nudge_core.numeric.arrays import Array

RECENT = 6
MAX_IDLE_MONTHS = 2
FIGURES = {
    "opening": "opening_balance",
    "closing": "closing_balance",
    "lowest": "lowest_balance",
    "mean": "mean_balance",
    "money_in": "money_in",
    "money_out": "money_out",
    "lowest_day": "day(lowest_on)",
    "days_below_zero": "days_below_zero",
    "interest": "interest_paid",
    "fees": "fees_paid",
    "payments": "payments",
}


@dataclass(frozen=True)
class History:
    """Each array has a row for each of `accounts` and a column for each month up to `month`, NaN where unknown."""

    month: date
    accounts: pa.Table
    opening: Array
    closing: Array
    lowest: Array
    mean: Array
    money_in: Array
    money_out: Array
    lowest_day: Array
    days_below_zero: Array
    interest: Array
    fees: Array
    payments: Array

    @property
    def balance(self) -> Array:
        return self.closing[:, -1]

    @property
    def dips(self) -> Array:
        """How far each month fell below its opening balance. This is what is forecast."""
        return self.opening - self.lowest

    @property
    def months(self) -> Array:
        return arrays.present(self.closing)

    @property
    def usual_dip(self) -> Array:
        return arrays.median(self.dips[:, -RECENT:])

    @property
    def turnover(self) -> Array:
        return arrays.mean(self.money_in + self.money_out) / 2

    @property
    def scale(self) -> Array:
        """The money within reach in a month. In this unit, rich and poor accounts are alike."""
        return np.maximum(np.maximum(self.balance, 0) + self.turnover, 0.01)


def account_history(con: sql.Connection, balances: sql.Table, month: date) -> History:
    """`balances` are those of the year to `month`, with their `month`.

    Cards and idle accounts aren't forecast, nor are balances that don't follow their amounts.
    """
    accounts = sql.query(
        con,
        f"""
        SELECT customer_id, account_id, closing_balance,
            row_number() OVER (ORDER BY customer_id, account_id) - 1 AS position
        FROM balances WHERE month = {sql.literal(month)} AND instrument = 'account' AND is_credible
            AND last_moved_in >= {sql.literal(shift(month, -MAX_IDLE_MONTHS))}
        ORDER BY position
        """,
        balances=balances,
    )
    rows = sql.query(
        con,
        f"""
        SELECT position, {YEAR - 1} - date_diff('month', month, {sql.literal(month)}) AS step,
            {", ".join(f"{figure}::DOUBLE AS {name}" for name, figure in FIGURES.items())}
        FROM balances JOIN (SELECT customer_id, account_id, position FROM accounts) USING (customer_id, account_id)
        WHERE step BETWEEN 0 AND {YEAR - 1}
        """,
        balances=balances,
        accounts=accounts,
    )
    figures = np.full((len(FIGURES), len(accounts), YEAR), np.nan)
    figures[:, rows["position"].to_numpy(), rows["step"].to_numpy()] = [rows[name].to_numpy() for name in FIGURES]
    return History(month, accounts, *figures)
