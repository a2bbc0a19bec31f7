"""Following a running balance through a month whose rows, within a day, are in no order.

A row leads from its balance less its amount to its balance. A day that began at B and moved by S ends at B + S, which
must be one of its rows' balances. Where it isn't, rows are missing, and the day ends where no row leads on.
Money is in whole units of the last decimal.
"""

import numpy as np
from numba import njit

from nudge_core.numeric.arrays import Array

UNKNOWN = np.iinfo(np.int64).min
MAX_WALKS = 100
FIELDS = (
    *("opening", "closing", "lowest", "lowest_day", "days_below_zero"),
    *("unexplained", "total_of_days", "breaks", "misfit"),
)


@njit(cache=True, nogil=True)
def _leeway(value: int, tenth: int) -> int:
    """A bank that prints only tenths rounds its amounts and its balances apart, so they may differ by two."""
    return 0 if value % tenth else 2 * tenth


@njit(cache=True, nogil=True)
def _agree(one: int, other: int, tenth: int) -> bool:
    return abs(one - other) <= min(_leeway(one, tenth), _leeway(other, tenth))


@njit(cache=True, nogil=True)
def _nearest(balance: Array, wanted: int) -> int:
    best = UNKNOWN
    for value in balance:
        if value != UNKNOWN and (best == UNKNOWN or (abs(value - wanted), value) < (abs(best - wanted), best)):
            best = value
    return best


@njit(cache=True, nogil=True)
def _links(amount: Array, balance: Array, tenth: int) -> tuple[dict[int, int], dict[int, int]]:
    """By balance: how many more rows lead to it than lead on from it, and the highest that one leads on to."""
    surplus, following = {UNKNOWN: 0}, {UNKNOWN: UNKNOWN}  # a row without a balance is no end
    for row, after in enumerate(balance):
        if after != UNKNOWN:
            before = after - amount[row]
            for value in range(after - _leeway(after, tenth), after + _leeway(after, tenth) + 1, tenth):
                surplus[value] = surplus.get(value, 0) + 1
            for value in range(before - _leeway(before, tenth), before + _leeway(before, tenth) + 1, tenth):
                surplus[value] = surplus.get(value, 0) - 1
                following[value] = max(following.get(value, UNKNOWN), after)
    return surplus, following


@njit(cache=True, nogil=True)
def _loose_end(amount: Array, balance: Array, start: int, tenth: int) -> int:
    """The balance that no row leads on from, and that the rows which follow from `start` don't reach."""
    (surplus, following), reached = _links(amount, balance, tenth), start
    for _ in range(len(balance)):
        reached = following.get(reached, reached)
    ends = balance.copy()
    for row, value in enumerate(balance):
        if value == reached or surplus[value] <= 0:
            ends[row] = UNKNOWN
    end = _nearest(ends, start + amount.sum())
    return _nearest(balance, start + amount.sum()) if end == UNKNOWN else end


@njit(cache=True, nogil=True)
def _walk(day: Array, amount: Array, balance: Array, opening: int, days: int, tenth: int, found: Array) -> int:
    """Fill `found` with the FIELDS of one account, and give the number of days that don't add up."""
    now, lowest, lowest_day, below, unexplained, total, breaks, first = opening, opening, 0, 0, 0, 0, 0, 0
    misfit = 0  # as `unexplained`, but one day doesn't cancel another
    for today in range(days):
        last = first
        while last < len(day) and day[last] == today:
            last += 1
        if last > first:
            amounts, balances = amount[first:last], balance[first:last]
            expected = now + amounts.sum()
            stated = _nearest(balances, expected)
            if stated != UNKNOWN and not _agree(stated, expected, tenth):
                stated = _loose_end(amounts, balances, now, tenth)
                unexplained, breaks = unexplained + stated - expected, breaks + 1
                misfit += abs(stated - expected)
            now = least = expected if stated == UNKNOWN else stated
            for value in balances:
                least = least if value == UNKNOWN else min(least, value)
            if least < lowest:
                lowest, lowest_day = least, today
        below, total, first = below + (now < 0), total + now, last
    # Rows that are dated in another order than they were booked break some days, and yet add up over the month.
    summed = opening + amount.sum()
    if unexplained and _links(amount, balance, tenth)[0].get(summed, 0) > 0:
        now, unexplained, misfit = summed, 0, 0
    found[0], found[1], found[2], found[3] = opening, now, lowest, lowest_day
    found[4], found[5], found[6], found[7], found[8] = below, unexplained, total, breaks, misfit
    return breaks


@njit(cache=True, nogil=True)
def _infer_opening(day: Array, amount: Array, balance: Array, days: int, tenth: int, found: Array) -> int:
    """Any row of the first day with a balance may be its last. The right one leaves the fewest days broken.

    A day of very many rows would take too many walks, so there it is one that no row leads on from.
    """
    stated = 0
    while balance[stated] == UNKNOWN:
        stated += 1
    first = last = stated
    while first and day[first - 1] == day[stated]:
        first -= 1
    while last < len(day) and day[last] == day[stated]:
        last += 1
    earlier, before = amount[:first].sum(), balance[first:last].copy()
    for row in range(first, last):
        before[row - first] -= 0 if balance[row] == UNKNOWN else amount[row]
    best = (days + 1, True, 0)
    moved, is_busy = amount[first:last].sum(), last - first > MAX_WALKS
    surplus = _links(amount[first:last], balance[first:last], tenth)[0]
    for closing in balance[first:last]:
        if closing != UNKNOWN:
            reckoned = closing - moved
            nearest = _nearest(before, reckoned)
            is_seen = _agree(nearest, reckoned, tenth)
            opening = (nearest if is_seen else reckoned) - earlier
            breaks = int(surplus[closing] <= 0) if is_busy else _walk(day, amount, balance, opening, days, tenth, found)
            tried = (breaks, not is_seen, opening)
            if tried < best:
                best = tried
    return best[2]


@njit(cache=True, nogil=True)
def follow_accounts(
    edges: Array, day: Array, amount: Array, balance: Array, opening: Array, days: int, tenth: int, found: Array
) -> None:
    """Fill in the FIELDS of each account, whose rows run from one of `edges` to the next, in order of day from 0.

    An account needs an opening balance or a row with one.
    """
    for account, start in enumerate(opening):
        rows = slice(edges[account], edges[account + 1])
        if start == UNKNOWN:
            start = _infer_opening(day[rows], amount[rows], balance[rows], days, tenth, found[account])
        _walk(day[rows], amount[rows], balance[rows], start, days, tenth, found[account])
