"""Text as small integers. Grouping and joining millions of rows by text takes several times as long as by code.

Parquet stores such columns as dictionaries, so a table that was read that way is coded almost for free.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nudge_core.arrays import Array

MISSING = -1


class Columns(Protocol):
    """An Arrow table, or one that reads each column only when asked, so that they needn't all be in memory."""

    def __getitem__(self, column: str, /) -> pa.ChunkedArray: ...


@dataclass(frozen=True)
class Coded:
    """Each row's position among distinct `labels`, or MISSING."""

    codes: Array
    labels: pa.Array

    @classmethod
    def of(cls, column: pa.ChunkedArray) -> "Coded":
        is_coded = pa.types.is_dictionary(column.type)
        encoded = (column if is_coded else column.cast(pa.string()).dictionary_encode()).combine_chunks()
        return cls(encoded.indices.fill_null(MISSING).to_numpy().astype(np.int32, copy=False), encoded.dictionary)

    def among(self, labels: pa.Array) -> Array:
        """Each row's position among other labels, or MISSING."""
        return self._positions(labels)[self.codes]

    def _positions(self, labels: pa.Array) -> Array:
        return np.append(pc.index_in(self.labels, labels).fill_null(MISSING).to_numpy(), np.int32(MISSING))

    def is_in(self, labels: pa.Array) -> Array:
        return (self._positions(labels) != MISSING)[self.codes]

    def or_else(self, other: "Coded") -> "Coded":
        labels = pa.concat_arrays([self.labels, other.labels]).unique()
        codes, missing = self.codes.copy(), np.flatnonzero(self.codes == MISSING)
        codes[missing] = other.take(missing).among(labels)
        return Coded(codes, labels)

    def take(self, rows: Array) -> "Coded":
        return Coded(self.codes.take(rows), self.labels)

    def to_arrow(self) -> pa.DictionaryArray:
        return pa.DictionaryArray.from_arrays(pa.array(self.codes, mask=self.codes == MISSING), self.labels)

    def compact(self) -> "Coded":
        """Without the labels that no row has."""
        is_used = np.zeros(len(self.labels) + 1, dtype=bool)
        is_used[self.codes] = True
        labels = self.labels.filter(is_used[:-1])
        return self if len(labels) == len(self.labels) else Coded(self.among(labels), labels)


def rows_by_person(person: Array, is_wanted: Array) -> Array:
    """The wanted rows, in order of person. NumPy sorts 16-bit numbers in linear time."""
    rows = np.flatnonzero(is_wanted)
    return rows.take(np.argsort(person.take(rows).astype(np.min_scalar_type(person.max(initial=0))), kind="stable"))
