"""A customer's own seasons: a summer without pay, or a Christmas far dearer than their peers'.

The window holds each calendar month once, so such a season looks like a change every year. The year before tells.
"""

from collections.abc import Mapping

import numpy as np

from nudge_core import sql
from nudge_core.anomalies.change import FALLS_ARE_ADVERSE
from nudge_core.anomalies.peers import Budgets, budget_variables
from nudge_core.anomalies.periods import MIN_LASTING_SHARE, PERIODS, PLAIN_PERIOD
from nudge_core.features.series import Panel, build_panel
from nudge_core.months import YEAR, month_range, shift
from nudge_core.numeric import arrays
from nudge_core.numeric.arrays import Array
from nudge_core.taxonomy import Taxonomy

# The longest period a year ago, and the months that led up to it.
MONTHS = max(PERIODS) + PLAIN_PERIOD


def a_year_before(con: sql.Connection, series: sql.Table, now: Panel, taxonomy: Taxonomy) -> Panel:
    """The same customers in the MONTHS that ended a year ago. `series` has those months, as far as there are any."""
    last = shift(now.months[-1], -YEAR)
    months = month_range(shift(last, 1 - MONTHS), last)
    return build_panel(con, series, now.customers, months, budget_variables(taxonomy))


def is_seasonal(own: Budgets, found: Mapping[str, Array], last_year: Panel | None) -> Array:
    """By customer and variable: the same months of last year brought a lasting change too, to about the same level."""
    seasonal = np.zeros(found["change"].shape, bool)
    if last_year is None:
        return seasonal
    # Gambling is the last variable, and has no season that excuses it.
    cells = np.nonzero((found["is_lasting"] & (found["change"] > 0))[:, : len(last_year.variables)])
    sign, change = np.where(own.among(*FALLS_ARE_ADVERSE), -1, 1)[cells[1]], found["change"][cells]
    then = sign[:, None] * last_year.values[cells]
    before_the_end = np.arange(MONTHS)[::-1] - found["period_months"][cells][:, None]
    season = np.where(before_the_end < 0, then, np.nan)
    before = arrays.median(np.where((before_the_end >= 0) & (before_the_end < PLAIN_PERIOD), then, np.nan))
    had_changed = arrays.lowest(season) - before > MIN_LASTING_SHARE * change
    seasonal[cells] = had_changed & (sign * found["recent"][cells] - arrays.mean(season) < change / 2)
    return seasonal


def debt_a_year_ago(own: Budgets, last_year: Panel | None) -> Array:
    """The most that two months of that time each took. Payments that come back to it after a pause are no new debt."""
    if last_year is None:
        return np.zeros(len(own))
    return np.sort(np.nan_to_num(last_year.values[:, own.variables.index("debt")]))[:, -2]
