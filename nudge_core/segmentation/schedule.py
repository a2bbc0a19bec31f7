"""When a model is searched for, refitted, or only applied."""

from datetime import date
from enum import StrEnum, auto

import numpy as np
import pandas as pd

from nudge_core.months import label, parse_month, shift
from nudge_core.numeric import arrays
from nudge_core.numeric.arrays import Array, Model
from nudge_core.segmentation.clustering import MIN_CUSTOMERS

DRIFT_BINS = 10


class Step(StrEnum):
    """What a month does to a model. A stored plan has the plain text, which compares equal."""

    SEARCH = auto()
    REFIT = auto()
    ASSIGN = auto()


def _is_old(plan: Model, month: date, months: int) -> bool:
    return month >= shift(parse_month(plan["fitted_in"]), months)


def plan_fit(
    earlier: Model | None,
    month: date,
    *,
    window_is_full: bool,
    customers: int,
    refit_months: int = 12,
    filling_refit_months: int = 1,
    has_drifted: bool = False,
    search_requested: bool = False,
) -> Model:
    """This month's `step` and the `reason` for it. `earlier` is last month's plan."""
    searched = bool(earlier and earlier["searched"])
    step = Step.REFIT
    if search_requested:
        step, reason = Step.SEARCH, "a search was requested"
    elif window_is_full and not searched and customers >= MIN_CUSTOMERS:
        step, reason = Step.SEARCH, "the window is full for the first time"
    elif earlier is None or (
        not earlier["window_is_full"] and (window_is_full or _is_old(earlier, month, filling_refit_months))
    ):
        reason = "the window is still filling"
    elif has_drifted:
        reason = "customers have drifted since the last fit"
    elif customers > 2 * earlier["customers"]:
        reason = "there are twice as many customers as at the last fit"
    elif _is_old(earlier, month, refit_months):
        reason = f"the last fit is {refit_months} months old"
    else:
        return {**earlier, "step": Step.ASSIGN, "reason": f"the fit of {earlier['fitted_in']} still serves"}
    return {
        "step": step,
        "reason": reason,
        "fitted_in": label(month),
        "customers": customers,
        "window_is_full": window_is_full,
        "searched": searched or (step == Step.SEARCH and window_is_full),
    }


def _bin_shares(values: Array, edges: Array) -> Array:
    counts = np.bincount(np.searchsorted(edges, values), minlength=DRIFT_BINS) + 0.5
    return counts / counts.sum()


def fit_drift(features: pd.DataFrame) -> Model:
    """The deciles of each mean. A year's mean has no season in it, which a trend has."""
    columns = [column for column in features if column.endswith("_mean")]
    values = features[columns].to_numpy(dtype=float)
    edges = np.column_stack([arrays.quantile(values, q / DRIFT_BINS, axis=0) for q in range(1, DRIFT_BINS)])
    shares = np.array([_bin_shares(column, edge) for column, edge in zip(values.T, edges, strict=True)])
    return {"columns": np.array(columns), "edges": edges, "shares": shares, "customers": len(features)}


def measure_drift(reference: Model, features: pd.DataFrame) -> tuple[float, str]:
    """The largest population stability index among the means, less what sampling alone gives, and its column."""
    indices = []
    for column, edges, before in zip(reference["columns"], reference["edges"], reference["shares"], strict=True):
        now = _bin_shares(features[column].to_numpy(), edges)
        indices.append(((now - before) * np.log(now / before)).sum())
    chance = (DRIFT_BINS - 1) * (1 / max(len(features), 1) + 1 / max(reference["customers"], 1))
    return round(max(float(max(indices)) - chance, 0.0), 6), str(reference["columns"][np.argmax(indices)])
