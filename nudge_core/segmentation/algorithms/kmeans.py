"""K-means, tuned by the local peak of the silhouette."""

from typing import Any

import numpy as np

from nudge_core.numeric import arrays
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
    largest_share,
    search_k,
)

STARTS = 10
FAR_STARTS = 5
INERTIA_TOLERANCE = 1.15
SEPARATION_TOLERANCE = 0.01


def _separation(fitted: Any, values: Array) -> float:
    """The simplified silhouette, which measures to centres and so takes linear time."""
    distances = np.sort(fitted.transform(values), axis=1)
    return float((1 - arrays.ratio(distances[:, 0], distances[:, min(1, distances.shape[1] - 1)], 1)).mean())


def run_kmeans(values: Array, k: int, seed: int, start: Array | None = None) -> Any:
    """A fitted scikit-learn KMeans. The other centre-based algorithms start from it too.

    The lowest inertia often comes from cutting one large group in two, along a line that moves at every refit. So
    among the starts whose inertia is nearly as low, a clearly better separated one wins. Failing that, the warm
    start wins, so that customers don't change segment for nothing, and then the lowest inertia.
    """
    from sklearn.cluster import KMeans

    k = feasible_k(values, k)
    fits = [KMeans(k, n_init=1, random_state=seed + draw).fit(values) for draw in range(STARTS)]
    if k > 2:  # a small, distant group is seldom found by chance, so one centre is also started far out
        fewer = KMeans(k - 1, n_init=3, random_state=seed).fit(values)
        farthest = np.argsort(-fewer.transform(values).min(axis=1), kind="stable")[:FAR_STARTS]
        fits += [
            KMeans(k, init=np.vstack([fewer.cluster_centers_, values[row]]), n_init=1).fit(values) for row in farthest
        ]
    fits.sort(key=lambda fitted: fitted.inertia_)
    highest = INERTIA_TOLERANCE * fits[0].inertia_
    if start is not None and len(centres := centroids(values, start)) == k:
        fits.insert(0, KMeans(k, init=centres, n_init=1).fit(values))
    good = [(fitted, _separation(fitted, values)) for fitted in fits if fitted.inertia_ <= highest]
    best = max(separation for _, separation in good)
    return next(fitted for fitted, separation in good if separation >= best - SEPARATION_TOLERANCE)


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
        scores = {"inertia": fitted.inertia_, "stability": stability, "largest": largest_share(fitted.labels_)}
        return {**scores, **tuning.quality(points.values, fitted.labels_)}

    return search_k(points.values, fixed, attempt)


KMEANS = Algorithm("kmeans", "K-means", {"k": 5, **K_RANGE}, fit, costs, search, max_sample=10_000)
