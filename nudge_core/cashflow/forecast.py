"""Next month's lowest balance for each account, and the row that speaks for each customer."""

from datetime import date

import numpy as np
import pyarrow as pa

from nudge_core import sql
from nudge_core.cashflow.calibration import Calibration, calibrate, offers
from nudge_core.cashflow.columns import FORECAST_COLUMNS
from nudge_core.cashflow.dips import LEVELS, MEDIAN, learned_dips, plain_dips
from nudge_core.cashflow.history import RECENT, History, account_history
from nudge_core.cashflow.inputs import model_inputs
from nudge_core.cashflow.overdraft import overdrafts
from nudge_core.cashflow.schedule import find_shortfall, plan_month
from nudge_core.cashflow.settings import CashflowSettings
from nudge_core.months import shift
from nudge_core.numeric import arrays
from nudge_core.numeric.arrays import Array, Model

MONEY = ("lowest_balance", "lowest_from", "lowest_to", "safe_to_save", "payment", "overdraft_cost")
# From this chance of a shortfall on, nobody is told to save.
STRETCHED_CHANCE = 0.2
MIN_PAYMENTS = 0.5  # a month, of an account that is paid from


def _chance_above(dips: Array, amount: Array) -> Array:
    """The chance that the dip exceeds `amount`, between the LEVELS at which it is known."""
    above, rows = (dips <= amount[:, None]).sum(axis=1), np.arange(len(dips))
    low, high = np.maximum(above - 1, 0), np.minimum(above, len(LEVELS) - 1)
    part = arrays.ratio(amount - dips[rows, low], dips[rows, high] - dips[rows, low])
    level = LEVELS[low] + part * (LEVELS[high] - LEVELS[low])
    return np.select([amount < 0, above == len(LEVELS)], [1, 0], 1 - level)


def _lists(matrix: Array) -> pa.Array:
    return pa.ListArray.from_arrays(np.arange(len(matrix) + 1, dtype=np.int32) * matrix.shape[1], matrix.ravel())


def forecast_accounts(
    con: sql.Connection, history: History, upcoming: sql.Table, model: Model, calibration: Calibration
) -> pa.Table:
    """Without a `model`, by the plain rule. The result also has all that is needed to learn from it next month."""
    schedule, balance = plan_month(con, history, upcoming), history.balance
    inputs = model_inputs(history, schedule)
    dips = np.round(
        (learned_dips(model, history, inputs) if model else plain_dips(history)) + schedule.rare_dip[:, None], 2
    )
    # Nobody overdraws a deposit that they have emptied.
    is_a_deposit = (arrays.mean(history.payments[:, -RECENT:]) < MIN_PAYMENTS) & (schedule.committed_dip == 0)
    dips = np.where((is_a_deposit & (balance >= 0))[:, None], np.minimum(dips, balance[:, None]), dips)
    lowest = balance - dips[:, MEDIAN]
    offer = offers(balance, dips, history.scale, history.months, np.array([calibration.margin]))[:, 0]
    columns = {
        **{column: history.accounts[column] for column in ("customer_id", "account_id", "closing_balance")},
        "lowest_balance": lowest,
        "lowest_from": balance - dips[:, -1 - calibration.tail],
        "lowest_to": balance - dips[:, calibration.tail],
        "shortfall_chance": np.round(_chance_above(dips, balance), 3),
        "safe_to_save": np.minimum(offer, np.floor(np.maximum(balance - schedule.dip, 0))),
        **find_shortfall(history, schedule, lowest),
        **overdrafts(history),
        "history_months": history.months.astype(np.int32),
        "recent_payments": np.nansum(history.payments[:, -RECENT:], axis=1).astype(np.int32),
        "usual_dip": history.usual_dip,
        "rare_dip": schedule.rare_dip,
        "money_scale": history.scale,
        "model_inputs": _lists(inputs),
        "dip_quantiles": _lists(dips),
    }
    return pa.table(columns)


def customer_forecasts(con: sql.Connection, accounts: pa.Table, month: date) -> pa.Table:
    """One row for each customer: for the account that they pay from most, unless another is about to fall short.

    An account that only ever pays interest is a loan, however far below zero it is.
    """
    kind = f"DECIMAL(18, {accounts.schema.field('closing_balance').type.scale})"
    return sql.query(
        con,
        f"""
        WITH judged AS (
            SELECT * EXCLUDE (model_inputs, dip_quantiles) REPLACE ({", ".join(f"{c}::{kind} AS {c}" for c in MONEY)}),
                bool_or(is_overdrawn OR shortfall_chance >= {STRETCHED_CHANCE}) OVER everything AS is_stretched,
                max((overdraft_months, overdraft_days, overdraft_cost::{kind})) FILTER (is_overdrawn)
                    OVER everything AS worst
            FROM accounts WHERE recent_payments > 0 OR closing_balance >= 0
            WINDOW everything AS (PARTITION BY customer_id)
        )
        SELECT {", ".join(FORECAST_COLUMNS)} FROM (
            SELECT * REPLACE (
                if(is_stretched, 0, safe_to_save)::{kind} AS safe_to_save, coalesce(worst[1], 0) AS overdraft_months,
                coalesce(worst[2], 0) AS overdraft_days, coalesce(worst[3], 0)::{kind} AS overdraft_cost
            ), {sql.literal(shift(month, 1))} AS forecast_month
            FROM judged
        )
        QUALIFY row_number() OVER (
            PARTITION BY customer_id
            ORDER BY lowest_balance < least(closing_balance, 0) DESC, recent_payments DESC, account_id
        ) = 1
        ORDER BY customer_id
        """,
        accounts=accounts,
    )


def plain_forecasts(con: sql.Connection, balances: sql.Table, upcoming: sql.Table, month: date) -> pa.Table:
    """Each customer's row by the plain rule, where no earlier forecasts are kept to learn from."""
    history, first = account_history(con, balances, month), calibrate({}, 0, CashflowSettings())
    return customer_forecasts(con, forecast_accounts(con, history, upcoming, {}, first), month)
