"""K-prototypes (Huang): K-means on the numbers, plus a price for each category that differs."""

import numpy as np

from nudge_core.numeric import arrays
from nudge_core.numeric.arrays import Array, Model
from nudge_core.segmentation import tuning
from nudge_core.segmentation.algorithms.interface import K_RANGE, Algorithm, Parameters, Points, Trial, search_k
from nudge_core.segmentation.algorithms.kmeans import run_kmeans

MAX_ITERATIONS = 10


def _categories(points: Points) -> Array:
    """kmodes needs a categorical column. A constant one leaves plain K-means."""
    if points.categories is None or points.categories.shape[1] == 0:
        return np.full((len(points), 1), "")
    return points.categories.astype(str)


def fit(points: Points, parameters: Parameters, seed: int) -> Model:
    from kmodes.kprototypes import KPrototypes

    levels, codes = zip(*(np.unique(column, return_inverse=True) for column in _categories(points).T), strict=True)
    coded, width = np.column_stack(codes), points.values.shape[1]
    # kmodes gives up when a starting cluster is empty. One that starts at a real, distinct member never is.
    centres = run_kmeans(points.values, parameters["k"], seed, points.start).cluster_centers_
    first = np.unique(arrays.squared_distances(centres, points.values).argmin(axis=1))
    fitted = KPrototypes(
        len(first),
        max_iter=MAX_ITERATIONS,
        init=[points.values[first], coded[first]],
        n_init=1,
        gamma=parameters["gamma"],
        random_state=seed,
    ).fit(np.hstack([points.values, coded]), categorical=list(range(width, width + len(codes))))
    prototypes = fitted.cluster_centroids_.astype(float)
    modes = np.column_stack([level[prototypes[:, width + i].astype(int)] for i, level in enumerate(levels)])
    return {"centres": prototypes[:, :width], "modes": modes, "gamma": float(fitted.gamma)}


def costs(model: Model, points: Points) -> Array:
    mismatches = (_categories(points)[:, None, :] != model["modes"]).sum(axis=2)
    return np.sqrt(arrays.squared_distances(points.values, model["centres"]) + model["gamma"] * mismatches)


def search(points: Points, fixed: Parameters, seed: int) -> list[Trial]:
    def attempt(k: int) -> dict[str, float]:
        distances = costs(fit(points, {"gamma": fixed.get("gamma"), "k": k}, seed), points)
        return {"inertia": (distances.min(axis=1) ** 2).sum(), **tuning.quality(points.values, distances.argmin(1))}

    return search_k(points.values, fixed, attempt)


KPROTOTYPES = Algorithm(
    "kprototypes", "K-prototypes", {"k": 4, "gamma": None, **K_RANGE}, fit, costs, search, max_sample=1_000
)
