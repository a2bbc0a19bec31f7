"""What every kind of source file is read into, and the limits on all of them."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import duckdb

from nudge_core.errors import SourceError
from nudge_core.ingest.mapping import fold

MAX_COLUMNS = 1_000
MAX_LINE_BYTES = 1_000_000
MAX_TEXT_BYTES = 1_000_000_000
MAX_WORKBOOK_BYTES = 500_000_000
HEADER_SEARCH_ROWS = 100


@dataclass(frozen=True)
class SourceTable:
    """A file's rows, numbered from 1 by `source_row`, and the numbers of those that couldn't be split into columns."""

    rows: duckdb.DuckDBPyRelation
    layout: str
    malformed: Sequence[int] = field(default_factory=tuple)
    is_cut_short: bool = False

    def require_well_formed(self) -> None:
        """For the files whose rows have no `rejected_rows` to go to."""
        if self.malformed:
            raise SourceError(f"row {self.malformed[0]} doesn't have the header's columns")


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise SourceError(f"it has {columns:,} columns, and the limit is {MAX_COLUMNS:,}")


def find_header(rows: Sequence[Sequence[str]], expected: Collection[str]) -> tuple[int, tuple[int, int]]:
    """The header's position below any titles, and how good it is: its count of `expected` names, then of cells.

    Where no name is known, it is the first row that is filled as widely as most.
    """
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    if not any(filled):
        raise SourceError("it is empty")
    known = [len({fold(cell) for cell in row} & set(expected)) for row in rows]
    usual = Counter(count for count in filled if count).most_common(1)[0][0]
    position = max(range(len(rows)), key=lambda i: (known[i] if known[i] > 1 else 0, filled[i] >= usual, known[i]))
    return position, (known[position], min(filled[position], usual))


def column_names(header: Sequence[str]) -> list[str]:
    """Trimmed, and distinct without regard to case, as SQL needs them. A repeated name stays recognisable."""
    check_width(len(header))
    names, seen = [], Counter(["source_row"])
    for position, cell in enumerate(header, start=1):
        name = " ".join(cell.split()) or f"column_{position}"
        names.append(name + "_" * seen[name.lower()])
        seen[name.lower()] += 1
    return names


def number_as_text(number: str) -> str:
    """A stored number isn't ambiguous, and a fourth decimal keeps 1.234 from looking as if it were."""
    return number + "0" if number[-4:-3] == "." else number
