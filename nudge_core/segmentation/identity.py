"""Segment ids that outlast a refit, and customers who don't flicker between segments."""

import numpy as np
import pandas as pd

from nudge_core.numeric import arrays
from nudge_core.numeric.arrays import Array, Model

# A segment has split, or two have merged, when this share of the old one went that way.
CHANGE_SHARE = 0.25
CHANGE_COLUMNS = {"change": "str", "from_segment": "Int32", "to_segment": "Int32", "share": "float64"}


def no_changes() -> pd.DataFrame:
    return pd.DataFrame(columns=list(CHANGE_COLUMNS)).astype(CHANGE_COLUMNS)


def match_segments(clusters: Array, count: int, before: Array, next_id: int = 0) -> tuple[Model, pd.DataFrame]:
    """Give each of `count` clusters the id that most of its members had, one to one, and list what changed.

    `before` holds each customer's last segment, or -1. An id that is retired is never used again.
    """
    from scipy.optimize import linear_sum_assignment

    known = before >= 0
    old_ids, old = np.unique(before[known], return_inverse=True)
    overlap = np.zeros((len(old_ids), count))
    np.add.at(overlap, (old, clusters[known]), 1)
    ids = np.full(count, -1, dtype=np.int32)
    for row, column in zip(*linear_sum_assignment(overlap, maximize=True), strict=True):
        if overlap[row, column]:
            ids[column] = old_ids[row]
    largest_first = np.argsort(-np.bincount(clusters, minlength=count), kind="stable")
    fresh = largest_first[ids[largest_first] < 0]
    ids[fresh] = next_id + np.arange(len(fresh))

    shares = arrays.ratio(overlap, overlap.sum(axis=1, keepdims=True))
    flows = shares >= CHANGE_SHARE
    changes: list[tuple[object, ...]] = [
        (change, old_ids[row], ids[column], shares[row, column])
        for row, column in np.argwhere(flows)
        for change, branches in (("split", flows[row]), ("merge", flows[:, column]))
        if branches.sum() > 1
    ]
    changes += [("new", None, ids[column], None) for column in fresh]
    changes += [("retired", segment, None, None) for segment in np.setdiff1d(old_ids, ids)]
    table = pd.DataFrame(changes, columns=list(CHANGE_COLUMNS)).astype(CHANGE_COLUMNS)
    return {"ids": ids, "next_id": next_id + len(fresh)}, table


def settle(labels: pd.DataFrame, identity: Model, before: Array, min_margin: float) -> Array:
    """Each customer's segment id. Someone stays put until another segment fits better by `min_margin`.

    Noise joins the nearest segment, because everyone needs peers.
    """
    nearest, runner_up = identity["ids"][labels.nearest.to_numpy()], identity["ids"][labels.runner_up.to_numpy()]
    return np.where((runner_up == before) & (labels.margin.to_numpy() < min_margin), runner_up, nearest)
