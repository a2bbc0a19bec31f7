"""What every clustering algorithm provides, and the parts that several share.

Libraries are imported inside `fit` and `search`. `costs` needs only NumPy, and is all that a routine month calls.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from nudge_core.numeric.arrays import Array, Model
from nudge_core.segmentation import tuning

type Parameters = Mapping[str, Any]
# One setting that was tried: its `parameters`, the scores that it got and, for one of them, `is_chosen`.
type Trial = dict[str, Any]

NOISE = -1


@dataclass(frozen=True)
class Points:
    """Customers as an algorithm sees them. `start` holds last month's clusters, for a warm start (-1 if unknown)."""

    values: Array
    categories: Array | None = None
    series: Array | None = None
    ids: Array | None = None
    start: Array | None = None

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Array) -> Points:
        parts = (self.categories, self.series, self.ids, self.start)
        return Points(self.values[rows], *(None if part is None else part[rows] for part in parts))


@dataclass(frozen=True)
class Algorithm:
    """`costs` gives a column for each cluster, and a last one for noise if `has_noise`. The lowest cost wins.

    `defaults` names every parameter, with the value that serves before the search. `search` gets the fixed ones.
    `merit` ranks its trials, and is NaN for one that mustn't be chosen. Where `fit` has a library to compile,
    `quick_fit` does without it, for a model that serves only until the window is full. Where some settings are known
    to depend less on the sample than others, `is_smooth` marks their trials.
    """

    name: str
    description: str
    defaults: Parameters
    fit: Callable[[Points, Parameters, int], Model]
    costs: Callable[[Model, Points], Array]
    search: Callable[[Points, Parameters, int], list[Trial]]
    max_sample: int
    has_noise: bool = False
    merit: Callable[[Trial, Parameters], float] = lambda trial, fixed: trial["silhouette"]
    quick_fit: Callable[[Points, Parameters, int], Model] | None = None
    is_smooth: Callable[[Trial], bool] = lambda trial: False


K_RANGE = {"min_k": 2, "max_k": 10}


def feasible_k(values: Array, k: int) -> int:
    """No more clusters than there are distinct points, or than leaves three points to each."""
    return max(1, min(k, len(values) // 3, len(np.unique(values.reshape(len(values), -1).round(5), axis=0))))


def candidate_ks(values: Array, fixed: Parameters) -> list[int]:
    limits = {**K_RANGE, **fixed}
    low, high = (limits["k"], limits["k"]) if "k" in limits else (limits["min_k"], limits["max_k"])
    high = feasible_k(values, high)
    return list(range(min(low, high), high + 1))


def search_k(values: Array, fixed: Parameters, attempt: Callable[[int], dict[str, float]]) -> list[Trial]:
    """Try each k, and choose by the local-peak rule. `attempt` gives at least `silhouette` and `inertia`."""
    ks = candidate_ks(values, fixed)
    scores = [attempt(k) for k in ks]
    best = tuning.choose_k(ks, [s["silhouette"] for s in scores], [s["inertia"] for s in scores])
    return [
        {"parameters": {"k": k}, "clusters": k, **score, "is_chosen": k == best}
        for k, score in zip(ks, scores, strict=True)
    ]


def centroids(values: Array, labels: Array) -> Array:
    return np.array([values[labels == label].mean(axis=0) for label in np.unique(labels[labels >= 0])])


def cluster_counts(labels: Array) -> dict[str, float]:
    return {"clusters": len(np.unique(labels[labels >= 0])), "noise_share": float((labels == NOISE).mean())}


def largest_share(labels: Array) -> float:
    """Of the points that aren't noise."""
    return float(np.bincount(labels + 1)[1:].max(initial=0) / max(int((labels >= 0).sum()), 1))


def keep_sample(points: Points, labels: Array, **more: Array) -> Model:
    """The fitted points, by which later ones are labelled. Erasure removes a person's row from each array here."""
    ids = np.full(len(points), "") if points.ids is None else points.ids.astype(str)
    return {
        "sample": {"ids": ids, "values": points.values, "labels": labels, **more},
        "clusters": int(labels.max()) + 1,
    }


def nearest_members(model: Model, values: Array, clusters: list[int]) -> Array:
    """The distance from each point to the nearest fitted member of each cluster."""
    sample = model["sample"]
    result = np.full((len(values), len(clusters)), np.inf)
    for column, cluster in enumerate(clusters):
        members = sample["values"][sample["labels"] == cluster]
        doubled, lengths = -2 * members.T, (members**2).sum(axis=1)
        for start in range(0, len(values) if len(members) else 0, 128):  # blocks that stay in the processor's cache
            block = values[start : start + 128] @ doubled
            block += lengths
            result[start : start + 128, column] = block.min(axis=1)
    return np.sqrt(np.maximum(result + (values**2).sum(axis=1)[:, None], 0))
