"""CSV and its relatives, read as text. Values are validated and cast later, where a bad one gets a reason."""

import csv
import io
from collections.abc import Collection
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from nudge_core import sql
from nudge_core.errors import SourceError
from nudge_dagster.sources.tables import (
    HEADER_SEARCH_ROWS,
    MAX_LINE_BYTES,
    SourceTable,
    column_names,
    find_header,
)

SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}


def _too_long(line: int) -> SourceError:
    return SourceError(f"line {line} is over the limit of {MAX_LINE_BYTES:,} bytes, or a quote there is never closed")


def _unclosed_quote(data: bytes) -> int:
    """The first line with an odd number of quotes."""
    return next((number for number, line in enumerate(io.BytesIO(data), start=1) if line.count(b'"') % 2), 1)


def _first_rows(data: bytes, separator: str) -> tuple[list[list[str]], list[int]]:
    """The first records, and how many lines each ends at."""
    text = data[: 2 * MAX_LINE_BYTES].decode(errors="ignore")
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    rows, lines = [], []
    try:
        for row in islice(reader, HEADER_SEARCH_ROWS):
            rows.append(row)
            lines.append(reader.line_num)
    except csv.Error:  # a field past the csv module's own limit; the header comes before it or not at all
        if not rows:
            raise _too_long(1) from None
    return rows, lines


def _check_line_lengths(data: bytes) -> None:
    position = 0
    while len(data) - position > MAX_LINE_BYTES:
        start, end = position, position + MAX_LINE_BYTES + 1
        position = data.rfind(b"\n", position, end) + 1 or data.rfind(b"\r", position, end) + 1
        if not position:
            raise _too_long((data.count(b"\n", 0, start) or data.count(b"\r", 0, start)) + 1)


def read_delimited(con: sql.Connection, data: bytes, expected: Collection[str]) -> SourceTable:
    """`data` is UTF-8. Rows are numbered as a spreadsheet would show them."""
    _check_line_lengths(data)
    heads = {separator: _first_rows(data, separator) for separator in SEPARATORS}
    separator = max(heads, key=lambda s: find_header(heads[s][0], expected)[1])
    head, lines = heads[separator]
    position = find_header(head, expected)[0]
    header = head[position]
    # Some programs end every data row, or only the header, with a separator.
    body = [row for row in head[position + 1 :] if any(row)]
    width = int(np.bincount([len(row) for row in body]).argmax()) if body else len(header)
    if not any(header[width:]) and not any(any(row[len(header) :]) for row in body if len(row) == width):
        header = (header + [""] * width)[:width]
    names = column_names(header)

    invalid: dict[int, str] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        invalid[row.number - lines[position] + position + 1] = row.text
        return "skip"

    ends_cleanly = data.endswith((b"\n", b"\r"))
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data if ends_cleanly else data + b"\n"),
            pyarrow.csv.ReadOptions(
                use_threads=False,  # with threads, pyarrow doesn't know an invalid row's number
                block_size=4 * MAX_LINE_BYTES,
                skip_rows=lines[position],
                column_names=names,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=set_aside
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid as error:
        if "straddl" in str(error):
            raise _too_long(_unclosed_quote(data)) from None
        raise
    numbers = np.arange(len(table) + len(invalid)) + position + 2
    last = int(numbers[-1]) if len(numbers) else 0
    table = table.append_column("source_row", pa.array(np.setdiff1d(numbers, list(invalid), assume_unique=True)))
    if b'"' in data:
        _refuse_swallowed_rows(table, invalid, separator)
    table, malformed = _mend(table, invalid, separator)

    last_line = data[max(data.rfind(b"\n"), data.rfind(b"\r")) + 1 :]
    is_short = last in invalid and len(_cells(invalid[last], separator)) < len(names)
    is_cut_short = not ends_cleanly and (is_short or (last_line.count(b'"') % 2 == 1 and not last_line.endswith(b'"')))
    if is_cut_short:
        table, malformed = table.filter(pc.field("source_row") != last), sorted({*malformed, last})
    layout = f"text separated by {SEPARATORS[separator]}, header on row {position + 1}"
    return SourceTable(con.from_arrow(table), layout, malformed, is_cut_short)


def _cells(text: str, separator: str) -> list[str]:
    return next(csv.reader([text[:100_000]], delimiter=separator, skipinitialspace=True), [])


def _mend(table: pa.Table, invalid: dict[int, str], separator: str) -> tuple[pa.Table, list[int]]:
    """Blank rows are nothing, and a space before an opening quote, which pyarrow doesn't expect, is harmless."""
    width = table.num_columns - 1
    mended, malformed = [], []
    for number, text in invalid.items():
        cells = _cells(text.replace("\n", " ").replace("\r", " "), separator)
        if not any(cell.strip() for cell in cells):
            continue
        if len(cells) == width:
            mended.append([*cells, number])
        else:
            malformed.append(number)
    rows = pa.Table.from_pylist([dict(zip(table.column_names, row, strict=True)) for row in mended], table.schema)
    return pa.concat_tables([table, rows]), malformed


def _refuse_swallowed_rows(table: pa.Table, invalid: dict[int, str], separator: str) -> None:
    """A stray quote takes every line up to the next quote into one value, and those rows would vanish unseen."""
    least = table.num_columns - 2
    suspects = [(number, text) for number, text in invalid.items() if text.count(separator) > least + 1]
    for column in table.columns[:-1]:
        rows = pc.indices_nonzero(pc.match_substring(column, "\n"))
        suspects += zip(table["source_row"].take(rows).to_pylist(), column.take(rows).to_pylist(), strict=True)
    for number, text in sorted(suspects):
        if least and "\n" in text.rstrip("\n") and text.count(separator) >= least:
            raise SourceError(f"a quote on row {number} is not closed there, and runs on into the rows below")
