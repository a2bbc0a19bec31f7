"""Fitting and assigning, the same way for every algorithm."""

import json
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from nudge_core.numeric import arrays
from nudge_core.numeric.arrays import Array, Model
from nudge_core.segmentation.algorithms import ALGORITHMS
from nudge_core.segmentation.algorithms.interface import NOISE, Parameters, Points, Trial
from nudge_core.settings import require_known

MIN_CUSTOMERS = 12
RESAMPLES = 3
RESAMPLE_SHARE = 0.8
STABLE = 0.8
MAX_TRIED = 6
MOST, NEARLY = 0.6, 0.9
TRIAL_SCORES = (
    *("clusters", "noise_share", "inertia", "silhouette", "davies_bouldin", "calinski_harabasz"),
    *("stability", "bic", "aic", "dbcv", "trustworthiness"),
)


def one_thread() -> AbstractContextManager[object]:
    """Samples are too small to gain from threads, and with them a fit's last bits depend on the machine."""
    import sklearn.cluster  # noqa: F401  (only a thread pool that is loaded can be limited)
    from threadpoolctl import threadpool_limits

    return threadpool_limits(1)


def fit_clustering(
    points: Points,
    algorithm: str = "kmeans",
    fixed: Parameters | None = None,
    *,
    search: bool = False,
    must_be_stable: bool = False,
    is_provisional: bool = False,
    earlier: Model | None = None,
    seed: int = 0,
) -> Model:
    """Fit on a bounded, seeded sample. Parameters are those `fixed`, then those searched for, then the paper's.

    Without `search`, the parameters that `earlier` found are kept. Too few or identical customers form one cluster.
    A provisional model is the algorithm's `quick_fit`, if it has one.
    """
    require_known("algorithm", [algorithm], ALGORITHMS)
    method, fixed = ALGORITHMS[algorithm], dict(fixed or {})
    require_known("parameter", fixed, method.defaults)
    sample = points.take(arrays.bounded(len(points), method.max_sample, seed))
    trials = json.loads(earlier["trials"]) if earlier else []
    model: Model = {"algorithm": algorithm, "clusters": 1, "fitted_on": len(sample)}
    if len(sample) < MIN_CUSTOMERS or not np.ptp(sample.values, axis=0).any():
        note = f"one segment: clustering needs {MIN_CUSTOMERS} customers who differ"
        return {**model, "note": note, "parameters": "{}", "trials": json.dumps(trials)}
    with one_thread():
        if search:
            trials = method.search(replace(sample, start=None), fixed, seed)
            if must_be_stable and len(trials) > 1:
                _choose_stable(replace(points, start=None), algorithm, fixed, trials, seed)
        found: Parameters = next((trial["parameters"] for trial in trials if trial.get("is_chosen")), {})
        parameters = {**method.defaults, **found, **fixed}
        fitted = ((is_provisional and method.quick_fit) or method.fit)(sample, parameters, seed)
    clusters = method.costs(fitted, sample.take(np.arange(1))).shape[1] - method.has_noise
    return {
        **model,
        "clusters": clusters,
        "fitted": fitted,
        "parameters": json.dumps(parameters),
        "trials": json.dumps(trials),
    }


def _choose_stable(points: Points, algorithm: str, fixed: Parameters, trials: list[Trial], seed: int) -> None:
    """Move the choice to the best setting whose clusters come back in other samples, or else to the steadiest.

    A score says how well clusters fit this sample, and the best often has a cut through one group that the next
    sample puts elsewhere. After the best come the smooth settings or, without any, the best for each other number of
    clusters. Of those that score about as well as the chosen one, any that doesn't leave most customers in one cluster
    comes first.
    """
    method = ALGORITHMS[algorithm]
    ranked = [t for t in trials if t["clusters"] > 1 and not np.isnan(method.merit(t, fixed))]
    ranked.sort(key=lambda t: (not t.get("is_chosen"), t["clusters"] < 3, -method.merit(t, fixed)))
    if ranked and "largest" in (first := ranked[0]):
        least, fewest = NEARLY * first["silhouette"], min(3, first["clusters"])
        ranked.sort(key=lambda t: t["largest"] > MOST or t["silhouette"] < least or t["clusters"] < fewest)
    best = {t["clusters"]: t for t in reversed(ranked)}
    others = list(filter(method.is_smooth, ranked[1:])) or [t for t in ranked[1:] if t is best[t["clusters"]]]
    tried = []
    for trial in [*ranked[:1], *others][:MAX_TRIED]:
        model = fit_clustering(points, algorithm, {**trial["parameters"], **fixed}, seed=seed)
        # Other draws than those of the published stability, which would flatter a setting that was chosen on them.
        trial["stability"] = stability(model, points, seed + RESAMPLES, give_up_below=STABLE)
        tried.append(trial)
        if trial["stability"] >= STABLE:
            break
    for trial in trials if tried else ():
        trial["is_chosen"] = trial is max(tried, key=lambda t: t["stability"])


