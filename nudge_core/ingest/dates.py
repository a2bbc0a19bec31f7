"""Dates as people write them. The order of day and month is decided from the whole column.

A column has few distinct days, however many rows it has, so days are read in Python and times in SQL.
"""

import re
from collections.abc import Callable
from datetime import date, datetime, timedelta
from typing import NamedTuple

from nudge_core import sql
from nudge_core.errors import SourceError
from nudge_core.ingest.amounts import CLEAR_MAJORITY, Reading
from nudge_core.ingest.mapping import lookup
from nudge_core.ingest.month_names import in_english

MAX_DISTINCT_DAYS = 100_000
ISO = r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?)?)?"
CLOCK = r"(?:T|,? +)(\d{1,2})[:h](\d\d)(?::(\d{1,3}(?:[.,]\d+)?))? ?([AaPp][Mm])? ?(Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?$"
MAY_HAVE_OFFSET = r"Z|UTC|GMT|[:h].*[-+]"
WITH_A_NAME = ("%d-%b-%Y", "%d-%B-%Y", "%b-%d-%Y", "%B-%d-%Y", "%d-%b-%y", "%d%b%Y", "%Y-%b-%d", "%d%b%y")
ORDERS = {
    "day first": ("%d-%m-%Y", "%d-%m-%y"),
    "month first": ("%m-%d-%Y", "%m-%d-%y"),
    "year first": ("%y-%m-%d",),
}
SPREADSHEET_EPOCH = date(1899, 12, 30)
COMPACT = r"((?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d)T?([0-2]\d)([0-5]\d)([0-5]\d)?(Z?)"
# A spreadsheet's 1.73572E+12 has lost hours, so an exponent needs enough digits before it.
UNIX = r"-?(\d{9,19}(\.\d+)?|\d\.\d{6,}[eE]\+?(0?9|1[0-8]))"
# The size that a unit's values stay below, and its length in microseconds.
UNIX_UNITS = {
    "seconds": (1e10, 1_000_000),
    "milliseconds": (1e13, 1_000),
    "microseconds": (1e16, 1),
    "nanoseconds": (float("inf"), 0.001),
}


class Seen(NamedTuple):
    rows: int
    first_row: int


