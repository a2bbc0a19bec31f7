"""Ward's hierarchical clustering. Later customers join the cluster of their nearest fitted neighbour."""

import numpy as np

from nudge_core.numeric.arrays import Array, Model
from nudge_core.segmentation import tuning
from nudge_core.segmentation.algorithms.interface import (
    K_RANGE,
    Algorithm,
    Parameters,
    Points,
    Trial,
    centroids,
    feasible_k,
    keep_sample,
    largest_share,
    nearest_members,
    search_k,
)

DENDROGRAM_LEAVES = 30


def _cut(tree: Array, k: int) -> Array:
    from scipy.cluster.hierarchy import fcluster

    return np.unique(fcluster(tree, k, "maxclust"), return_inverse=True)[1]


def fit(points: Points, parameters: Parameters, seed: int) -> Model:
    from scipy.cluster.hierarchy import dendrogram, ward

    tree = ward(points.values)
    top = dendrogram(tree, p=DENDROGRAM_LEAVES, truncate_mode="lastp", no_plot=True)
    labels = _cut(tree, feasible_k(points.values, parameters["k"]))
    return {**keep_sample(points, labels), "dendrogram": np.array([top["icoord"], top["dcoord"]])}


def costs(model: Model, points: Points) -> Array:
    return nearest_members(model, points.values, list(range(model["clusters"])))


def search(points: Points, fixed: Parameters, seed: int) -> list[Trial]:
    from scipy.cluster.hierarchy import ward

    tree = ward(points.values)

    def attempt(k: int) -> dict[str, float]:
        labels = _cut(tree, k)
        inertia = ((points.values - centroids(points.values, labels)[labels]) ** 2).sum()
        return {"inertia": inertia, "largest": largest_share(labels), **tuning.quality(points.values, labels)}

    return search_k(points.values, fixed, attempt)


WARD = Algorithm("ward", "Ward's hierarchy", {"k": 5, **K_RANGE}, fit, costs, search, max_sample=3_000)
