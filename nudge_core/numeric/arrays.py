"""Array types, and the statistics that NumPy lacks or does slowly when values are missing."""

import math
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

type Array = NDArray[Any]
# A fitted model is plain data: arrays, numbers, text and more of such dictionaries.
type Model = dict[str, Any]
SHORT_ROW = 16


def ratio(top: Any, bottom: Any, otherwise: float = 0.0) -> Array:
    """`top / bottom`, and `otherwise` where the bottom isn't positive."""
    top, bottom = np.broadcast_arrays(np.asarray(top, dtype=float), np.asarray(bottom, dtype=float))
    return np.divide(top, bottom, out=np.full(top.shape, otherwise, dtype=float), where=bottom > 0)


def _by_row(kernel: str, values: Array, axis: int, *more: float) -> list[Array]:
    """A kernel's results for the rows along `axis`, in the shape of the other axes."""
    from nudge_core.numeric import kernels

    moved = np.asarray(values if axis == -1 else np.moveaxis(values, axis, -1), dtype=float)
    results = getattr(kernels, kernel)(moved.reshape(math.prod(moved.shape[:-1]), moved.shape[-1]), *more)
    return [result.reshape(moved.shape[:-1]) for result in (results if isinstance(results, tuple) else [results])]


def present(values: Array, axis: int = -1) -> Array:
    return _by_row("moments", values, axis)[0]


def mean(values: Array, axis: int = -1) -> Array:
    """The mean of what is present, and NaN where nothing is."""
    return _by_row("moments", values, axis)[1]


def total(values: Array, axis: int = -1) -> Array:
    """The sum of what is present."""
    return _by_row("moments", values, axis)[2]


def highest(values: Array) -> Array:
    """Of what is present along the last axis, which NumPy would reduce slowly as it is short."""
    return reduce(np.fmax, np.moveaxis(values, -1, 0))


def lowest(values: Array) -> Array:
    return -highest(-values)


def quantile(values: Array, q: float, axis: int = -1) -> Array:
    """Like `np.nanquantile`, which takes a Python call for each row."""
    if values.shape[axis] <= SHORT_ROW:
        return _by_row("quantiles", values, axis, q, False)[0]
    ordered = np.moveaxis(values, axis, -1).copy()
    ordered.sort()
    return _by_row("quantiles", ordered, -1, q, True)[0]


def median(values: Array, axis: int = -1) -> Array:
    return quantile(values, 0.5, axis)


def slope(values: Array) -> Array:
    """The least-squares change per step along the last axis; 0 with fewer than two values."""
    return _by_row("lines", values, -1)[0]


def slope_t(values: Array) -> Array:
    """The slope over its standard error, within 999 either way; 0 with fewer than three values."""
    slopes, residuals, spreads = _by_row("lines", values, -1)
    variance = ratio(residuals, (present(values) - 2) * spreads, np.inf)
    return np.clip(slopes / np.maximum(np.sqrt(variance), 1e-9), -999, 999)


def squared_distances(points: Array, centres: Array) -> Array:
    squares = -2.0 * points @ centres.T
    squares += (points**2).sum(axis=1)[:, None]
    squares += (centres**2).sum(axis=1)
    return np.maximum(squares, 0, out=squares)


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
