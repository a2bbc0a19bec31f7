"""K-means, tuned by the local peak of the silhouette."""

from typing import Any

import numpy as np

from nudge_core import arrays
from nudge_core.arrays import Array, Model
from nudge_core.segmentation import tuning
from nudge_core.segmentation.algorithms.interface import (
    K_RANGE,
    Algorithm,
    Parameters,
    Points,
    Trial,
    centroids,
    feasible_k,
    search_k,
)

# Customers would change segment for nothing if a fresh start that is barely better replaced the warm one.
WARM_START_TOLERANCE = 1.03


def run_kmeans(values: Array, k: int, seed: int, start: Array | None = None) -> Any:
    """A fitted scikit-learn KMeans. The other centre-based algorithms start from it too."""
    from sklearn.cluster import KMeans

    k = feasible_k(values, k)
    fresh = KMeans(k, n_init=10, random_state=seed).fit(values)
    if start is None or len(centres := centroids(values, start)) != k:
        return fresh
    warm = KMeans(k, init=centres, n_init=1, random_state=seed).fit(values)
    return warm if warm.inertia_ <= WARM_START_TOLERANCE * fresh.inertia_ else fresh


def fit(points: Points, parameters: Parameters, seed: int) -> Model:
    return {"centres": run_kmeans(points.values, parameters["k"], seed, points.start).cluster_centers_}


def costs(model: Model, points: Points) -> Array:
    return np.sqrt(arrays.squared_distances(points.values, model["centres"]))


def search(points: Points, fixed: Parameters, seed: int) -> list[Trial]:
    from sklearn.metrics import adjusted_rand_score

    def attempt(k: int) -> dict[str, float]:
        fitted = run_kmeans(points.values, k, seed)
        half = points.values[arrays.bounded(len(points), len(points) // 2, seed)]
        stability = adjusted_rand_score(fitted.labels_, run_kmeans(half, k, seed).predict(points.values))
        return {"inertia": fitted.inertia_, "stability": stability, **tuning.quality(points.values, fitted.labels_)}

    return search_k(points.values, fixed, attempt)


KMEANS = Algorithm("kmeans", "K-means", {"k": 5, **K_RANGE}, fit, costs, search, max_sample=10_000)
