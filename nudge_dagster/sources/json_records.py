"""JSON: a record on each line, or one array of records, which may stand inside an object."""

import io
import json
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import batched, chain
from typing import Any

import pyarrow as pa

from nudge_core import sql
from nudge_core.errors import SourceError
from nudge_core.ingest.mapping import fold
from nudge_core.settings import unknown
from nudge_dagster.sources.tables import MAX_LINE_BYTES, SourceTable, check_width, number_as_text

BATCH = 10_000
NO_ROWS = pa.table({"source_row": pa.array([], pa.int64())})
# Numbers stay text, like a CSV file's, so that an amount of 0.10 is as it was written.
_decode = json.JSONDecoder(parse_int=str, parse_float=number_as_text, parse_constant=lambda _: None).decode


def read_json(con: sql.Connection, text: str, table: str | None, expected: Collection[str]) -> SourceTable:
    """Rows are numbered by their line, or by their place in the array."""
    try:
        document = _decode(text)
    except RecursionError:
        raise SourceError("its JSON is nested too deeply") from None
    except json.JSONDecodeError as error:
        fault = SourceError(f"its JSON is cut short or invalid at line {error.lineno}, column {error.colno}")
        if text.lstrip().startswith(("[", "{\n", "{\r")):
            raise fault from None
        found = _as_table(con, _lines(text), "JSON Lines")
        if found.malformed and len(found.rows.columns) == 1:
            raise fault from None
        is_last_line_bad = text.count("\n") + 1 in found.malformed[-1:]
        return replace(found, is_cut_short=is_last_line_bad)
    name, records = _choose_array(document, table, expected)
    return _as_table(con, records, f"JSON array {name}".strip())


def _lines(text: str) -> Iterator[Any]:
    for number, line in enumerate(io.StringIO(text, newline=None), start=1):
        if len(line) > MAX_LINE_BYTES:
            raise SourceError(f"line {number} is over the limit of {MAX_LINE_BYTES:,} bytes")
        try:
            yield _decode(line) if line.strip() else {}
        except ValueError, RecursionError:
            yield None


def _arrays(value: Any, path: str = "") -> Iterator[tuple[str, list[Any]]]:
    if isinstance(value, list) and value and isinstance(value[0], dict):
        yield path, value
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield from _arrays(inner, f"{path}.{key}" if path else key)


def _choose_array(document: Any, table: str | None, expected: Collection[str]) -> tuple[str, list[Any]]:
    """The named array, or the one whose records have the most of the `expected` names."""
    if isinstance(document, list):
        return "", document
    arrays = dict(_arrays(document))
    if table and arrays:
        if table not in arrays:
            raise SourceError(unknown("table", table, arrays))
        return table, arrays[table]
    if isinstance(document, dict):
        arrays[""] = [document]  # JSON Lines with a single line
    known = {name: len({fold(key) for key in records[0]} & set(expected)) for name, records in arrays.items()}
    best = [name for name in known if known[name] == max(known.values())]
    best = [name for name in best if name] or best
    if len(best) != 1:
        raise SourceError(
            f"the arrays {' and '.join(map(repr, best))} could each be the table; set `table`"
            if best
            else "it holds no JSON records"
        )
    return best[0], arrays[best[0]]


def _as_text(values: list[Any]) -> pa.Array:
    try:
        return pa.array(values, pa.string())
    except pa.ArrowTypeError:  # true, false, or something nested
        return pa.array([v if v is None or isinstance(v, str) else json.dumps(v) for v in values], pa.string())


def _as_table(con: sql.Connection, records: Iterable[Any], layout: str) -> SourceTable:
    """A batch at a time, as Python's records take ten times the memory of their text."""
    parts, malformed, names = [], list[int](), dict[str, None]()
    for batch in batched(enumerate(records, start=1), BATCH, strict=False):
        rows = {number: record for number, record in batch if isinstance(record, dict)}
        malformed += (number for number, _ in batch if number not in rows)
        names |= dict.fromkeys(chain.from_iterable(rows.values()))
        check_width(len(names))
        columns = {name: _as_text([row.get(name) for row in rows.values()]) for name in names}
        parts.append(pa.table(columns | {"source_row": pa.array(list(rows), pa.int64())}))
    table = pa.concat_tables([NO_ROWS, *parts], promote_options="default")
    return SourceTable(con.from_arrow(table), layout, malformed)
