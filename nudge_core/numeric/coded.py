"""Text as small integers. Grouping and joining millions of rows by text takes several times as long as by code.

Parquet stores such columns as dictionaries, so a table that was read that way is coded almost for free.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nudge_core.numeric.arrays import Array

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
    def of(cls, column: pa.ChunkedArray) -> Coded:
        if column.null_count == len(column):  # a feed lacks many of our columns
            return cls(np.full(len(column), MISSING, np.int32), pa.array([], pa.string()))
        is_coded = pa.types.is_dictionary(column.type)
        encoded = (column if is_coded else column.cast(pa.string()).dictionary_encode()).combine_chunks()
        return cls(encoded.indices.cast(pa.int32()).fill_null(MISSING).to_numpy(), encoded.dictionary)

    def among(self, labels: pa.Array) -> Array:
        """Each row's position among other labels, or MISSING."""
        return self._positions(labels)[self.codes]

    def _positions(self, labels: pa.Array) -> Array:
        return np.append(pc.index_in(self.labels, labels).fill_null(MISSING).to_numpy(), np.int32(MISSING))

    def is_in(self, labels: pa.Array) -> Array:
        return (self._positions(labels) != MISSING)[self.codes]

    def or_else(self, other: Coded) -> Coded:
        labels = pa.concat_arrays([self.labels, other.labels]).unique()
        codes, missing = self.codes.copy(), np.flatnonzero(self.codes == MISSING)
        codes[missing] = other.take(missing).among(labels)
        return Coded(codes, labels)

    def take(self, rows: Array) -> Coded:
        codes = self.codes
        if len(rows) > len(codes) / 4:  # narrow ones stay in the processor's cache, and are several times as quick
            codes = codes.astype(np.min_scalar_type(-len(self.labels) - 1))
        return Coded(codes.take(rows).astype(self.codes.dtype, copy=False), self.labels)

    def to_arrow(self) -> pa.DictionaryArray:
        return pa.DictionaryArray.from_arrays(pa.array(self.codes, mask=self.codes == MISSING), self.labels)

    def compact(self) -> Coded:
        """Without the labels that no row has."""
        is_used = np.zeros(len(self.labels) + 1, dtype=bool)
        is_used[self.codes] = True
        labels = self.labels.filter(is_used[:-1])
        return self if len(labels) == len(self.labels) else Coded(self.among(labels), labels)


def rows_by_person(person: Array, is_wanted: Array | None = None) -> Array:
    """The wanted rows, in order of person. NumPy sorts 16-bit numbers in linear time."""
    if is_wanted is None:
        return np.argsort(person.astype(np.min_scalar_type(person.max(initial=0))), kind="stable")
    rows = np.flatnonzero(is_wanted)
    return rows.take(rows_by_person(person.take(rows)))


class Groups:
    """The rows that share a customer and a value, of rows that are in order of customer."""

    def __init__(self, customer: Coded, value: Coded) -> None:
        from nudge_core.numeric.kernels import number_pairs

        self._group, self.firsts = number_pairs(customer.codes, value.codes, len(value.labels))
        self.customer, self.value = customer.take(self.firsts), value.take(self.firsts)

    def find(self, customer: Coded, value: Coded) -> Array:
        """The group of each of these pairs, or MISSING."""
        from nudge_core.numeric.kernels import find_pairs

        person, code = customer.among(self.customer.labels), value.among(self.value.labels)
        rows, found = rows_by_person(person, person != MISSING), np.full(len(person), MISSING)
        known = self.customer.codes, self.value.codes, len(self.value.labels)
        found[rows] = find_pairs(person[rows], code[rows], *known)
        return found

    def sum(self, values: Array | None = None) -> Array:
        """Exact, as whole numbers. Without values, it counts the rows."""
        if values is None:
            return np.bincount(self._group)
        totals = np.zeros(len(self.firsts), np.int64)
        np.add.at(totals, self._group, values.astype(np.int64, copy=False))
        return totals

    def spread(self, values: Array) -> Array:
        """For each row, its group's value."""
        return values[self._group]

    def extreme(self, pick: np.ufunc, values: Array) -> Array:
        """`pick` is `np.minimum` or `np.maximum`."""
        found = values.take(self.firsts)
        pick.at(found, self._group, values)
        return found
