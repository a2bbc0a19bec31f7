"""Dates as people write them. The order of day and month is decided from the whole column.

A column has few distinct days, however many rows it has, so days are read in Python and times in SQL.
"""

import re
from datetime import date, datetime, timedelta

from nudge_core import sql
from nudge_core.errors import SourceError
from nudge_core.ingest.amounts import CLEAR_MAJORITY, Reading

MAX_DISTINCT_DAYS = 100_000
ISO = r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?)?)?"
CLOCK = r"(?:T|,? +)(\d{1,2}):(\d\d)(?::(\d\d(?:[.,]\d+)?))? ?([AaPp][Mm])? ?(Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?$"
ONE_READING = ("%Y-%m-%d", "%d-%b-%Y", "%d-%B-%Y", "%b-%d-%Y", "%B-%d-%Y", "%d-%b-%y", "%d%b%Y", "%Y-%b-%d")
ORDERS = {
    "day first": ("%d-%m-%Y", "%d-%m-%y"),
    "month first": ("%m-%d-%Y", "%m-%d-%y"),
    "year first": ("%y-%m-%d",),
}
SPREADSHEET_EPOCH = date(1899, 12, 30)


def read_dates(
    con: sql.Connection, rows: sql.Table, column: str, kind: str, date_format: str | None, timezone: str | None
) -> Reading:
    """Decide how `column` becomes a TIMESTAMP on the bank's own clock.

    Without `timezone`, text keeps the clock time that it shows, and a stored instant is read in UTC.
    """
    zone = sql.literal(timezone or "UTC")
    if kind == "TIMESTAMP WITH TIME ZONE":
        return Reading(f"timezone({zone}, {column})", f"instants, in {timezone or 'UTC'}")
    if kind.startswith(("TIMESTAMP", "DATE")):
        return Reading(f"try_cast({column} AS TIMESTAMP)", "dates")

    text = rf"regexp_replace(trim({column}::VARCHAR), '^(\d+)\.0$', '\1')"
    shape = sql.query_row(
        con,
        rf"""SELECT bool_and(regexp_full_match({column}::VARCHAR, '{ISO}')) AS iso FROM rows
             WHERE {column}::VARCHAR <> ''""",
        rows=rows,
    )
    if shape["iso"] is not False and not date_format:
        return Reading(f"try_cast({column}::VARCHAR AS TIMESTAMP)", "text, year first")
    if date_format and re.search("%[HIMS]", date_format):
        parsed = f"try_strptime({text}, {sql.literal(date_format)})"
        return Reading(f"timezone({zone}, {parsed})" if "%z" in date_format else parsed, f"text like {date_format}")

    day_text = rf"regexp_replace(regexp_replace({text}, '{CLOCK}', ''), '^(\d{{5}})[.,]\d+$', '\1')"
    seen = sql.query(
        con,
        f"""SELECT {day_text} AS day, count(*) AS n FROM rows WHERE {text} <> ''
            GROUP BY day LIMIT {MAX_DISTINCT_DAYS + 1}""",
        rows=rows,
    ).to_pydict()
    if seen["day"] and all(re.fullmatch(r"\d{9,10}", day) for day in seen["day"]):
        return Reading(f"timezone({zone}, to_timestamp(try_cast({text} AS BIGINT)))", "seconds since 1970")
    if len(seen["day"]) > MAX_DISTINCT_DAYS:
        raise SourceError(f"{column} has over {MAX_DISTINCT_DAYS:,} distinct days; is it the column of dates?")
    days, how = read_days(dict(zip(seen["day"], seen["n"], strict=True)), column, date_format)
    cases = ", ".join(f"({sql.literal(spelling)}, {sql.literal(day)})" for spelling, day in days.items())
    day = f"(SELECT day FROM (VALUES {cases}) AS days(spelling, day) WHERE spelling = {day_text})" if days else "NULL"
    return Reading(_add_clock(f"{day}::TIMESTAMP", text, timezone), how)


def _add_clock(day: str, text: str, timezone: str | None) -> str:
    clock = f"regexp_extract({text}, '{CLOCK}', ['hour', 'minute', 'second', 'half', 'offset'])"
    hour, minute = f"try_cast({clock}.hour AS INTEGER)", f"try_cast({clock}.minute AS INTEGER)"
    hour_of_day = f"CASE upper({clock}.half) WHEN '' THEN {hour} WHEN 'AM' THEN {hour} % 12 ELSE {hour} % 12 + 12 END"
    second = f"coalesce(try_cast(replace({clock}.second, ',', '.') AS DOUBLE), 0)"
    fraction = rf"try_cast('0.' || regexp_extract({text}, '^\d{{5}}[.,](\d+)$', 1) AS DOUBLE)"
    seconds = f"""CASE WHEN {hour} IS NULL THEN round(86400 * coalesce({fraction}, 0))
        WHEN {hour} < 24 AND {minute} < 60 AND {second} < 61 THEN 3600 * {hour_of_day} + 60 * {minute} + {second} END"""
    local = f"({day} + to_seconds({seconds}))"
    if not timezone:
        return local
    offset = f"""CASE WHEN {clock}.offset = '' THEN INTERVAL 0 SECOND
        ELSE timezone({sql.literal(timezone)}, ({local}::VARCHAR || regexp_replace({clock}.offset, 'UTC|GMT', 'Z'))
            ::TIMESTAMPTZ) - {local} END"""
    return f"({local} + {offset})"


def read_days(seen: dict[str, int], column: str, date_format: str | None) -> tuple[dict[str, date], str]:
    """The day for each spelling that can be read. `seen` counts the rows with each spelling."""
    if date_format:
        days = {text: _parse(text, (date_format,)) or _parse(text, ("%Y-%m-%d",)) for text in seen}
        return {text: day for text, day in days.items() if day}, f"text like {date_format}"

    readings = {order: {text: day for text in seen if (day := _read_day(text, order))} for order in ORDERS}
    best = max(readings, key=lambda order: sum(seen[text] for text in readings[order]))
    for order, other in readings.items():
        only_best = sum(seen[text] for text in readings[best].keys() - other.keys())
        only_other = sum(seen[text] for text in other.keys() - readings[best].keys())
        differing = sorted(text for text in other if other[text] != readings[best].get(text))
        if differing and only_best <= CLEAR_MAJORITY * only_other:
            raise SourceError(
                f"dates in {column} such as {differing[0]} could be {best} or {order}; "
                'set date_format, for example "%d/%m/%Y" or "%m/%d/%Y"'
            )
    agreed = all(other == readings[best] for other in readings.values())
    return readings[best], "text" if agreed else f"text, {best}"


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
    return _parse(re.sub(r"[-/., ]+", "-", text).strip("-"), ONE_READING + ORDERS[order])


def _parse(text: str, formats: tuple[str, ...]) -> date | None:
    for spelling in formats:
        try:
            return datetime.strptime(text, spelling).date()
        except ValueError:
            continue
    return None
