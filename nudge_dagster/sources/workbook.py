"""Excel workbooks."""

import warnings
import zipfile
from collections.abc import Collection
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from nudge_core import sql
from nudge_core.errors import SourceError
from nudge_core.settings import unknown
from nudge_dagster.sources.tables import (
    HEADER_SEARCH_ROWS,
    MAX_WORKBOOK_BYTES,
    SourceTable,
    column_names,
    find_header,
    number_as_text,
)

MAX_ROWS = 1_048_576  # Excel's own


def _text(value: Any) -> str:
    if isinstance(value, float):
        return number_as_text(f"{value:.15g}")
    if isinstance(value, datetime):
        return value.isoformat(" ")
    return "" if value is None else str(value)


def read_workbook(con: sql.Connection, path: Path, sheet: str | None, expected: Collection[str]) -> SourceTable:
    """The named sheet, or the one whose header has the most of the `expected` names."""
    from openpyxl import load_workbook

    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise SourceError(f"it unpacks to over the limit of {MAX_WORKBOOK_BYTES:,} bytes; save it as CSV")
    with warnings.catch_warnings(action="ignore"), path.open("rb") as file:  # warnings are about styles
        book = load_workbook(file, read_only=True, data_only=True)
        if sheet and sheet not in book.sheetnames:
            raise SourceError(unknown("sheet", sheet, book.sheetnames))
        found = {}
        for candidate in [book[sheet]] if sheet else book.worksheets:
            candidate.reset_dimensions()  # the size that a workbook states for itself is often wrong
            head = [[_text(v) for v in row] for row in islice(candidate.values, HEADER_SEARCH_ROWS)]
            if any(cell.strip() for row in head for cell in row):
                position, (known, _) = find_header(head, expected)
                found[candidate.title] = (known, position, head[position])
        if not found:
            raise SourceError("it is empty")
        best = [title for title in found if found[title][0] == max(known for known, _, _ in found.values())]
        if len(best) > 1:
            raise SourceError(f"the sheets {' and '.join(map(repr, best))} could each be the table; set `table`")
        _, position, header = found[best[0]]
        names = column_names(header)
        columns: dict[str, list[Any]] = {name: [] for name in (*names, "source_row")}
        rows = book[best[0]].iter_rows(min_row=position + 2, max_col=len(names), values_only=True)
        for number, row in enumerate(islice(rows, MAX_ROWS), start=position + 2):
            if any(value is not None for value in row):
                for column, value in zip(columns.values(), (*map(_text, row), number), strict=True):
                    column.append(value)
    schema = pa.schema([*((name, pa.string()) for name in names), ("source_row", pa.int64())])
    return SourceTable(con.from_arrow(pa.table(columns, schema)), f"sheet {best[0]!r}, header on row {position + 1}")
