"""Decimals as whole numbers of their last digit, which NumPy adds exactly."""

import pyarrow as pa

from nudge_core.numeric.arrays import Array


def to_units(amounts: pa.ChunkedArray, missing: int = 0) -> Array:
    """Of amounts that have at most 18 digits."""
    whole = pa.decimal128(amounts.type.precision, 0)
    units = pa.chunked_array([chunk.view(whole) for chunk in amounts.chunks], whole).cast(pa.int64(), safe=False)
    return (units.fill_null(missing) if units.null_count else units).to_numpy()


def from_units(units: pa.Array, kind: pa.Decimal128Type) -> pa.Array:
    return units.cast(pa.decimal128(38, 0)).view(kind)
