"""A quantile regression forest (Meinshausen, 2006): fitted by scikit-learn, stored as arrays, applied by a kernel.

Each leaf keeps the distribution of the outcomes that fell into it, so one model gives the median, the range and the
chance of passing any amount, and these never contradict each other.
"""

import numpy as np
from numba import njit

from nudge_core.numeric.arrays import Array, Model

TREES = 40
MIN_LEAF = 5
MAX_LEAVES = 300
# The shares of the training outcomes at which distributions are kept: closer together towards the ends.
GRID = (1 - np.cos(np.linspace(0, np.pi, 64))) / 2


def fit_quantile_forest(inputs: Array, outcomes: Array, seed: int) -> Model:
    from sklearn.ensemble import ExtraTreesRegressor

    forest = ExtraTreesRegressor(
        TREES, min_samples_leaf=MIN_LEAF, max_leaf_nodes=MAX_LEAVES, max_features=0.5, random_state=seed
    ).fit(inputs, outcomes)
    grown = [estimator.tree_ for estimator in forest.estimators_]
    roots = np.cumsum([0, *(tree.node_count for tree in grown)])[:-1]
    feature = np.concatenate([tree.feature for tree in grown]).astype(np.int8)  # negative at a leaf
    pairs = [np.column_stack([tree.children_left, tree.children_right]) for tree in grown]
    children = np.vstack([pair + root for pair, root in zip(pairs, roots, strict=True)]).astype(np.int32)
    children[feature < 0] = np.arange((feature < 0).sum())[:, None]  # a leaf's row of `shares`

    # A value that many outcomes share, like no dip at all, stands twice, so that nothing is smeared up to it.
    values, counts = np.unique(np.quantile(outcomes, GRID, method="nearest"), return_counts=True)
    grid = np.repeat(values, np.minimum(counts, 2))
    counted = np.zeros(((feature < 0).sum(), len(grid)))
    places = np.searchsorted(grid, outcomes)
    places = np.where(grid[places] == outcomes, np.searchsorted(grid, outcomes, side="right") - 1, places)
    np.add.at(counted, (children[forest.apply(inputs) + roots, 0], places[:, None]), 1)
    shares = counted.cumsum(axis=1) / counted.sum(axis=1, keepdims=True)
    return {
        "roots": roots,
        "children": children,
        "feature": feature,
        "threshold": np.concatenate([tree.threshold for tree in grown]),
        "grid": grid,
        "shares": np.round(255 * shares).astype(np.uint8),
    }


@njit(cache=True, nogil=True)
def _quantiles(
    inputs: Array,
    levels: Array,
    roots: Array,
    children: Array,
    feature: Array,
    threshold: Array,
    grid: Array,
    shares: Array,
) -> Array:
    below = np.zeros((len(inputs), len(grid)), np.uint16)
    for root in roots:
        for row in range(len(inputs)):
            node = root
            while feature[node] >= 0:
                node = children[node, int(inputs[row, feature[node]] > threshold[node])]
            leaf, total = shares[children[node, 0]], below[row]
            for point in range(len(grid)):
                total[point] += leaf[point]
    found = np.empty((len(inputs), len(levels)))
    for row in range(len(inputs)):
        point = 0
        for column, level in enumerate(levels):
            wanted = level * 255 * len(roots)
            while below[row, point] < wanted:
                point += 1
            found[row, column] = grid[point]
            if point:
                part = (below[row, point] - wanted) / (below[row, point] - below[row, point - 1])
                found[row, column] -= part * (grid[point] - grid[point - 1])
    return found


def forest_quantiles(model: Model, inputs: Array, levels: Array) -> Array:
    """A row for each of `inputs`, and a column for each of the rising `levels`."""
    parts = (model[key] for key in ("roots", "children", "feature", "threshold", "grid", "shares"))
    return _quantiles(np.array(inputs, np.float32, order="C"), np.array(levels), *parts)
