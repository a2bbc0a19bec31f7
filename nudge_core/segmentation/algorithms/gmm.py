"""A Gaussian mixture with full covariances, tuned by BIC."""

from typing import Any

import numpy as np

from nudge_core.numeric.arrays import Array, Model
from nudge_core.segmentation import tuning
from nudge_core.segmentation.algorithms.interface import K_RANGE, Algorithm, Parameters, Points, Trial, candidate_ks
from nudge_core.segmentation.algorithms.kmeans import run_kmeans

# Keeps a component from collapsing onto tied values, such as everyone without debt.
VARIANCE_FLOOR = 1e-3


def _mixture(points: Points, k: int, seed: int) -> Any:
    from sklearn.mixture import GaussianMixture

    centres = run_kmeans(points.values, k, seed, points.start).cluster_centers_
    mixture = GaussianMixture(len(centres), means_init=centres, reg_covar=VARIANCE_FLOOR, max_iter=300)
    return mixture.set_params(random_state=seed).fit(points.values)


def fit(points: Points, parameters: Parameters, seed: int) -> Model:
    mixture = _mixture(points, parameters["k"], seed)
    return {"weights": mixture.weights_, "means": mixture.means_, "precision_roots": mixture.precisions_cholesky_}


def costs(model: Model, points: Points) -> Array:
    """One less the probability of belonging to each component."""
    logs = np.column_stack(
        [
            np.log(weight) + np.log(np.diag(root)).sum() - (((points.values - mean) @ root) ** 2).sum(axis=1) / 2
            for weight, mean, root in zip(model["weights"], model["means"], model["precision_roots"], strict=True)
        ]
    )
    likelihoods = np.exp(logs - logs.max(axis=1, keepdims=True))
    return 1 - likelihoods / likelihoods.sum(axis=1, keepdims=True)


def search(points: Points, fixed: Parameters, seed: int) -> list[Trial]:
    trials: list[Trial] = []
    for k in candidate_ks(points.values, fixed):
        mixture = _mixture(points, k, seed)
        criteria = {"bic": mixture.bic(points.values), "aic": mixture.aic(points.values)}
        scores = tuning.quality(points.values, mixture.predict(points.values))
        trials.append({"parameters": {"k": k}, "clusters": k, **criteria, **scores})
    min(trials, key=lambda trial: trial["bic"])["is_chosen"] = True
    return trials


GMM = Algorithm(
    "gmm",
    "A Gaussian mixture",
    {"k": 7, **K_RANGE},
    fit,
    costs,
    search,
    max_sample=5_000,
    merit=lambda trial, _: -trial["bic"],
)
