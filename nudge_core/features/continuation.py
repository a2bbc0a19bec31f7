"""Which run each of a month's charges continues, and what that makes of the run.

Runs and charges are NumPy records. Money is in whole millionths, and a run's `origin` is the row of its latest charge.
"""

import numpy as np
import pandas as pd

from nudge_core.features.cadences import CADENCES
from nudge_core.numeric.arrays import Array
from nudge_core.numeric.coded import MISSING

CHARGES_TO_CONFIRM = 3
# A price in another currency moves with the rate. A plan's may be raised, and a bill's may move by far more.
MAX_DRIFT, MAX_RAISE, MAX_BILL_FACTOR = 1.07, 1.5, 2.5
# No run has two charges within one of these stretches of a month, so a stretch is matched all at once.
STRETCH_DAYS, STRETCHES = 6, 5
NO_CADENCE, YEARLY = MISSING, list(CADENCES).index("yearly")
DAYS, LOW, HIGH, _ = np.array(list(CADENCES.values())).T
COUNTS = ("charges", "charges_at_price", "steady_charges", "price_changes", "twinned_charges")
# `price_until` is the month's last day with a charge at this price. A `previous_price` of 0 is none.
RUN = np.dtype(
    [("payee", np.uint64), ("cadence", np.int8), ("slack_days", float), ("is_alone", bool), ("is_sold_as_plan", bool)]
    + [(money, np.int64) for money in ("price", "total", "previous_price")]
    + [(whole, np.int32) for whole in ("origin", "streak_start", "last_charge", "price_until", *COUNTS)]
)


def _same_payee(runs: Array, charges: Array) -> tuple[Array, Array]:
    """Every pair of a run and a charge with one payee."""
    order = np.argsort(runs["payee"])
    starts, ends = (np.searchsorted(runs["payee"][order], charges["payee"], side) for side in ("left", "right"))
    charge = np.repeat(np.arange(len(charges)), ends - starts)
    return order[np.arange(len(charge)) + (ends - np.cumsum(ends - starts))[charge]], charge


def _cadence_of(gap: Array) -> Array:
    nearest = np.searchsorted(HIGH[:-1], gap)
    return np.where((gap >= LOW[nearest]) & (gap <= HIGH[nearest]), nearest, NO_CADENCE)


def _best_of_each(group: Array, rows: Array, *worse: Array) -> Array:
    """Of `rows`, each group's first when they are ordered by these."""
    rows = rows[np.lexsort([each[rows] for each in (*reversed(worse), group)])]
    return rows[np.diff(group[rows], prepend=-1) != 0]


def _continue(runs: Array, charges: Array) -> Array:
    """Each charge joins the run that it fits best, if that run has no better charge. The others begin runs."""
    run, charge = _same_payee(runs, charges)
    gap = charges["last_charge"][charge] - runs["last_charge"][run]
    cadence = np.where(runs["cadence"][run] == NO_CADENCE, _cadence_of(gap), runs["cadence"][run])
    is_timed = (gap >= STRETCH_DAYS) & (cadence != NO_CADENCE)
    run, charge, gap, cadence = (each[is_timed] for each in (run, charge, gap, cadence))

    was, now, period = runs.take(run), charges.take(charge), DAYS[cadence]
    slack, is_due = np.abs(gap - period), (gap >= LOW[cadence]) & (gap <= HIGH[cadence])
    factor = np.maximum(now["price"], was["price"]) / np.minimum(now["price"], was["price"])
    is_same, is_steady, is_plan = factor == 1, factor <= MAX_DRIFT, now["is_sold_as_plan"]
    is_alone, is_settled = was["is_alone"] & now["is_alone"], was["charges_at_price"] >= CHARGES_TO_CONFIRM
    may_have_moved = np.where(
        is_alone,
        np.where((period < 20) & ~is_settled, is_steady, factor <= MAX_BILL_FACTOR),
        # Among other purchases, only the very day tells a new price from a coincidence.
        (slack < 3) & (is_settled & (factor <= MAX_RAISE) | is_plan & is_steady),
    )
    # A plan that was paused, or whose day has moved, is still that plan. And its own price may be still to come.
    fits = np.where(
        is_same,
        is_due | is_settled & (gap > 0.7 * period),
        is_due & may_have_moved & (was["price_until"] < now["last_charge"]),
    )
    best = _best_of_each(charge, np.flatnonzero(fits), ~is_same, ~is_due, -was["charges"], gap, factor, was["price"])
    links = _best_of_each(run, best, factor, slack, now["last_charge"], now["price"])

    had_a_price = (was["charges_at_price"] >= 2) & (3 * was["price_changes"] < was["charges"]) | (cadence == YEARLY)
    had_a_price |= is_plan & (was["steady_charges"] >= CHARGES_TO_CONFIRM) & (factor > MAX_DRIFT**1.5)
    now["previous_price"] = np.where(is_same, was["previous_price"], had_a_price * was["price"])
    now["cadence"], now["is_alone"], now["streak_start"] = cadence, is_alone, was["streak_start"]
    now["total"] += was["total"]
    now["charges"] += was["charges"]
    now["twinned_charges"] += was["twinned_charges"]
    now["charges_at_price"] += is_same * was["charges_at_price"]
    now["steady_charges"] += is_steady * was["steady_charges"]
    now["price_changes"] = was["price_changes"] + ~is_same
    # It fades, so that one late charge isn't held against a run for good.
    now["slack_days"] = np.maximum(is_due * slack, 0.75 * was["slack_days"])
    return np.concatenate([np.delete(runs, run[links]), np.delete(charges, charge[links]), now.take(links)])


def continue_runs(runs: Array, charges: Array, first_day: int) -> Array:
    """The runs at the month's end. Each of `charges` is given as the run that it would begin."""
    is_idle = ~pd.Index(runs["payee"]).isin(charges["payee"])
    active, charges = runs.compress(~is_idle), charges.take(np.argsort(charges["payee"]))  # in order, to search quickly
    stretch = np.minimum((charges["last_charge"] - first_day) // STRETCH_DAYS, STRETCHES - 1)
    for number in range(STRETCHES):
        active = _continue(active, charges.compress(stretch == number))
    return np.concatenate([runs.compress(is_idle), active])
