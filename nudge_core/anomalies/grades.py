"""How each purchase departs from its customer's earlier months, graded in a few levels, 0 being ordinary.

Millions of purchases share a few thousand patterns of levels, and the levels can be read out as a reason.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from nudge_core.features.fingerprints import SUMS
from nudge_core.features.purchases import BLOCKS, DAY, Purchases
from nudge_core.numeric import arrays
from nudge_core.numeric.arrays import Array
from nudge_core.numeric.coded import MISSING, Coded, rows_by_person
from nudge_core.numeric.threads import blocks, in_threads

MIN_EARLIER_PURCHASES = 20
MIN_SPREAD = 50
PRIOR_PURCHASES = 3
NEVER_SEEN = 3
BURST_SECONDS = 20 * 60
BURST_SIZES = (3, 4, 6)
RUN_SIZES = (1, 2, 4)
LEVELS = 5
SIGNS = {
    "size": "large for this customer",
    "size_for_kind": "large for this kind of shop",
    "kind": "a kind of shop that they seldom or never use",
    "daypart": "an unusual time of day",
    "way": "an unusual way of paying",
    "place": "an unusual place",
    "burst": "one of several purchases within minutes",
    "run": "one of several unusual purchases within a day",
}


@dataclass(frozen=True)
class Graded:
    """The purchases of customers with enough history: the row of each, and its levels as one number."""

    row: Array
    pattern: Array


def levels_of(patterns: Array) -> Array:
    """A row of levels, in the order of SIGNS, for each pattern."""
    return np.column_stack(np.unravel_index(patterns, (LEVELS,) * len(SIGNS)))


def _level(values: Array, *steps: float) -> Array:
    return np.add.reduce([values > step for step in steps], dtype=np.int8)


class _Habits:
    """One block of the customers' earlier purchases. Arrays by value end with a row for one that was never seen."""

    def __init__(self, rows: pa.Table, block: str, purchases: Purchases) -> None:
        person = Coded.of(rows["customer_id"]).among(purchases.customer.labels)
        code = Coded.of(rows["value"]).among(purchases.blocks[block].labels)
        sums = np.array([rows[c].to_numpy() for c in SUMS], float)
        people = len(purchases.customer.labels)
        self.totals = np.array([np.bincount(person + 1, each, people + 1)[1:] for each in sums])
        self._has_any = self.totals[0] > 0
        used = rows_by_person(person, (person != MISSING) & (code != MISSING))
        self.sums = np.hstack([sums.take(used, axis=1), np.zeros((3, 1))])
        self.rarity = np.append(_level(self.totals[0, person[used]] / sums[0, used], 20, 100), np.int8(NEVER_SEEN))
        self._known = person[used], code[used], len(purchases.blocks[block].labels)

    def find(self, person: Array, code: Array) -> tuple[Array, Array]:
        """Each purchase's row, and its rarity. A new value is rare only in a column that the history has."""
        from nudge_core.numeric.kernels import find_pairs

        row = find_pairs(person, code, *self._known)
        return row, self.rarity[row] * ((code != MISSING) & self._has_any.take(person))


