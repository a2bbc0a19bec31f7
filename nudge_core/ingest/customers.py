"""Customers: who the bank has seen so far, and what it knew of them at a month's end."""

from datetime import date

import duckdb
import pyarrow as pa

from nudge_core import sql
from nudge_core.alerts.ids import resolve_ids
from nudge_core.errors import SourceError
from nudge_core.ingest.amounts import read_amounts
from nudge_core.ingest.dates import read_dates
from nudge_core.ingest.mapping import ATTRIBUTES, CustomerSource, as_text, fold, lookup, select_fields
from nudge_core.ingest.transactions import Typed, pick
from nudge_core.months import shift

MAX_UNREADABLE_SHARE = 0.2
MAX_AGE_YEARS = 115
# A file may date a customer from a later contract than their first transaction, but not from one this much later.
MAX_YEARS_UNTIL_CONTRACT = 15
NO_ATTRIBUTES = (
    "SELECT NULL::VARCHAR AS customer_id, NULL::DATE AS as_of, "
    + ", ".join(f"NULL::{kind} AS {field}" for field, kind in ATTRIBUTES.items())
    + " LIMIT 0"
)


def type_customers(con: sql.Connection, rows: duckdb.DuckDBPyRelation, source: CustomerSource) -> Typed:
    """Map one customers file. A stray unreadable value is missing; a column full of them is an error."""
    fields = select_fields(source, rows.columns, required=("customer_id",))
    picked, kinds = pick(rows, fields)
    columns, how = [], dict(fields)
    for field, kind in {"customer_id": "VARCHAR", "as_of": "DATE", "name": "VARCHAR", **ATTRIBUTES}.items():
        if field not in fields:
            columns.append(f"NULL::{kind} AS {field}")
            continue
        text = as_text(field, kinds[field])
        levels = [fold(level) for key, listed in source.levels.items() if key == field for level in listed]
        if levels:
            seen = sql.query(con, f"SELECT DISTINCT {text} AS v FROM rows WHERE v NOTNULL", rows=picked)["v"]
            value = lookup(text, {v: str(levels.index(fold(v))) for v in seen.to_pylist() if fold(v) in levels})
        elif kind == "VARCHAR":
            value = f"lower({text})" if field in ("gender", "marital_status") else text
        else:
            reading = (
                read_dates(con, picked, field, kinds[field], source.date_format, None, spans_decades=True)
                if kind == "DATE"
                else read_amounts(
                    con, picked, field, kinds[field], source.decimal_mark, "DECIMAL(18, 2)", may_round=True
                )
            )
            value = reading.sql
            how[field] += f": {reading.how}"
        _require_readable(con, picked, field, text, value)
        columns.append(f"({value})::{kind} AS {field}")
    typed = f"FROM (SELECT {', '.join(columns)} FROM picked) WHERE customer_id IS NOT NULL"
    return Typed(sql.Query(typed, {"picked": picked}), how)


def _require_readable(con: sql.Connection, rows: sql.Table, field: str, text: str, value: str) -> None:
    counts = sql.query_row(
        con,
        f"""SELECT count(text) AS given, count(value) AS read,
                min(source_row) FILTER (text IS NOT NULL AND value IS NULL) AS first
            FROM (SELECT source_row, {text} AS text, {value} AS value FROM rows)""",
        rows=rows,
    )
    unread = counts["given"] - counts["read"]
    # A row whose date can't be read would apply from the beginning, and so leak into earlier months.
    if unread > (0 if field == "as_of" else MAX_UNREADABLE_SHARE * counts["given"]):
        hint = "; list its words from low to high under `levels`" if field in ("education", "income_profile") else ""
        raise SourceError(
            f"{unread} of {counts['given']} values of {field} can't be read, first on row {counts['first']}{hint}"
        )


