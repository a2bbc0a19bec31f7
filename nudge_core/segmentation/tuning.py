"""Choosing among trials: elbows, local peaks and the silhouette."""

from collections.abc import Sequence

import numpy as np

from nudge_core.numeric import arrays
from nudge_core.numeric.arrays import Array

SILHOUETTE_SAMPLE = 2_000


def elbow(curve: Sequence[float] | Array) -> int:
    """The position of the point farthest below the chord between the curve's ends."""
    values = np.asarray(curve, dtype=float)
    return int(np.argmax(np.linspace(values[0], values[-1], len(values)) - values))


def choose_k(ks: Sequence[int], silhouettes: Sequence[float], costs: Sequence[float]) -> int:
    """The best local peak of the silhouette above k = 2, which is too coarse to use; else the elbow of the cost."""
    scores = np.nan_to_num(np.array([-1.0, *silhouettes, 1.0]), nan=-1.0)  # the last k can't be shown to be a peak
    peaks = [i for i, k in enumerate(ks) if k > 2 and scores[i] < scores[i + 1] >= scores[i + 2]]
    if peaks:
        return ks[max(peaks, key=lambda i: scores[i + 1])]
    return min(max(ks[elbow(costs)], 3), ks[-1])


def is_scorable(labels: Array) -> bool:
    return 1 < len(np.unique(labels)) < len(labels)


def silhouette(values: Array, labels: Array, metric: str = "euclidean") -> float:
    """The mean silhouette of the points that aren't noise; NaN with fewer than two clusters."""
    from sklearn.metrics import silhouette_score

    rows = np.flatnonzero(labels >= 0)
    rows = rows[arrays.bounded(len(rows), SILHOUETTE_SAMPLE, seed=0)]
    if not is_scorable(labels[rows]):
        return np.nan
    chosen = values[np.ix_(rows, rows)] if metric == "precomputed" else values[rows]
    return float(silhouette_score(chosen, labels[rows], metric=metric))


def quality(values: Array, labels: Array) -> dict[str, float]:
    """The three usual scores, on the points that aren't noise."""
    from sklearn.metrics import calinski_harabasz_score, davies_bouldin_score

    covered = values[labels >= 0], labels[labels >= 0]
    scorable = is_scorable(covered[1])
    return {
        "silhouette": silhouette(values, labels),
        "davies_bouldin": float(davies_bouldin_score(*covered)) if scorable else np.nan,
        "calinski_harabasz": float(calinski_harabasz_score(*covered)) if scorable else np.nan,
    }
