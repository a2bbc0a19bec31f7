"""The distribution of next month's dip: learned from the bank's earlier months, or by a plain rule until then."""

from datetime import date

import numpy as np
import pyarrow as pa

from nudge_core.cashflow.forest import fit_quantile_forest, forest_quantiles
from nudge_core.cashflow.history import History
from nudge_core.cashflow.inputs import EXPECTED_DIP, MEAN_DIP
from nudge_core.months import YEAR, label, parse_month, shift
from nudge_core.numeric import arrays
from nudge_core.numeric.arrays import Array, Model

LEVELS = np.array([0.005, 0.01, *np.arange(1, 40) / 40, 0.99, 0.995])
MEDIAN = len(LEVELS) // 2
MIN_MONTHS = 6
MIN_EXAMPLES = 150
MAX_EXAMPLES = 10_000
TRAINING_MONTHS = 48
# A calendar month's effect is shrunk as if this many more examples had shown none.
SEASON_PRIOR = 10


def reason_to_fit(
    earlier: Model, month: date, months: int, examples: int, accounts: int, refit_months: int
) -> str | None:
    """`months` counts those with balances so far, and `examples` the forecasts whose outcome is known."""
    if months < MIN_MONTHS or examples < MIN_EXAMPLES:
        return None
    if not earlier:
        return "there is enough history for the first time"
    if months <= YEAR and months % 3 == 0:
        return "the first year is still filling"
    if accounts > 2 * earlier["accounts"]:
        return "there are twice as many accounts as at the last fit"
    if month >= shift(parse_month(earlier["fitted_in"]), refit_months):
        return f"the last fit is {refit_months} months old"
    return None


def matrix(column: pa.ChunkedArray) -> Array:
    """A column of equally long lists, of at least one row."""
    return column.combine_chunks().flatten().to_numpy().reshape(len(column), -1)


def fit_dips(outcomes: pa.Table, month: date, accounts: int, seed: int) -> Model:
    """Two forests, whose quantiles are averaged.

    One learns the dip itself, which suits accounts that are drawn on at whim. The other learns what is left after the
    account's own expectation, which suits regular ones, and reaches beyond the dips that the bank has seen.
    """
    inputs, calendar = matrix(outcomes["model_inputs"]), outcomes["calendar_month"].to_numpy() - 1
    dips = (outcomes["dip"].to_numpy() - outcomes["rare_dip"].to_numpy()) / outcomes["money_scale"].to_numpy()
    # An account that is emptied many times over by one transfer mustn't decide the splits.
    dips = np.clip(dips, 0, 2)
    seen = np.bincount(calendar, minlength=YEAR)
    season = np.bincount(calendar, dips - inputs[:, MEAN_DIP], YEAR) / (seen + SEASON_PRIOR)
    inputs = np.column_stack([inputs, season[calendar]])
    return {
        "fitted_in": label(month),
        "accounts": accounts,
        "examples": len(outcomes),
        "season": season,
        "whole": fit_quantile_forest(inputs, dips, seed),
        "rest": fit_quantile_forest(inputs, dips - inputs[:, EXPECTED_DIP], seed),
    }


def learned_dips(model: Model, history: History, inputs: Array) -> Array:
    """Each account's dip at each of LEVELS, in money, without rare bills."""
    inputs = np.column_stack([inputs, np.full(len(inputs), model["season"][shift(history.month, 1).month - 1])])
    rest = forest_quantiles(model["rest"], inputs, LEVELS) + inputs[:, [EXPECTED_DIP]]
    return (forest_quantiles(model["whole"], inputs, LEVELS) + np.maximum(rest, 0)) / 2 * history.scale[:, None]


def plain_dips(history: History) -> Array:
    """A logistic distribution around the median dip, the wider the less the account has shown."""
    deviation = arrays.mean(np.abs(history.dips - history.usual_dip[:, None]))
    spread = deviation + 0.2 * history.scale / history.months
    return np.maximum(history.usual_dip[:, None] + np.outer(spread, np.log(LEVELS / (1 - LEVELS))), 0)
