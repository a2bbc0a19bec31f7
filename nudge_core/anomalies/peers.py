"""Who each customer is compared with, and the amounts that are compared."""

from dataclasses import dataclass, replace

import numpy as np

from nudge_core.features.budget_parts import GAMBLING
from nudge_core.numeric import arrays
from nudge_core.numeric.arrays import Array
from nudge_core.taxonomy import AMOUNTS, Taxonomy

EVERYONE = -1
# Amounts are compared as log(amount + CUSHION * scale): as ratios when large, and as differences when small.
CUSHION = 0.1


def pool_segments(values: Array, segments: Array, min_peers: int) -> dict[int, Array]:
    """The rows that are each segment's peers: its own, and the nearest segments' until there are `min_peers`."""
    ids, sizes = np.unique(segments, return_counts=True)
    centres = np.array([values[segments == segment].mean(axis=0) for segment in ids]).reshape(-1, values.shape[1])
    pools = {EVERYONE: np.arange(len(segments))}
    for index, distances in enumerate(arrays.squared_distances(centres, centres)):
        distances[index] = -1
        nearest_first = np.argsort(distances, kind="stable")
        enough = np.searchsorted(sizes[nearest_first].cumsum(), min_peers) + 1
        pools[int(ids[index])] = np.flatnonzero(np.isin(segments, ids[nearest_first[:enough]]))
    return pools


def budget_variables(taxonomy: Taxonomy) -> tuple[str, ...]:
    return AMOUNTS + tuple(f"{category}_spent" for category in taxonomy.spending)


@dataclass(frozen=True)
class Budgets:
    """Customers by variables by months: the five amounts, spending by category, and by default gambling.

    `amounts` are as the statement has them. `routine` is what a warning may rest on: paced income, and spending
    without one-offs or anything protected. `spread` is that at each month's quieter pace. `scale` is what
    an amount is material against: mean income, or mean spending where there is no income. `habits` has two rows of
    months for each variable: the logarithm of the number of routine purchases, and the mean one of their prices.
    """

    variables: tuple[str, ...]
    amounts: Array
    routine: Array
    spread: Array
    scale: Array
    has_income: Array
    stated_income: Array
    habits: Array

    def __len__(self) -> int:
        return len(self.amounts)

    def __getitem__(self, variable: str) -> Array:
        return self.amounts[:, self.variables.index(variable)]

    def among(self, *variables: str) -> Array:
        """Which of the variables are these."""
        return np.isin(self.variables, variables)

    def with_min_scale(self, least: float) -> Budgets:
        return replace(self, scale=np.maximum(self.scale, least))

    def take(self, rows: Array) -> Budgets:
        parts = (self.amounts, self.routine, self.spread, self.scale, self.has_income, self.stated_income, self.habits)
        return Budgets(self.variables, *(part[rows] for part in parts))

    @property
    def months(self) -> Array:
        return arrays.present(self.amounts[:, 0])

    @property
    def spent(self) -> Array:
        """Spending by category, with a net refund as zero."""
        return np.maximum(self.amounts[:, len(AMOUNTS) : -1 if GAMBLING in self.variables else None], 0)