def grade_purchases(purchases: Purchases, habits: pa.Table | None) -> Graded:
    """`habits` must cover only earlier months."""
    if habits is None:
        return Graded(purchases.row[:0], np.zeros(0, dtype=int))
    habits = habits.combine_chunks()
    of_block = Coded.of(habits["block"]).among(pa.array(BLOCKS))
    rows = {block: habits.filter(of_block == index) for index, block in enumerate(BLOCKS)}
    known = dict(zip(BLOCKS, in_threads(lambda block: _Habits(rows.pop(block), block, purchases), BLOCKS), strict=True))
    count, total, squares = known["kind"].totals
    centres = arrays.ratio(total, count)
    spreads = np.sqrt(np.maximum(arrays.ratio(squares, count) - centres**2, MIN_SPREAD**2))

    def grade(rows: slice) -> Array:
        person, size = purchases.customer.codes[rows], purchases.size[rows]
        found = {block: known[block].find(person, purchases.blocks[block].codes[rows]) for block in BLOCKS}
        rarity = {block: grades for block, (_, grades) in found.items()}
        centre, spread = centres[person], spreads[person]
        # The kind's own mean and spread, pulled towards the customer's.
        n, kind_sum, kind_squares = known["kind"].sums.take(found["kind"][0], axis=1)
        kind_centre = (kind_sum + PRIOR_PURCHASES * centre) / (n + PRIOR_PURCHASES)
        scatter = kind_squares - kind_sum**2 / np.maximum(n, 1) + PRIOR_PURCHASES * spread**2
        # Small fares come in runs, in new places and at odd hours: that is travel, not fraud.
        counts = ~(purchases.is_transport[rows] & (size <= centre + spread / 2))
        return np.array(
            [
                _level((size - centre) / spread, 1, 1.75, 2.5, 3.25),
                _level((size - kind_centre) / np.sqrt(scatter / (n + PRIOR_PURCHASES)), 1.25, 2, 3),
                counts * rarity["kind"],
                counts * rarity["daypart"],
                counts * np.maximum(rarity["channel"], rarity["entry_mode"]),
                np.maximum(rarity["state"], rarity["country"]),
                counts,
            ]
        )

    *levels, place, counts = np.hstack(in_threads(grade, blocks(len(purchases.row), 65_536)))
    place[_stays(purchases, np.flatnonzero(place))] = 0
    burst = _bursts(purchases, (counts > 0) & (purchases.blocks["daypart"].codes != MISSING))
    pattern = np.zeros(len(burst), dtype=np.int32)
    levels.append(counts * place)
    for level in (*levels, burst, _runs(purchases, np.max(levels, axis=0) >= 2)):
        pattern = pattern * LEVELS + level
    has_history = (count >= MIN_EARLIER_PURCHASES)[purchases.customer.codes]
    return Graded(purchases.row[has_history], pattern[has_history])


def _stays(purchases: Purchases, rows: Array) -> Array:
    """Those of `rows` in a place where their customer bought for over a day, and so was staying."""
    spot = [coded.codes[rows] for coded in (purchases.customer, purchases.blocks["state"], purchases.blocks["country"])]
    seconds = pd.Series(purchases.second[rows]).groupby(spot)
    return rows[seconds.transform("max") - seconds.transform("min") > DAY]


def _moments(purchases: Purchases, wanted: Array) -> Array:
    """Each customer on a stretch of one time line, far from the others."""
    return (purchases.customer.codes[wanted].astype(np.int64) << 34) + purchases.second[wanted]


def _distinct(moments: Array) -> Array:
    """In order. `np.unique` hashes them first, which takes several times as long."""
    ordered = np.sort(moments)
    return ordered[np.diff(ordered, prepend=ordered[:1] - 1) > 0]


def _runs(purchases: Purchases, is_unusual: Array) -> Array:
    """Grade how many other unusual purchases are within a day of each. One is chance; a stolen card is used again."""
    own = _moments(purchases, is_unusual)
    moments, runs = _distinct(own), np.zeros(len(is_unusual), dtype=np.int8)
    others = np.searchsorted(moments, own + DAY, "right") - np.searchsorted(moments, own - DAY) - 1
    runs[is_unusual] = np.digitize(others, RUN_SIZES)
    return runs


def _bursts(purchases: Purchases, counted: Array) -> Array:
    """Grade how many distinct moments of purchase the customer has around each one. An order's lines share one."""
    own = _moments(purchases, counted)
    moments = _distinct(own)
    near = np.ones(len(moments), dtype=np.int8)
    for apart in range(1, max(BURST_SIZES)):
        is_close = moments[apart:] - moments[:-apart] <= BURST_SECONDS
        near[apart:] += is_close
        near[:-apart] += is_close
    crowded = near >= min(BURST_SIZES)
    burst = np.zeros(len(counted), dtype=np.int8)
    burst[counted] = np.append(np.digitize(near[crowded], BURST_SIZES), 0)[pd.Index(moments[crowded]).get_indexer(own)]
    return burst
