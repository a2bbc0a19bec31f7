"""Amounts as people write them. The decimal mark is decided from the whole column, then each value must obey it."""

import re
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
MAX_DECIMALS = 6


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
    bare = rf"regexp_replace(regexp_replace({parted}, '[\s\pZ]', '', 'g'), '[\x{{2212}}\x{{2013}}]', '-')"
    return rf"if(regexp_full_match({column}, '[-\d.,]*'), {column}, {bare})"


def read_amounts(
    con: sql.Connection, rows: sql.Table, column: str, kind: str, mark: str | None, to: str, *, may_round: bool = False
) -> Reading:
    """Decide how `column`, of DuckDB type `kind`, becomes the DECIMAL type `to`. Only float noise is rounded away."""
    if kind == "VARCHAR":
        number, how, decimals = _read_text(con, rows, column, mark)
    else:
        number, how, decimals = column, "numbers", 0 if "INT" in kind else _scale(kind)
    kept = _scale(to)
    if kept is not None and not may_round and (decimals is None or decimals > kept):
        how += _check_rounding(con, rows, column, number, kept, is_single=kind == "FLOAT")
    # Callers know a value that may carry a currency by its CASE.
    cast = f"try_cast({number} AS {to})"
    return Reading(cast if number == column else f"CASE WHEN {column} IS NOT NULL THEN {cast} END", how)


def _scale(kind: str) -> int | None:
    found = re.fullmatch(r"DECIMAL\(\d+, ?(\d+)\)", kind)
    return int(found[1]) if found else None


def _check_rounding(con: sql.Connection, rows: sql.Table, column: str, number: str, kept: int, is_single: bool) -> str:
    """Refuse decimals that someone booked. Give a note if the column is of floats that were computed and never rounded.

    Noise is the error of double precision, or that of single precision in a value with a long tail of digits.
    """

    def fits(places: int) -> str:
        return f"abs(x - round(x, {places})) <= 1e-7 + 1e-15 * abs(x)"

    needed = " ".join(f"WHEN {fits(places)} THEN {places}" for places in range(kept + 1, MAX_DECIMALS + 1))
    found = sql.query_row(
        con,
        f"""
        SELECT count(*) AS n, min(source_row) AS first,
            count(*) FILTER (NOT {is_single} AND abs(x - round(x, 8)) > 1e-15 * abs(x) AND NOT {fits(4)}) AS endless,
            max({f"CASE {needed} ELSE {MAX_DECIMALS + 1} END" if needed else MAX_DECIMALS + 1}) AS places
        FROM (SELECT source_row, try_cast({number} AS DOUBLE) AS x FROM rows)
        WHERE isfinite(x) AND NOT {fits(kept)}
            AND NOT (abs(x - round(x, {kept})) <= 1.2e-7 * abs(x) AND ({is_single} OR NOT {fits(4)}))
        """,
        rows=rows,
    )
    if found["endless"] > found["n"] / 2:
        return f", computed and now rounded to {kept} decimals"
    if found["n"]:
        keep = f"set decimals = {found['places']} to keep them, or " if found["places"] <= MAX_DECIMALS else ""
        raise SourceError(
            f"{column} has more decimals than the {kept} of `decimals` in {found['n']:,} rows, first on row "
            f"{found['first']}; {keep}round them with an expression under `columns`"
        )
    return ""


def _read_text(con: sql.Connection, rows: sql.Table, column: str, mark: str | None) -> tuple[str, str, int | None]:
    """SQL for the text as a plain number, the same in words, and its decimals, unless some value has over two.

    The SQL is `column` itself if none has more, or any adornment.
    """
    bare = _bare(column)
    counts = sql.query_row(
        con,
        f"""
        WITH values_seen AS (SELECT {column}, count(*) AS n, min(source_row) AS first FROM rows GROUP BY {column}),
        readings AS (
            SELECT first, n, regexp_full_match({column}, '{PLAIN}') AS plain,
                regexp_extract({bare}, '{FIGURE}') AS digits,
                regexp_full_match(digits, '{DIGITS["."]}') AS dot, regexp_full_match(digits, '{DIGITS[","]}') AS comma
            FROM values_seen WHERE trim({column}) <> ''
        )
        SELECT coalesce(sum(n) FILTER (dot AND NOT comma), 0) AS dot,
            coalesce(sum(n) FILTER (comma AND NOT dot), 0) AS comma,
            min(first) FILTER (dot AND NOT comma) AS first_dot, min(first) FILTER (comma AND NOT dot) AS first_comma,
            min(first) FILTER (dot AND comma AND regexp_matches(digits, '[.,]')) AS first_either,
            coalesce(bool_and(plain), true) AS plain,
            bool_or(dot AND regexp_matches(digits, '(?i)\\.\\d{{3}}|e')) AS "long after .",
            bool_or(comma AND regexp_matches(digits, '(?i),\\d{{3}}|e')) AS "long after ,"
        FROM readings
        """,
        rows=rows,
    )
    mark = mark or _decide_mark(column, counts)
    how = f"text with decimal mark {mark!r}"
    if mark == "." and counts["plain"]:
        return column, how, 2
    digits = "trim(bare, '+-()CDR')"
    number = f"replace({digits}, ',', '')" if mark == "." else f"replace(replace({digits}, '.', ''), ',', '.')"
    signed = f"""CASE WHEN regexp_full_match(bare, '{SIGNS.replace("#", f"({DIGITS[mark]})")}')
        THEN if(regexp_matches(bare, '^[-(]|(-|DR)$'), '-', '') || {number} END"""
    return sql.let("bare", bare, signed), how, None if counts[f"long after {mark}"] else 2


def _decide_mark(column: str, counts: dict[str, int]) -> str:
    dots, commas, either = counts["dot"], counts["comma"], counts["first_either"]
    settle = 'set decimal_mark = "." or ","'
    if dots and commas and max(dots, commas) < CLEAR_MAJORITY * min(dots, commas):
        raise SourceError(
            f"{column} mixes decimal points ({dots} rows, as on row {counts['first_dot']}) "
            f"and decimal commas ({commas}, as on row {counts['first_comma']}); {settle}"
        )
    if either is not None and not dots and not commas:
        raise SourceError(
            f"nothing in {column} shows whether the mark on row {either}, as in 1.234, is decimal; {settle}"
        )
    return "," if commas > dots else "."
