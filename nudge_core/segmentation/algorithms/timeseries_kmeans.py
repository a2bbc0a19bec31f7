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


def fit(points: Points, parameters: Parameters, seed: int) -> Model:
    series, band = _series(points), parameters["band_months"]
    flat = run_kmeans(series.reshape(len(series), -1), parameters["k"], seed, points.start).cluster_centers_
    centres = flat.reshape(-1, *series.shape[1:])
    if series.shape[1] <= 2 or len(centres) == 1 or band == 0:  # nothing can warp, so K-means is the answer
        return {"centres": centres, "band_months": band}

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
    return {"centres": centres if fitted.cluster_centers_ is None else fitted.cluster_centers_, "band_months": band}


def costs(model: Model, points: Points) -> Array:
    from nudge_core.numeric import dtw

    return dtw.distances(_series(points), model["centres"], model["band_months"])


def search(points: Points, fixed: Parameters, seed: int) -> list[Trial]:
    parameters = {**DEFAULTS, **fixed}
    between = costs({**parameters, "centres": _series(points)}, points)

    def attempt(k: int) -> dict[str, float]:
        distances = costs(fit(points, {**parameters, "k": k}, seed), points)
        score = tuning.silhouette(between, distances.argmin(axis=1), metric="precomputed")
        return {"inertia": (distances.min(axis=1) ** 2).sum(), "silhouette": score}

    return search_k(_series(points), fixed, attempt)


TIMESERIES_KMEANS = Algorithm(
    "timeseries_kmeans", "K-means on monthly series with DTW", DEFAULTS, fit, costs, search, max_sample=600
)
