"""DBSCAN (method C): eps from the elbow of the k-distance curve, then a grid around it under a noise limit."""

from collections.abc import Callable

import numpy as np

from nudge_core.numeric import arrays
from nudge_core.numeric.arrays import Array, Model
from nudge_core.segmentation import tuning
from nudge_core.segmentation.algorithms.interface import (
    NOISE,
    Algorithm,
    Parameters,
    Points,
    Trial,
    cluster_counts,
    keep_sample,
    largest_share,
    nearest_members,
)

DEFAULTS = {"eps": None, "min_samples": None, "max_noise_share": 0.25}
EPS_AROUND_ELBOW = (0.7, 1.15)
MIN_SAMPLES_STEPS = (0, 2, 4, 6)
MAX_LARGEST = 0.9
# Among thousands of customers, a few between two kinds are enough to join them at such a small MinPts. Where that
# leaves one cluster, MinPts is tried at these shares of the sample.
CROWDS = (0.02, 0.04, 0.08)


def _distances(points: Points) -> Array:
    distances = np.sqrt(arrays.squared_distances(points.values, points.values))
    np.fill_diagonal(distances, 0)
    return distances


def _least_min_samples(points: Points) -> int:
    return 2 * points.values.shape[1] + 1


def _core_distances(distances: Array, min_samples: int) -> Array:
    """The radius at which each point becomes a core point."""
    neighbour = min(min_samples, len(distances)) - 1
    return np.partition(distances, neighbour, axis=1)[:, neighbour]


def _elbow_eps(curve: Array) -> float:
    return max(float(curve[tuning.elbow(curve)]), 1e-6)


def _tightest(distances: Array, min_samples: int, max_noise_share: float) -> list[float]:
    """The radii at which the noise is at its limit, and at two thirds of that."""
    joins_at = np.maximum(distances, _core_distances(distances, min_samples)).min(axis=1)
    shares = 1 - np.array([max_noise_share, 2 * max_noise_share / 3])
    return (np.quantile(joins_at, shares, method="higher") + 1e-6).tolist()


def _eps_grid(distances: Array, min_samples: int, max_noise_share: float) -> list[float]:
    """Four radii around the elbow. None is wasted below the radius at which the noise would pass its limit."""
    low, high = np.multiply(_elbow_eps(np.sort(_core_distances(distances, min_samples))), EPS_AROUND_ELBOW)
    least = _tightest(distances, min_samples, max_noise_share)[0]
    return np.linspace(min(max(low, least), high), high, 4).round(6).tolist()


def fit(points: Points, parameters: Parameters, seed: int) -> Model:
    from sklearn.cluster import DBSCAN

    distances = _distances(points)
    min_samples = parameters["min_samples"] or _least_min_samples(points)
    curve = np.sort(_core_distances(distances, min_samples))
    eps = parameters["eps"] or _elbow_eps(curve)
    fitted = DBSCAN(eps, min_samples=min_samples, metric="precomputed").fit(distances)
    core_labels = np.full(len(points), NOISE)
    core_labels[fitted.core_sample_indices_] = fitted.labels_[fitted.core_sample_indices_]
    return {**keep_sample(points, core_labels), "eps": eps, "k_distances": np.quantile(curve, np.linspace(0, 1, 200))}


def costs(model: Model, points: Points) -> Array:
    """A point joins its nearest core point within eps, and is noise otherwise."""
    to_cores = nearest_members(model, points.values, list(range(model["clusters"])))
    return np.column_stack([to_cores, np.full(len(points), model["eps"] + 1e-9)])


def merit(trial: Trial, fixed: Parameters) -> float:
    """Dropping hard points as noise flatters the silhouette, and so does a speck beside everyone else."""
    is_usable = trial["noise_share"] <= {**DEFAULTS, **fixed}["max_noise_share"] and trial["largest"] <= MAX_LARGEST
    return trial["silhouette"] if is_usable else np.nan


def search(points: Points, fixed: Parameters, seed: int) -> list[Trial]:
    from sklearn.cluster import DBSCAN

    distances = _distances(points)
    least, limit = _least_min_samples(points), {**DEFAULTS, **fixed}["max_noise_share"]
    trials: list[Trial] = []

    def attempt(sizes: list[int], radii: Callable[[Array, int, float], list[float]]) -> list[Trial]:
        for min_samples in [fixed["min_samples"]] if "min_samples" in fixed else sizes:
            for eps in [fixed["eps"]] if "eps" in fixed else radii(distances, min_samples, limit):
                labels = DBSCAN(eps, min_samples=min_samples, metric="precomputed").fit_predict(distances)
                scores = {
                    **cluster_counts(labels),
                    "largest": largest_share(labels),
                    **tuning.quality(points.values, labels),
                }
                trials.append({"parameters": {"eps": eps, "min_samples": min_samples}, **scores})
        return [trial for trial in trials if not np.isnan(merit(trial, fixed))]

    usable = attempt(np.add(least, MIN_SAMPLES_STEPS).tolist(), _eps_grid)
    if not usable and not {"eps", "min_samples"} <= fixed.keys():
        usable = attempt(sorted({max(least, int(share * len(points))) for share in CROWDS}), _tightest)
    # Where the kinds run into each other, a small group that stands apart is all that there is to find.
    usable = usable or [trial for trial in trials if trial["noise_share"] <= limit and trial["clusters"] > 1]
    best = max(usable, key=lambda t: t["silhouette"]) if usable else min(trials, key=lambda t: t["noise_share"])
    best["is_chosen"] = True
    return trials


DBSCAN = Algorithm("dbscan", "DBSCAN", DEFAULTS, fit, costs, search, max_sample=2_000, has_noise=True, merit=merit)
