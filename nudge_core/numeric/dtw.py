"""Dynamic time warping for many short series at once, in cached Numba kernels.

tslearn compiles its own in every process, which a routine month can't afford. Tests hold these equal to it.
Series are arrays of (series, months, variables).
"""

import numpy as np
from numba import njit

from nudge_core.numeric.arrays import Array
from nudge_core.numeric.threads import blocks, in_threads


@njit(cache=True, fastmath={"reassoc", "contract"})
def _accumulate(series: Array, centre: Array, band: int, table: Array) -> None:
    """Fill `table[i + 1, j + 1]` with the cheapest alignment that ends by pairing month i with the centre's j."""
    months = series.shape[0]
    for i in range(months):
        for j in range(max(0, i - band), min(months, i + band + 1)):
            cost = 0.0
            for variable in range(series.shape[1]):
                cost += (series[i, variable] - centre[j, variable]) ** 2
            table[i + 1, j + 1] = cost + min(table[i, j], table[i, j + 1], table[i + 1, j])


@njit(cache=True)
def _empty_table(months: int) -> Array:
    table = np.full((months + 1, months + 1), np.inf)
    table[0, 0] = 0.0
    return table


@njit(cache=True, nogil=True)
def _distances(series: Array, centres: Array, band: int) -> Array:
    table = _empty_table(series.shape[1])
    result = np.empty((len(series), len(centres)))
    for row in range(len(series)):
        for column in range(len(centres)):
            _accumulate(series[row], centres[column], band, table)
            result[row, column] = np.sqrt(table[-1, -1])
    return result


@njit(cache=True)
def _realign(series: Array, centre: Array, band: int) -> Array:
    table = _empty_table(series.shape[1])
    sums, counts = np.zeros_like(centre), np.zeros((len(centre), 1))
    for row in range(len(series)):
        _accumulate(series[row], centre, band, table)
        i = j = series.shape[1]
        while i > 0:
            for variable in range(series.shape[2]):
                sums[j - 1, variable] += series[row, i - 1, variable]
            counts[j - 1, 0] += 1
            if table[i - 1, j - 1] <= min(table[i - 1, j], table[i, j - 1]):
                i, j = i - 1, j - 1
            elif table[i, j - 1] <= table[i - 1, j]:
                j -= 1
            else:
                i -= 1
    return sums / counts


def _packed(series: Array) -> Array:
    return np.array(series, dtype=float, order="C")


def distances(series: Array, centres: Array, band: int) -> Array:
    """DTW from each series to each centre, matching months at most `band` apart (Sakoe and Chiba)."""
    centres = _packed(centres)
    return np.vstack(
        in_threads(lambda rows: _distances(_packed(series[rows]), centres, band), blocks(len(series), 256))
    )


def barycenter(series: Array, band: int, steps: int = 3) -> Array:
    """DTW barycenter averaging (Petitjean, Ketterlin and Gancarski, 2011), from the plain mean."""
    series = _packed(series)
    centre = series.mean(axis=0)
    for _ in range(steps):
        centre = _realign(series, centre, band)
    return centre
