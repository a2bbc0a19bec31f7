"""Array types, and the statistics that NumPy lacks or does slowly when values are missing."""

from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
# A fitted model is plain data: arrays, numbers, text and more of such dictionaries.
Model: TypeAlias = dict[str, Any]


def ratio(top: Any, bottom: Any, otherwise: float = 0.0) -> Array:
    """`top / bottom`, and `otherwise` where the bottom isn't positive."""
    top, bottom = np.broadcast_arrays(np.asarray(top, dtype=float), np.asarray(bottom, dtype=float))
    return np.divide(top, bottom, out=np.full(top.shape, otherwise, dtype=float), where=bottom > 0)


def present(values: Array, axis: int = -1) -> Array:
    return np.count_nonzero(~np.isnan(values), axis=axis)


def mean(values: Array, axis: int = -1) -> Array:
    """The mean of what is present, and NaN where nothing is."""
    return ratio(np.where(np.isnan(values), 0.0, values).sum(axis=axis), present(values, axis), np.nan)


def quantile(values: Array, q: float, axis: int = -1) -> Array:
    """Like `np.nanquantile`, which takes a Python call for each row."""
    ordered = np.sort(np.moveaxis(values, axis, -1))  # NaN sorts last
    if ordered.shape[-1] == 0:
        return np.full(ordered.shape[:-1], np.nan)
    position = q * np.maximum(present(ordered) - 1, 0)[..., None]
    low, high = (np.take_along_axis(ordered, end(position).astype(int), -1) for end in (np.floor, np.ceil))
    return (low + (high - low) * (position % 1))[..., 0]


def median(values: Array, axis: int = -1) -> Array:
    return quantile(values, 0.5, axis)


def slope(values: Array) -> Array:
    """The least-squares change per step along the last axis; 0 with fewer than two values."""
    steps = np.where(np.isnan(values), np.nan, np.arange(values.shape[-1]))
    steps -= mean(steps)[..., None]
    return ratio(np.nansum(steps * (values - mean(values)[..., None]), -1), np.nansum(steps**2, -1))


def squared_distances(points: Array, centres: Array) -> Array:
    squares = (points**2).sum(axis=1)[:, None] - 2 * points @ centres.T + (centres**2).sum(axis=1)
    return np.maximum(squares, 0)


def bounded(count: int, limit: int, seed: int) -> Array:
    """Row numbers of a seeded sample of at most `limit` rows, in order."""
    if count <= limit:
        return np.arange(count)
    return np.sort(np.random.default_rng(seed).choice(count, limit, replace=False))


def to_lists(matrix: Array) -> Any:
    """A matrix as one table column, a list for each row."""
    offsets = pa.array(np.arange(len(matrix) + 1) * matrix.shape[1], pa.int32())
    return pd.arrays.ArrowExtensionArray(pa.ListArray.from_arrays(offsets, matrix.astype(float).ravel()))


def from_lists(column: pd.Series, width: int) -> Array:
    return np.array(column.tolist(), dtype=float).reshape(len(column), width)
