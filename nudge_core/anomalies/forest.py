"""Isolation Forest (Liu, Ting and Zhou): fitted by scikit-learn, stored as arrays and scored by a cached kernel."""

import numpy as np
from numba import njit

from nudge_core.numeric.arrays import Array, Model


def _expected_depth(counts: Array) -> Array:
    """How much deeper a point would go, on average, in a tree grown on to isolate `counts` points."""
    n = np.maximum(counts, 2).astype(float)
    return np.where(counts > 2, 2 * (np.log(n - 1) + np.euler_gamma) - 2 * (n - 1) / n, counts - 1.0)


def fit_forest(values: Array, seed: int, trees: int = 100, points_per_tree: int = 256) -> Model:
    """All trees' nodes in one set of arrays. Without two different points there is no tree."""
    from sklearn.ensemble import IsolationForest

    if len(values) < 2 or not np.ptp(values, axis=0).any():
        return {}
    forest = IsolationForest(n_estimators=trees, max_samples=min(points_per_tree, len(values)), random_state=seed)
    grown = [estimator.tree_ for estimator in forest.fit(values).estimators_]
    roots = np.cumsum([0, *(tree.node_count for tree in grown)])[:-1]
    children = [np.column_stack([tree.children_left, tree.children_right]) for tree in grown]
    depths = [tree.compute_node_depths() - 1 + _expected_depth(tree.n_node_samples) for tree in grown]
    return {
        "roots": roots,
        "children": np.vstack([pair + root for pair, root in zip(children, roots, strict=True)]).astype(np.int32),
        "feature": np.concatenate([tree.feature for tree in grown]).astype(np.int8),  # negative at a leaf
        "threshold": np.concatenate([tree.threshold for tree in grown]),
        "depth": np.concatenate(depths) / _expected_depth(np.array(forest.max_samples_)),
    }


@njit(cache=True, nogil=True)
def _depths(values: Array, roots: Array, children: Array, feature: Array, threshold: Array, depth: Array) -> Array:
    total = np.zeros(len(values))
    for root in roots:
        for row in range(len(values)):
            node = root
            while feature[node] >= 0:
                node = children[node, int(values[row, feature[node]] > threshold[node])]
            total[row] += depth[node]
    return total / len(roots)


def score_forest(model: Model, values: Array) -> Array:
    """Between 0 and 1, and higher for points that are isolated sooner: minus scikit-learn's `score_samples`."""
    if not model:
        return np.zeros(len(values))
    nodes = (model[key] for key in ("roots", "children", "feature", "threshold", "depth"))
    return 2.0 ** -_depths(np.array(values, dtype=np.float32, order="C"), *nodes)
