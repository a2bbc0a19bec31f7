"""Who each customer is compared with, and the amounts that are compared."""

from dataclasses import dataclass

import numpy as np

from nudge_core.features.series import Panel
from nudge_core.numeric import arrays
from nudge_core.numeric.arrays import Array
from nudge_core.taxonomy import AMOUNTS, Taxonomy

EVERYONE = -1
# Interest on a balance is not an income to judge spending by.
MIN_INCOME_TO_SPENDING = 0.25
RECURRING_MONTHS = 3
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


def panel_variables(taxonomy: Taxonomy) -> tuple[str, ...]:
    """The columns of `series` that the detectors read."""
    return (*budget_variables(taxonomy), "largest_card_purchase")


@dataclass(frozen=True)
class Budgets:
    """Customers by variables by months: the five amounts, then spending by category.

    `scale` is what an amount is material against: mean income, or mean spending where there is no income.
    `card_one_offs` is the part of each month's card spending that was a single purchase of a rare size.
    """

    variables: tuple[str, ...]
    amounts: Array
    card_one_offs: Array
    scale: Array
    has_income: Array
    stated_income: Array

    def __len__(self) -> int:
        return len(self.amounts)

    def __getitem__(self, variable: str) -> Array:
        return self.amounts[:, self.variables.index(variable)]

    def take(self, rows: Array) -> Budgets:
        parts = (self.amounts, self.card_one_offs, self.scale, self.has_income, self.stated_income)
        return Budgets(self.variables, *(part[rows] for part in parts))

    @property
    def months(self) -> Array:
        return arrays.present(self.amounts[:, 0])

    @property
    def spent(self) -> Array:
        """Spending by category, with a net refund as zero."""
        return np.maximum(self.amounts[:, len(AMOUNTS) :], 0)


def one_offs(largest: Array) -> Array:
    """How far each month's largest purchase is above a size that recurs. What comes back is a habit, and stays."""
    recurring = np.sort(np.nan_to_num(largest))[:, -RECURRING_MONTHS:][:, :1]
    return np.maximum(np.nan_to_num(largest) - recurring, 0)


def budgets(panel: Panel, joined_later: Array | None, min_scale: float = 0.0) -> Budgets:
    """The first month of those who `joined_later` than the data begins is left out, as it is seldom a whole one.

    None keeps every month, as the paper does.
    """
    since_joining = panel.months_since("first_month")
    partial = np.zeros(since_joining.shape, dtype=bool)
    if joined_later is not None:
        partial = (since_joining == 0) & joined_later[:, None]
        # Many open an account months before they live from it. Against that time, all spending would be a rise.
        has_spent = np.logical_or.accumulate(panel["expenses"] > 0, axis=1)
        was_idle = ((since_joining == 0) & ~has_spent).any(axis=1) & has_spent[:, -1]
        partial |= was_idle[:, None] & (has_spent.cumsum(axis=1) <= 1)
    amounts = np.where(partial[:, None, :], np.nan, panel.values[:, :-1])
    revenue, expenses = (np.nan_to_num(arrays.mean(amounts[:, AMOUNTS.index(v)])) for v in ("revenue", "expenses"))
    has_income = revenue > MIN_INCOME_TO_SPENDING * np.maximum(expenses, 0)
    return Budgets(
        variables=tuple(variable.removesuffix("_spent") for variable in panel.variables[:-1]),
        amounts=amounts,
        card_one_offs=one_offs(panel["largest_card_purchase"]),
        scale=np.maximum(np.where(has_income, revenue, expenses), max(min_scale, 0.01)),
        has_income=has_income,
        stated_income=panel.customers.income.to_numpy(dtype=float),
    )
