"""A month's distinct texts, each read once. A row only points at its text."""

from dataclasses import dataclass
from operator import ne

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nudge_core.enrichment.descriptors import Descriptor, describe, shapes
from nudge_core.enrichment.lexicon import key_of, words_of
from nudge_core.enrichment.parties import Party
from nudge_core.enrichment.preambles import NONE, Preambles
from nudge_core.numeric.arrays import Array
from nudge_core.numeric.coded import Coded

# A `merchant` that someone has cleaned is in mixed case, or is an id, and has no mark of a statement.
MIXED_CASE = r"\p{Lu}.*\p{Ll}|\p{Ll}.*\p{Lu}"
IDENTIFIER = r"(?i)^((shop|store|merchant|loja|[a-z]{1,2})?[ _-]?[\d_-]+|[\da-f-]{16,}|[a-z]+_[\w-]+)$"
STATEMENT_MARKS = r"[*#]|\d{5}|\d/\d|  |(?i:\bparc(ela)?\b)"
FLAGS = ("is_brand", "is_business", "is_person", "is_firm", "is_refund", "is_tidy")
DTYPES = {"confidence": np.int8} | dict.fromkeys(FLAGS, bool)


@dataclass(frozen=True)
class Texts:
    """`table` has the fields of a Descriptor and of its Party, and `is_tidy` where the bank's name stands as it is."""

    of_row: Array
    table: pd.DataFrame

    def __getitem__(self, column: str) -> Array:
        return self.table[column].to_numpy()

    def to_arrow(self) -> tuple[pa.Table, pa.Table]:
        return pa.table({"of_row": self.of_row}), pa.Table.from_pandas(self.table)

    @classmethod
    def from_arrow(cls, rows: pa.Table, table: pa.Table) -> Texts:
        columns = {name: table[name].to_numpy() for name in table.column_names}
        return cls(rows["of_row"].to_numpy(), pd.DataFrame(columns, dtype=object).astype(DTYPES))


def _describe_all(texts: pa.Array, preambles: Preambles) -> tuple[Array, list[Descriptor], Array]:
    """Each text's position among the descriptors, and whether it has a preamble.

    The last position and the last descriptor are for a row without text.
    """
    shape = shapes(texts)
    written = shape.labels.to_pylist()
    lines = list(map(preambles.reword, written))
    positions: dict[Descriptor, int] = {}
    found = np.array([positions.setdefault(describe(line), len(positions)) for line in lines], np.int32)
    has_preamble = np.fromiter(map(ne, lines, written, strict=True), bool)[shape.codes]
    return np.append(found[shape.codes], np.int32(len(positions))), [*positions, Descriptor()], has_preamble


def _describe_merchants(names: pa.Array, preambles: Preambles) -> tuple[Array, list[Descriptor], int]:
    """As above, but a tidy name gets a descriptor of its own, from the position that is returned."""
    positions, descriptors, has_preamble = _describe_all(names, preambles)
    first_tidy = len(descriptors)
    is_id, is_mixed, is_marked = (
        pc.match_substring_regex(names, pattern).to_numpy(zero_copy_only=False)
        for pattern in (IDENTIFIER, MIXED_CASE, STATEMENT_MARKS)
    )
    tidy = np.flatnonzero(is_id | (is_mixed & ~is_marked & ~has_preamble))
    for at, name in zip(tidy, names.take(tidy).to_pylist(), strict=True):
        found = descriptors[positions[at]]
        is_branch = found.party.is_brand and (name[-1].isdigit() or is_id[at])
        if not (found.rail or found.is_refund or is_branch):
            positions[at] = len(descriptors)
            descriptors.append(
                found._replace(party=found.party._replace(name=name, key=key_of(words_of(name)) or name))
            )
    return positions, descriptors, first_tidy


def _combine(named: Descriptor, line: Descriptor) -> Descriptor:
    """The merchant says who, and the description says how."""
    party = named.party if named.party.key else line.party
    if line.party.confidence > party.confidence:
        party = party._replace(label=line.party.label, confidence=line.party.confidence)
    return Descriptor(
        party, line.rail or named.rail, line.kind or named.kind, line.is_refund or named.is_refund, line.memo
    )


def read_texts(merchant: Coded, description: Coded, preambles: Preambles = NONE) -> Texts:
    by_name, names, first_tidy = _describe_merchants(merchant.labels, preambles)
    by_line, lines, _ = _describe_all(description.labels, preambles)
    if len(lines) == 1:
        of_row, found, is_tidy = by_name[merchant.codes], names, np.arange(len(names)) >= first_tidy
    elif len(names) == 1:
        of_row, found, is_tidy = by_line[description.codes], lines, np.zeros(len(lines), bool)
    else:
        of_row, pairs = pd.factorize(by_name[merchant.codes].astype(np.int64) * len(lines) + by_line[description.codes])
        name, line = np.divmod(pairs, len(lines))
        found, is_tidy = [_combine(names[n], lines[d]) for n, d in zip(name, line, strict=True)], name >= first_tidy
    columns = [*Party._fields, *Descriptor._fields[1:]]
    table = pd.DataFrame([(*each.party, *each[1:]) for each in found], columns=columns, dtype=object)
    return Texts(of_row, table.assign(is_tidy=is_tidy).astype(DTYPES))
