"""Columns with few distinct values. Each spelling is worked out once, and the rows only look it up."""

from collections.abc import Iterable, Mapping

from nudge_core import sql
from nudge_core.errors import SourceError
from nudge_core.ingest.mapping import fold, lookup

MAX_CATEGORIES = 5_000
MAX_CODES = 2_000
MAX_CODE_LENGTH = 100


def _spellings(con: sql.Connection, rows: sql.Table, field: str, value: str, most: int) -> dict[str, str | None]:
    """What the SQL `value` gives for each spelling of `field`. Past `most` spellings, it stops at one more."""
    seen = sql.query(
        con,
        f"""SELECT {field}::VARCHAR AS spelling, {value} AS value
            FROM (SELECT DISTINCT {field} FROM rows WHERE {field} IS NOT NULL LIMIT {most + 1})""",
        rows=rows,
    )
    return dict(zip(seen["spelling"].to_pylist(), seen["value"].to_pylist(), strict=True))


def translate(
    con: sql.Connection, rows: sql.Table, field: str, text: str, known: Mapping[str, str], labels: Iterable[str]
) -> str:
    """SQL for which of our `labels` each row has. `known` has them by the folded `text` that we recognise."""
    seen = {} if text.startswith("NULL") else _spellings(con, rows, field, text, MAX_CATEGORIES)
    if len(seen) > MAX_CATEGORIES:
        raise SourceError(
            f"{field.removeprefix('bank_')} has over {MAX_CATEGORIES:,} distinct values; is it the right column?"
        )
    table = {spelling: known[fold(value)] for spelling, value in seen.items() if value and fold(value) in known}
    return lookup(f"{field}::VARCHAR", table, labels)


def by_spelling(con: sql.Connection, rows: sql.Table, field: str, value: str, labels: Iterable[str] = ()) -> str:
    """Quicker SQL for `value`, which depends on `field` alone, if that has a few short spellings."""
    seen = _spellings(con, rows, field, value, MAX_CODES)
    if len(seen) > MAX_CODES or not all(text.isprintable() and len(text) <= MAX_CODE_LENGTH for text in seen):
        return value
    return lookup(f"{field}::VARCHAR", {text: ours for text, ours in seen.items() if ours is not None}, labels)