@dataclass(frozen=True)
class Assignment:
    """`nearest` and `runner_up` are never noise. `margin` is 0 on the border between those two, and at most 1."""

    labels: Array
    nearest: Array
    runner_up: Array
    margin: Array
    costs: Array


def assign(model: Model, points: Points) -> Assignment:
    """Label every point. A point's label doesn't depend on the others."""
    method = ALGORITHMS[model["algorithm"]]
    costs = method.costs(model["fitted"], points) if "fitted" in model else np.zeros((len(points), 1))
    has_noise = method.has_noise and "fitted" in model
    clusters = costs[:, :-1] if has_noise else costs
    padded = np.hstack([clusters, np.full((len(points), 2), np.inf)])
    order = np.argsort(padded, axis=1, kind="stable")[:, :2].astype(np.int32)
    best, second = np.take_along_axis(padded, order, axis=1).T
    is_contested = np.isfinite(second)
    return Assignment(
        labels=np.where(costs[:, -1] < best, NOISE, order[:, 0]) if has_noise else order[:, 0],
        nearest=order[:, 0],
        runner_up=np.where(is_contested, order[:, 1], order[:, 0]),
        margin=(1 - arrays.ratio(best, np.where(is_contested, second, 0))).round(6),
        costs=clusters,
    )


def label_table(model: Model, points: Points) -> pd.DataFrame:
    """One row for each customer. A mixture also gives the probability of each of its components."""
    found = assign(model, points)
    table = pd.DataFrame(
        {
            "customer_id": pd.array(points.ids, dtype="str"),
            "segment": found.labels,
            "nearest": found.nearest,
            "runner_up": found.runner_up,
            "margin": found.margin,
        }
    )
    if model["algorithm"] == "gmm":
        table["memberships"] = arrays.to_lists((1 - found.costs).round(6))
    return table


def stability(model: Model, points: Points, seed: int = 0, give_up_below: float = -1) -> float:
    """The mean adjusted Rand index between the model's labels and those of fresh fits on resamples."""
    from sklearn.metrics import adjusted_rand_score

    points, parameters = replace(points, start=None), json.loads(model["parameters"])
    labels = assign(model, points).labels
    size = min(int(RESAMPLE_SHARE * len(points)), ALGORITHMS[model["algorithm"]].max_sample)
    scores = []
    for draw in range(seed + 1, seed + 1 + RESAMPLES):
        resample = points.take(arrays.bounded(len(points), size, draw))
        refit = fit_clustering(resample, model["algorithm"], parameters, seed=draw)
        scores.append(adjusted_rand_score(labels, assign(refit, points).labels))
        if np.mean(scores) < give_up_below:
            break
    return float(np.mean(scores))


def trial_table(model: Model) -> pd.DataFrame:
    """One row for each setting that the model's last search tried."""
    trials = json.loads(model["trials"])
    return pd.DataFrame(
        {
            "algorithm": pd.array([model["algorithm"]] * len(trials), dtype="str"),
            "parameters": pd.array([json.dumps(trial["parameters"]) for trial in trials], dtype="str"),
            **{score: np.array([t.get(score, np.nan) for t in trials], dtype=float).round(6) for score in TRIAL_SCORES},
            "is_chosen": np.array([trial.get("is_chosen", False) for trial in trials], dtype=bool),
        }
    )
