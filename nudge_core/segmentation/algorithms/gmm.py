"""A Gaussian mixture with full covariances, tuned by BIC."""

from typing import Any

import numpy as np

from nudge_core.numeric.arrays import Array, Model
from nudge_core.segmentation import tuning
from nudge_core.segmentation.algorithms.interface import K_RANGE, Algorithm, Parameters, Points, Trial, candidate_ks
from nudge_core.segmentation.algorithms.kmeans import run_kmeans

# Of the mean variance. It keeps a component from collapsing onto tied values, such as everyone without debt.
VARIANCE_FLOOR = 0.02


def _mixture(points: Points, k: int, seed: int) -> Any:
    from sklearn.mixture import GaussianMixture

    # Given means alone, scikit-learn takes the weights and covariances from another K-means, in another order.
    values, labels = points.values, run_kmeans(points.values, k, seed, points.start).labels_
    groups = [values[labels == label] for label in np.unique(labels)]
    floor = max(VARIANCE_FLOOR * values.var(axis=0).mean(), 1e-9)
    covariances = [np.cov(group.T, bias=True) + floor * np.eye(values.shape[1]) for group in groups]
    return GaussianMixture(
        len(groups),
        weights_init=np.array([len(group) / len(values) for group in groups]),
        means_init=np.array([group.mean(axis=0) for group in groups]),
        precisions_init=np.linalg.inv(covariances),
        reg_covar=floor,
        max_iter=300,
        random_state=seed,
    ).fit(values)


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
