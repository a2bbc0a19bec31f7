"""Text as small integers. Grouping and joining millions of rows by text takes several times as long as by code.

Parquet stores such columns as dictionaries, so a table that was read that way is coded almost for free.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nudge_core.arrays import Array

MISSING = -1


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
        positions = pc.index_in(self.labels, labels).fill_null(MISSING).to_numpy()
        return np.append(positions, np.int32(MISSING)).take(self.codes)

    def is_in(self, labels: pa.Array) -> Array:
        return self.among(labels) != MISSING

    def or_else(self, other: "Coded") -> "Coded":
        labels = pa.concat_arrays([self.labels, other.labels]).unique()
        return Coded(np.where(self.codes == MISSING, other.among(labels), self.codes), labels)

    def take(self, rows: Array) -> "Coded":
        return Coded(self.codes.take(rows), self.labels)

    def to_arrow(self) -> pa.DictionaryArray:
        """Of rows that all have a label."""
        return pa.DictionaryArray.from_arrays(self.codes, self.labels)


def rows_by_person(person: Array, is_wanted: Array) -> Array:
    """The wanted rows, in order of person. NumPy sorts 16-bit numbers in linear time."""
    rows = np.flatnonzero(is_wanted)
    return rows.take(np.argsort(person.take(rows).astype(np.min_scalar_type(person.max(initial=0))), kind="stable"))
