"""K-means on the shapes of the monthly series, with DTW distances and DBA barycenters (tslearn)."""

import warnings

import numpy as np

from nudge_core.numeric.arrays import Array, Model
from nudge_core.segmentation import tuning
from nudge_core.segmentation.algorithms.interface import K_RANGE, Algorithm, Parameters, Points, Trial, search_k
from nudge_core.segmentation.algorithms.kmeans import run_kmeans

# Free warping would align February with September.
DEFAULTS = {"k": 6, "band_months": 1, **K_RANGE}
ITERATIONS = 2


def _series(points: Points) -> Array:
    if points.series is None:
        raise ValueError("timeseries_kmeans needs monthly series")
    return np.nan_to_num(points.series)


def quick_fit(points: Points, parameters: Parameters, seed: int) -> Model:
    """Plain means, which customers join by DTW. tslearn compiles for several seconds in every process."""
    series = _series(points)
    flat = run_kmeans(series.reshape(len(series), -1), parameters["k"], seed, points.start).cluster_centers_
    return {"centres": flat.reshape(-1, *series.shape[1:]), "band_months": parameters["band_months"]}


def fit(points: Points, parameters: Parameters, seed: int) -> Model:
    series, start = _series(points), quick_fit(points, parameters, seed)
    centres, band = start["centres"], start["band_months"]
    if series.shape[1] <= 2 or len(centres) == 1 or band == 0:  # nothing can warp, so K-means is the answer
        return start

    with warnings.catch_warnings(action="ignore"):  # about optional packages, and about DBA stopping early
        from tslearn.clustering import TimeSeriesKMeans

        fitted = TimeSeriesKMeans(
            len(centres),
            metric="dtw",
            metric_params={"global_constraint": "sakoe_chiba", "sakoe_chiba_radius": band},
            init=centres,
            max_iter=ITERATIONS,
            random_state=seed,
        ).fit(series)
    # tslearn has no centres when a cluster ran empty; the Euclidean ones serve then.
    return start if fitted.cluster_centers_ is None else {**start, "centres": fitted.cluster_centers_}


def costs(model: Model, points: Points) -> Array:
    from nudge_core.numeric import dtw

    months = model["centres"].shape[1]  # the window may have grown since the fit
    return dtw.distances(_series(points)[:, -months:], model["centres"], model["band_months"])


def search(points: Points, fixed: Parameters, seed: int) -> list[Trial]:
    parameters = {**DEFAULTS, **fixed}
    between = costs({**parameters, "centres": _series(points)}, points)

    def attempt(k: int) -> dict[str, float]:
        distances = costs(quick_fit(points, {**parameters, "k": k}, seed), points)
        score = tuning.silhouette(between, distances.argmin(axis=1), metric="precomputed")
        return {"inertia": (distances.min(axis=1) ** 2).sum(), "silhouette": score}

    return search_k(_series(points), fixed, attempt)


TIMESERIES_KMEANS = Algorithm(
    "timeseries_kmeans", "K-means on monthly series with DTW", DEFAULTS, fit, costs, search, 600, quick_fit=quick_fit
)
