"""DBSCAN (method C): eps from the elbow of the k-distance curve, then a grid around it under a noise limit."""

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
    nearest_members,
)

DEFAULTS = {"eps": None, "min_samples": None, "max_noise_share": 0.25}
EPS_AROUND_ELBOW = (0.7, 1.15)
MIN_SAMPLES_STEPS = (0, 2, 4, 6)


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


def _eps_grid(distances: Array, min_samples: int, max_noise_share: float) -> list[float]:
    """Four radii around the elbow. None is wasted below the radius at which the noise would pass its limit."""
    cores = _core_distances(distances, min_samples)
    low, high = np.multiply(_elbow_eps(np.sort(cores)), EPS_AROUND_ELBOW)
    joins_at = np.maximum(distances, cores).min(axis=1)
    least = np.quantile(joins_at, 1 - max_noise_share, method="higher") + 1e-6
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


def search(points: Points, fixed: Parameters, seed: int) -> list[Trial]:
    from sklearn.cluster import DBSCAN

    distances = _distances(points)
    least, limit = _least_min_samples(points), {**DEFAULTS, **fixed}["max_noise_share"]
    trials: list[Trial] = []
    for min_samples in [fixed["min_samples"]] if "min_samples" in fixed else np.add(least, MIN_SAMPLES_STEPS).tolist():
        for eps in [fixed["eps"]] if "eps" in fixed else _eps_grid(distances, min_samples, limit):
            labels = DBSCAN(eps, min_samples=min_samples, metric="precomputed").fit_predict(distances)
            scores = {**cluster_counts(labels), **tuning.quality(points.values, labels)}
            trials.append({"parameters": {"eps": eps, "min_samples": min_samples}, **scores})

    # Dropping hard points as noise flatters the silhouette, so the limit comes first.
    usable = [trial for trial in trials if trial["noise_share"] <= limit and not np.isnan(trial["silhouette"])]
    best = max(usable, key=lambda t: t["silhouette"]) if usable else min(trials, key=lambda t: t["noise_share"])
    best["is_chosen"] = True
    return trials


DBSCAN = Algorithm("dbscan", "DBSCAN", DEFAULTS, fit, costs, search, max_sample=3_000, has_noise=True)