def read_dates(
    con: sql.Connection,
    rows: sql.Table,
    column: str,
    kind: str,
    date_format: str | None,
    timezone: str | None,
    *,
    spans_decades: bool = False,
) -> Reading:
    """Decide how `column` becomes a TIMESTAMP on the bank's own clock.

    Without `timezone`, text keeps the clock time that it shows, and a stored instant is read in UTC.
    """

    def localize(shown: str, instant: str, how: str, within: Callable[[str], str] = str) -> Reading:
        """`within` puts SQL where the names in `shown` and `instant` have their meaning."""
        moment, note = _on_local_clock(con, rows, shown, instant, timezone, within)
        return Reading(within(moment), how + note)

    if kind.startswith(("TIMESTAMP WITH TIME ZONE", "TIMESTAMPTZ")):
        instant = f"{column}::TIMESTAMPTZ"
        return localize(f"make_timestamp(epoch_us({instant}))", instant, f"instants, in {timezone or 'UTC'}")
    if kind.startswith(("TIMESTAMP", "DATE")):
        return Reading(f"try_cast({column} AS TIMESTAMP)", "dates")

    shape = sql.query_row(
        con,
        rf"""SELECT bool_and(regexp_full_match({column}::VARCHAR, '{ISO}')) AS iso FROM rows
             WHERE {column}::VARCHAR <> ''""",
        rows=rows,
    )
    if shape["iso"] is not False and not date_format:
        return Reading(f"try_cast({column}::VARCHAR AS TIMESTAMP)", "text, year first")
    text = rf"regexp_replace(trim({column}::VARCHAR), '^(\d+)\.0$', '\1')"
    if date_format and re.search("%[HIMS]", date_format):
        if re.search("%[bB]", date_format):
            text, date_format = _with_english_months(con, rows, text, column), date_format.replace("%B", "%b")
        parsed, how = f"try_strptime({text}, {sql.literal(date_format)})", f"text like {date_format}"
        return (
            localize(f"make_timestamp(epoch_us({parsed}))", parsed, how)
            if "%z" in date_format
            else Reading(parsed, how)
        )

    spellings = f"(SELECT {column}, count(*) AS n, min(source_row) AS first FROM rows GROUP BY {column})"
    numbers = sql.query_row(
        con,
        f"""SELECT coalesce(sum(n), 0) AS n,
                coalesce(sum(n) FILTER (regexp_full_match(text, '{COMPACT}')), 0) AS compact,
                coalesce(sum(n) FILTER (regexp_full_match(text, '{UNIX}')), 0) AS unix,
                max(abs(try_cast(text AS DOUBLE))) FILTER (regexp_full_match(text, '{UNIX}')) AS largest,
                bool_or(regexp_matches(text, '{MAY_HAVE_OFFSET}')) AS may_have_offsets
            FROM (SELECT {text} AS text, n FROM {spellings}) WHERE text <> ''""",
        rows=rows,
    )
    if numbers["compact"] > numbers["n"] / 2:
        text = f"regexp_replace({text}, '^{COMPACT}$', '\\1 \\2:\\3:0\\4\\5')"
    elif numbers["unix"] > numbers["n"] / 2 and not date_format:
        shown = _from_unix_time(text, numbers["largest"] if spans_decades else None)
        unit = next(name for name, (below, _) in UNIX_UNITS.items() if numbers["largest"] < below)
        return localize(shown, f"timezone('UTC', {shown})", f"{unit} since 1970")

    day_text = rf"regexp_replace(regexp_replace(text, '{CLOCK}', ''), '^(\d{{5}})[.,]\d+$', '\1')"
    seen = sql.query(
        con,
        f"""SELECT {day_text} AS day, sum(n)::BIGINT AS n, min(first) AS first
            FROM (SELECT {text} AS text, n, first FROM {spellings}) WHERE text <> ''
            GROUP BY day LIMIT {MAX_DISTINCT_DAYS + 1}""",
        rows=rows,
    ).to_pylist()
    if len(seen) > MAX_DISTINCT_DAYS:
        raise SourceError(f"{column} has over {MAX_DISTINCT_DAYS:,} distinct days; is it the column of dates?")
    days, how = _read_days({row["day"]: Seen(row["n"], row["first"]) for row in seen}, column, date_format)
    day = lookup(day_text, {spelling: str(day) for spelling, day in days.items()})
    clock = f"regexp_extract(text, '{CLOCK}', ['hour', 'minute', 'second', 'half', 'offset'])"
    shown = f"({day}::VARCHAR::DATE::TIMESTAMP + to_seconds({_seconds()}))"
    offset = "regexp_replace(clock.offset, 'UTC|GMT', 'Z')"
    instant = f"if(clock.offset <> '', try_cast(shown::VARCHAR || {offset} AS TIMESTAMPTZ), NULL)"

    def within(body: str) -> str:
        return sql.let("text", text, sql.let("clock", clock, sql.let("shown", shown, body)))

    return localize("shown", instant, how, within) if numbers["may_have_offsets"] else Reading(within("shown"), how)


def _on_local_clock(
    con: sql.Connection, rows: sql.Table, shown: str, instant: str, timezone: str | None, within: Callable[[str], str]
) -> tuple[str, str]:
    """Many programs store a plain date as midnight UTC. Moving that to a western zone would give the day before."""
    if not timezone:
        return shown, ""
    is_midnight = f"{shown}::TIME = TIME '00:00'"
    text = f"SELECT avg({within(f'if({instant} IS NULL, NULL, {is_midnight})')}::INTEGER) AS midnights FROM rows"
    if (midnights := sql.query_row(con, text, rows=rows)["midnights"]) is None:
        return shown, ""
    local = f"coalesce(timezone({sql.literal(timezone)}, {instant}), {shown})"
    return (f"if({is_midnight}, {shown}, {local})", "; midnights are plain dates") if midnights > 0.5 else (local, "")


def _from_unix_time(text: str, largest: float | None) -> str:
    """A value's size gives its unit. Dates near 1970 are small in any unit, and go by the column's `largest`."""
    number = f"try_cast({text} AS DECIMAL(38, 6))"
    size = f"abs({number})" if largest is None else largest
    micros = " ".join(f"WHEN {size} < {below} THEN {number} * {scale}" for below, scale in [*UNIX_UNITS.values()][:-1])
    is_time = f"regexp_full_match({text}, '{UNIX}')" + ("" if largest is None else f" OR {number} = 0")
    return f"""make_timestamp(CASE WHEN {is_time} THEN
        try_cast(floor(CASE {micros} WHEN {size} < 1e19 THEN {number} * 0.001 END) AS BIGINT) END)"""


