"""Cached Numba loops for what NumPy does slowly: statistics of many short rows, and grouping within a customer.

Tests hold each equal to NumPy or pandas. Importing Numba takes a while, so callers import this when they need it.
"""

import numpy as np
from numba import njit, types
from numpy.typing import NDArray

# One signature serves every layout, so that each loop is compiled once.
ROWS = types.Array(types.float64, 2, "A", readonly=True)
CODES = types.Array(types.int32, 1, "A", readonly=True)


@njit((ROWS,), cache=True, nogil=True)
def moments(rows: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """How many values of each row are present, their mean and their sum."""
    counts, means, totals = np.empty(len(rows), np.int64), np.empty(len(rows)), np.empty(len(rows))
    for row in range(len(rows)):
        count, total = 0, 0.0
        for column in range(rows.shape[1]):
            if not np.isnan(rows[row, column]):
                count += 1
                total += rows[row, column]
        counts[row], means[row], totals[row] = count, total / count if count else np.nan, total
    return counts, means, totals


@njit((ROWS,), cache=True, nogil=True)
def lines(rows: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """Each row's least-squares slope per step, its sum of squared residuals, and that of its centred steps."""
    counts, means, _ = moments(rows)
    slopes, residuals, spreads = np.zeros(len(rows)), np.zeros(len(rows)), np.zeros(len(rows))
    for row in range(len(rows)):
        middle = cross = spread = 0.0
        for step in range(rows.shape[1]):
            middle += 0 if np.isnan(rows[row, step]) else step
        middle /= max(counts[row], 1)
        for step in range(rows.shape[1]):
            if not np.isnan(rows[row, step]):
                cross += (step - middle) * (rows[row, step] - means[row])
                spread += (step - middle) ** 2
        slopes[row], spreads[row] = cross / spread if spread else 0.0, spread
        for step in range(rows.shape[1]):
            if not np.isnan(rows[row, step]):
                residuals[row] += (rows[row, step] - means[row] - slopes[row] * (step - middle)) ** 2
    return slopes, residuals, spreads


@njit((ROWS, types.float64, types.boolean), cache=True, nogil=True)
def quantiles(rows: NDArray, q: float, is_sorted: bool) -> NDArray:
    """Of the values that are present. Its own sort has no branches, and is quick only for short rows."""
    result, ordered = np.full(len(rows), np.nan), np.empty(rows.shape[1])
    for row in range(len(rows)):
        last = -1
        for column in range(rows.shape[1]):
            value = rows[row, column]
            if not np.isnan(value):
                last += 1
                for place in range(0 if is_sorted else last):
                    ordered[place], value = min(ordered[place], value), max(ordered[place], value)
                ordered[last] = value
        if last >= 0:
            low, high = ordered[int(q * last)], ordered[int(np.ceil(q * last))]
            result[row] = low + (high - low) * (q * last - int(q * last))
    return result


@njit((CODES, CODES, types.int64), cache=True, nogil=True)
def number_pairs(person: NDArray, code: NDArray, width: int) -> tuple[NDArray, NDArray]:
    """Each row's group of equal person and code, and each group's first row.

    Rows are in order of person, and codes run from -1 to `width` - 1.
    """
    groups, firsts, count = np.empty(len(person), np.int64), np.empty(len(person), np.int64), 0
    latest = np.full(width + 1, -1)
    for row in range(len(person)):
        if latest[code[row]] < 0 or person[firsts[latest[code[row]]]] != person[row]:
            latest[code[row]], firsts[count] = count, row
            count += 1
        groups[row] = latest[code[row]]
    return groups, firsts[:count]


@njit((CODES, CODES, CODES, CODES, types.int64), cache=True, nogil=True)
def find_pairs(person: NDArray, code: NDArray, known_person: NDArray, known_code: NDArray, width: int) -> NDArray:
    """For each row, the known row of equal person and code, or -1. Both are as `number_pairs` takes them."""
    found, latest = np.empty(len(person), np.int64), np.full(width + 1, -1)
    known = np.searchsorted(known_person, person[0]) if len(person) else 0
    for row in range(len(person)):
        while known < len(known_person) and known_person[known] <= person[row]:
            latest[known_code[known]] = known
            known += 1
        candidate = latest[code[row]]
        found[row] = candidate if candidate >= 0 and known_person[candidate] == person[row] else -1
    return found
