"""Amounts as people write them. The decimal mark is decided from the whole column, then each value must obey it."""

from dataclasses import dataclass

from nudge_core import sql
from nudge_core.errors import SourceError

PLAIN = r"\s*[-+]?\d+(\.\d{1,2})?\s*"
CURRENCY = r"[A-Z]{0,3}\p{Sc}|[A-Z]{3}|[Kk]r\.?|Kč|zł|Fr\.|Rs\.?"
DIGITS = {
    ".": r"(\d+|[1-9]\d{0,2}(,\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d*)?|\.\d+|\d(\.\d+)?[eE][-+]?\d+",
    ",": r"(\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?|,\d+|\d(,\d+)?[eE][-+]?\d+",
}
SIGNS = r"[-+]?#|#[-+]|\(#\)|#(CR|DR)"
FIGURE = r"[\d.,]+([eE][-+]?\d+)?"
# One mark must outnumber the other this many times for the others to count as stray values.
CLEAR_MAJORITY = 3


@dataclass(frozen=True)
class Reading:
    """SQL that gives a column's typed value, or NULL, and the same in words."""

    sql: str
    how: str


def currency_of(column: str) -> str:
    return f"nullif(regexp_extract({column}, '{CURRENCY}'), '')"


def _bare(column: str) -> str:
    """Without currency, and without the spaces and apostrophes that group thousands."""
    ungrouped = rf"regexp_replace({column}, '(\d)[ \x{{a0}}\x{{202f}}\x{{2009}}''\x{{2019}}](\d{{3}})', '\1\2', 'g')"
    # A match consumes the digit that the next group needs, so groups are joined in two passes.
    ungrouped = rf"regexp_replace({ungrouped}, '(\d)[ \x{{a0}}\x{{202f}}\x{{2009}}''\x{{2019}}](\d{{3}})', '\1\2', 'g')"
    parted = rf"regexp_replace(regexp_replace({ungrouped}, '{CURRENCY}', ''), '(\d)[\s\pZ]+(\d)', '\1?\2')"
    return rf"regexp_replace(regexp_replace({parted}, '[\s\pZ]', '', 'g'), '[\x{{2212}}\x{{2013}}]', '-')"


def read_amounts(con: sql.Connection, rows: sql.Table, column: str, kind: str, mark: str | None, to: str) -> Reading:
    """Decide how `column`, of DuckDB type `kind`, becomes the numeric type `to`."""
    if kind != "VARCHAR":
        return Reading(f"try_cast({column} AS {to})", "numbers")
    bare = _bare(column)
    digits = f"regexp_extract({bare}, '{FIGURE}')"
    counts = sql.query_row(
        con,
        f"""
        WITH values_seen AS (SELECT {column}, count(*) AS n FROM rows GROUP BY {column}),
        readings AS (
            SELECT {column} AS text, n, regexp_full_match({column}, '{PLAIN}') AS plain, {digits} AS digits,
                regexp_full_match(digits, '{DIGITS["."]}') AS dot, regexp_full_match(digits, '{DIGITS[","]}') AS comma
            FROM values_seen WHERE trim({column}) <> ''
        )
        SELECT coalesce(sum(n) FILTER (dot AND NOT comma), 0) AS dot,
            coalesce(sum(n) FILTER (comma AND NOT dot), 0) AS comma,
            min(text) FILTER (dot AND comma AND regexp_matches(digits, '[.,]')) AS either,
            coalesce(bool_and(plain), true) AS plain
        FROM readings
        """,
        rows=rows,
    )
    mark = mark or _decide_mark(column, counts["dot"], counts["comma"], counts["either"])
    how = f"text with decimal mark {mark!r}"
    if mark == "." and counts["plain"]:
        return Reading(f"try_cast({column} AS {to})", how)
    number = f"replace({digits}, ',', '')" if mark == "." else f"replace(replace({digits}, '.', ''), ',', '.')"
    shape = f"regexp_replace({bare}, '{FIGURE}', '#')"
    return Reading(
        f"""CASE WHEN regexp_full_match({digits}, '{DIGITS[mark]}') AND regexp_full_match({shape}, '{SIGNS}')
            THEN try_cast(CASE WHEN regexp_matches({shape}, '[-(]|DR') THEN '-' ELSE '' END || {number} AS {to}) END""",
        how,
    )


def _decide_mark(column: str, dots: int, commas: int, either: str | None) -> str:
    settle = 'set decimal_mark = "." or ","'
    if dots and commas and max(dots, commas) < CLEAR_MAJORITY * min(dots, commas):
        raise SourceError(f"{column} mixes decimal points ({dots} rows) and decimal commas ({commas}); {settle}")
    if either and not dots and not commas:
        raise SourceError(f"nothing in {column} shows whether a mark as in 1.234 or 1,234 is decimal; {settle}")
    return "," if commas > dots else "."