def _with_english_months(con: sql.Connection, rows: sql.Table, text: str, column: str) -> str:
    """SQL for `text` with each month's short English name in place of its own."""
    words = rf"SELECT DISTINCT unnest(regexp_extract_all({text}, '\pL{{3,}}')) AS word FROM rows LIMIT 1000"
    seen = sql.query(con, words, rows=rows)["word"].to_pylist()
    for word, english in in_english([f"{word}0" for word in seen], column).items():
        text = rf"regexp_replace({text}, '(^|\PL){word[:-1]}(\PL|$)', '\1{english[:-1]}\2')"
    return text


def _seconds() -> str:
    """SQL for the time since midnight: by `clock`, or else by the fraction of a spreadsheet's day in `text`."""
    hour, minute = "try_cast(clock.hour AS INTEGER)", "try_cast(clock.minute AS INTEGER)"
    hour_of_day = f"CASE upper(clock.half) WHEN '' THEN {hour} WHEN 'AM' THEN {hour} % 12 ELSE {hour} % 12 + 12 END"
    second = "coalesce(try_cast(replace(clock.second, ',', '.') AS DOUBLE), 0)"
    fraction = r"try_cast('0.' || regexp_extract(text, '^\d{5}[.,](\d+)$', 1) AS DOUBLE)"
    return f"""CASE WHEN {hour} IS NULL THEN round(86400 * coalesce({fraction}, 0))
        WHEN {hour} < 24 AND {minute} < 60 AND {second} < 61 THEN 3600 * {hour_of_day} + 60 * {minute} + {second} END"""


def _read_days(seen: dict[str, Seen], column: str, date_format: str | None) -> tuple[dict[str, date], str]:
    """The day for each spelling that can be read."""
    english = in_english(seen, column)
    if date_format:
        days = {text: _parse(text, (date_format, "%Y-%m-%d")) for text in seen}
        if re.search("%[bB]", date_format):
            bare = _dashed(re.sub(r"%[aA]|(?<!%)[^\W\d_]", "", date_format.replace("%B", "%b")))
            days |= {text: days[text] or _parse(_dashed(ours), (bare,)) for text, ours in english.items()}
        return {text: day for text, day in days.items() if day}, f"text like {date_format}"

    readings = {
        order: {text: day for text in seen if (day := _read_day(english.get(text, text), order))} for order in ORDERS
    }
    best = max(readings, key=lambda order: sum(seen[text].rows for text in readings[order]))
    for order, other in readings.items():
        only_best = sum(seen[text].rows for text in readings[best].keys() - other.keys())
        only_other = sum(seen[text].rows for text in other.keys() - readings[best].keys())
        differing = [seen[text].first_row for text in other if other[text] != readings[best].get(text)]
        if differing and only_best <= CLEAR_MAJORITY * only_other:
            raise SourceError(
                f"dates in {column}, as on row {min(differing)}, could be {best} or {order}; "
                'set date_format, for example "%d/%m/%Y" or "%m/%d/%Y"'
            )
    agreed = all(other == readings[best] for other in readings.values())
    return readings[best], "text" if agreed else f"text, {best}"


def _dashed(text: str) -> str:
    return re.sub(r"[-/.,'\s年月日년월일]+", "-", text).strip("-")


def _read_day(text: str, order: str) -> date | None:
    if re.fullmatch(r"\d{5}", text):
        return SPREADSHEET_EPOCH + timedelta(days=int(text))
    if re.fullmatch(r"(19|20)\d{6}", text) and (day := _parse(text, ("%Y%m%d",))):
        return day
    if order == "year first" and re.search("[/.]", text) and re.fullmatch(r"\d\d?\W\d\d?\W\d\d", text):
        return None  # nobody writes 25/01/31 with slashes or dots
    if re.fullmatch(r"\d{6}|\d{8}", text):
        text = f"{text[:2]}-{text[2:4]}-{text[4:]}"
    text = re.sub(r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? |(?<=\d)(st|nd|rd|th)\b|(?<=sep)t\b", "", text)
    formats = WITH_A_NAME if re.search("(?i)[a-z]", text) else ("%Y-%m-%d", *ORDERS[order])
    return _parse(_dashed(text), formats)


def _parse(text: str, formats: tuple[str, ...]) -> date | None:
    for spelling in formats:
        try:
            return datetime.strptime(text, spelling).date()
        except ValueError:
            continue
    return None