def respelled_attributes(con: sql.Connection, attributes: sql.Table, *known: sql.Table) -> pa.Table:
    """The rows whose id is a customer's but for leading zeros, which spreadsheets drop, under that customer's id.

    `known` are tables with every `customer_id` so far. An id that could be either of two people's is nobody's.
    """
    tables = {f"known_{position}": table for position, table in enumerate(known)}
    ids = sql.query(con, " UNION ".join(f"SELECT DISTINCT customer_id FROM {table}" for table in tables), **tables)
    unknown = "SELECT DISTINCT customer_id, customer_id AS written FROM attributes ANTI JOIN ids USING (customer_id)"
    owners = resolve_ids(con, sql.query(con, unknown, attributes=attributes, ids=ids), ids)
    return sql.query(
        con,
        """
        SELECT owner.customer_id, stray.* EXCLUDE (customer_id)
        FROM attributes AS stray
        JOIN (FROM owners QUALIFY count(*) OVER (PARTITION BY written) = 1) AS owner ON stray.customer_id = written
        ANTI JOIN attributes AS exact
            ON exact.customer_id = owner.customer_id AND exact.as_of IS NOT DISTINCT FROM stray.as_of
        QUALIFY count(DISTINCT written) OVER (PARTITION BY owner.customer_id, stray.as_of) = 1
        """,
        attributes=attributes,
        owners=owners,
    )


def _in_its_century(column: str, limit: str) -> str:
    """Nobody is born after their first transaction: 2045 is a `45` that we or an earlier program misplaced.

    What fits no century, like 1900-01-01 or 9999-12-31, stands for an unknown date.
    """
    day = f"if({column} >= {limit}, ({column} - INTERVAL 100 YEAR)::DATE, {column})"
    return f"CASE WHEN {day} < {limit} AND {day} > first_month - INTERVAL {MAX_AGE_YEARS} YEAR THEN {day} END"


def known_customers(
    con: sql.Connection,
    month: date,
    transactions: sql.Table,
    earlier: sql.Table | None = None,
    attributes: sql.Table | None = None,
    frozen: sql.Table | None = None,
    respelled: sql.Table | None = None,
) -> pa.Table:
    """One row for each customer with a transaction up to `month`.

    `earlier` is last month's result. `frozen` is this month's earlier result, whose attributes are kept.
    `respelled` is from `respelled_attributes`, and may hold other shards' customers too.
    """
    listed, last_contract = ", ".join(ATTRIBUTES), f"first_month + INTERVAL {MAX_YEARS_UNTIL_CONTRACT} YEAR"
    tables = {"transactions": transactions, "attributes": con.sql(NO_ATTRIBUTES) if attributes is None else attributes}
    seen = (
        f"SELECT DISTINCT customer_id, {sql.literal(month)} AS first_month, first_month AS last_month FROM transactions"
    )
    given = "FROM attributes"
    if respelled is not None:
        tables["respelled"] = respelled
        given += " UNION ALL BY NAME FROM respelled"
    described = f"""SELECT customer_id, {listed}, as_of, false AS is_frozen FROM ({given})
        WHERE as_of IS NULL OR as_of < {sql.literal(shift(month, 1))}"""
    if earlier is not None:
        tables["earlier"] = earlier
        seen += " UNION ALL SELECT customer_id, first_month, last_month FROM earlier"
    if frozen is not None:
        tables["frozen"] = frozen
        described += f" UNION ALL SELECT customer_id, {listed}, NULL, true FROM frozen"
    return sql.query(
        con,
        f"""
        WITH seen AS (
            SELECT customer_id, min(first_month) AS first_month, max(last_month) AS last_month FROM ({seen})
            GROUP BY customer_id
        ),
        latest AS (
            SELECT * FROM ({described}) SEMI JOIN seen USING (customer_id)
            QUALIFY row_number() OVER (
                PARTITION BY customer_id ORDER BY is_frozen DESC, as_of DESC NULLS LAST, {listed}
            ) = 1
        )
        SELECT * REPLACE (
            {_in_its_century("birth_date", "first_month + INTERVAL 1 MONTH")} AS birth_date,
            {_in_its_century("customer_since", last_contract)} AS customer_since
        )
        FROM (SELECT seen.*, {listed} FROM seen LEFT JOIN latest USING (customer_id)) ORDER BY customer_id
        """,
        **tables,
    )
