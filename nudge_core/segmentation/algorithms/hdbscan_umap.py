"""HDBSCAN on a UMAP embedding, tuned by DBCV over 324 combinations.

UMAP's own `transform` depends on which rows come together, so later customers take the label of their nearest
fitted neighbour instead.
"""

import warnings
from itertools import product
from typing import Any

import numpy as np

from nudge_core.numeric import arrays
from nudge_core.numeric.arrays import Array, Model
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

DEFAULTS = {
    "n_components": 2,
    "n_neighbors": 10,
    "min_dist": 0.01,
    "min_cluster_size": 30,
    "min_samples": 3,
    "min_trustworthiness": 0.8,
}
EMBEDDINGS = {"n_neighbors": (10, 15, 30), "n_components": (2, 5, 10), "min_dist": (0.0, 0.01, 0.1)}
CLUSTERINGS = {"min_samples": (3, 5, 10), "min_cluster_size": (15, 30, 50, 100)}
# From the principal components, which are a good layout already, more epochs don't raise the trustworthiness.
EPOCHS = 50
# The grid is scored on fewer customers than a model is fitted on: where kinds touch, the gap takes more to show.
SEARCH_SAMPLE, FIT_SAMPLE = 800, 2_000


def _neighbours(values: Array, most: int) -> tuple[Array, Array]:
    """Each point's nearest and their distances, itself first. One exact graph serves every embedding."""
    from sklearn.neighbors import NearestNeighbors

    distances, order = NearestNeighbors(n_neighbors=min(most, len(values)) - 1).fit(values).kneighbors()
    return np.column_stack([np.arange(len(values)), order]), np.pad(distances, ((0, 0), (1, 0)))


def _embed(values: Array, graph: tuple[Array, Array], parameters: Parameters, seed: int) -> Array:
    # UMAP warns that TensorFlow is absent, that a seed means one thread, and that `transform` won't be available.
    with warnings.catch_warnings(action="ignore"):
        from umap import UMAP

        neighbours = min(parameters["n_neighbors"], len(values) - 1)
        components = min(parameters["n_components"], len(values) - 2)
        # The points are principal components already, so their first columns are UMAP's usual PCA start.
        start = np.random.default_rng(seed).normal(scale=1e-3, size=(len(values), components))
        start[:, : values.shape[1]] += values[:, :components]
        embedding = UMAP(
            n_neighbors=neighbours,
            n_components=components,
            min_dist=parameters["min_dist"],
            n_epochs=EPOCHS,
            init=start,
            precomputed_knn=(
                np.ascontiguousarray(graph[0][:, :neighbours], dtype=np.int32),
                np.ascontiguousarray(graph[1][:, :neighbours], dtype=np.float32),
            ),
            force_approximation_algorithm=True,
            compatibility_layout=True,  # the newer optimizers take half a minute more to compile
            random_state=seed,
        ).fit_transform(values, ensure_all_finite=False)
    return embedding.astype(float)  # hdbscan's DBCV refuses float32


def cluster_embedding(embedding: Array, parameters: Parameters) -> Any:
    from hdbscan import HDBSCAN

    size, samples = parameters["min_cluster_size"], min(parameters["min_samples"], len(embedding) - 1)
    method = HDBSCAN(size, samples, gen_min_span_tree=True, core_dist_n_jobs=1)
    return method.fit(embedding.astype(float))


def dbcv(fitted: Any) -> float:
    """hdbscan's fast DBCV, from the spanning tree that it has already built; NaN with fewer than two clusters."""
    if fitted.labels_.max() < 1:
        return np.nan
    with np.errstate(invalid="ignore"):
        return float(fitted.relative_validity_)


def fit(points: Points, parameters: Parameters, seed: int) -> Model:
    embedding = _embed(points.values, _neighbours(points.values, parameters["n_neighbors"]), parameters, seed)
    return keep_sample(points, cluster_embedding(embedding, parameters).labels_, map=embedding[:, :2])


def quick_fit(points: Points, parameters: Parameters, seed: int) -> Model:
    """On the principal components themselves. UMAP's first import after installing takes over a minute."""
    return keep_sample(points, cluster_embedding(points.values, parameters).labels_)


def costs(model: Model, points: Points) -> Array:
    return nearest_members(model, points.values, [*range(model["clusters"]), NOISE])


def _grid(options: dict[str, Any], fixed: Parameters) -> list[dict[str, Any]]:
    choices = [[fixed[key]] if key in fixed else values for key, values in options.items()]
    return [dict(zip(options, choice, strict=True)) for choice in product(*choices)]


def merit(trial: Trial, fixed: Parameters) -> float:
    return trial["dbcv"] if trial["trustworthiness"] > {**DEFAULTS, **fixed}["min_trustworthiness"] else np.nan


def is_smooth(trial: Trial) -> bool:
    """With few neighbours UMAP tears a cloud wherever the sample is thin, and DBCV rewards the tear."""
    setting = trial["parameters"]
    return setting["n_neighbors"] >= 30 and setting["min_samples"] >= 10 and setting["min_cluster_size"] >= 50


def search(points: Points, fixed: Parameters, seed: int) -> list[Trial]:
    from sklearn.manifold import trustworthiness

    points = points.take(arrays.bounded(len(points), SEARCH_SAMPLE, seed))
    graph = _neighbours(points.values, fixed.get("n_neighbors", max(EMBEDDINGS["n_neighbors"])))
    trials: list[Trial] = []
    for layout in _grid(EMBEDDINGS, fixed):
        embedding = _embed(points.values, graph, layout, seed)
        trust = trustworthiness(points.values, embedding, n_neighbors=min(5, (len(points) - 1) // 2))
        for density in _grid(CLUSTERINGS, fixed):
            fitted = cluster_embedding(embedding, density)
            scores = {**cluster_counts(fitted.labels_), "dbcv": dbcv(fitted), "trustworthiness": float(trust)}
            trials.append({"parameters": layout | density, **scores})

    usable = [trial for trial in trials if not np.isnan(merit(trial, fixed))]
    best = max(usable, key=lambda t: t["dbcv"]) if usable else max(trials, key=lambda t: t["trustworthiness"])
    best["is_chosen"] = True
    return trials


HDBSCAN = Algorithm(
    *("hdbscan", "HDBSCAN on UMAP", DEFAULTS, fit, costs, search, FIT_SAMPLE),
    has_noise=True,
    merit=merit,
    quick_fit=quick_fit,
    is_smooth=is_smooth,
)
