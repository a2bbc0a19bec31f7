"""Customers: who the bank has seen so far, and what it knew of them at a month's end."""

from datetime import date

import duckdb
import pyarrow as pa

from nudge_core import sql
from nudge_core.errors import SourceError
from nudge_core.ingest.amounts import read_amounts
from nudge_core.ingest.dates import read_dates
from nudge_core.ingest.mapping import ATTRIBUTES, CustomerSource, as_text, fold, lookup, select_fields
from nudge_core.ingest.transactions import Typed, pick
from nudge_core.months import shift

MAX_UNREADABLE_SHARE = 0.2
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
    for field, kind in {"customer_id": "VARCHAR", "as_of": "DATE", **ATTRIBUTES}.items():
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
                read_dates(con, picked, field, kinds[field], source.date_format, None)
                if kind == "DATE"
                else read_amounts(con, picked, field, kinds[field], source.decimal_mark, "DECIMAL(18, 2)")
            )
            value = reading.sql
            how[field] += f": {reading.how}"
        _require_readable(con, picked, field, text, value)
        columns.append(f"({value})::{kind} AS {field}")
    typed = sql.derive(picked, "picked", f"SELECT {', '.join(columns)} FROM picked")
    return Typed(typed.filter("customer_id IS NOT NULL"), how)


def _require_readable(con: sql.Connection, rows: sql.Table, field: str, text: str, value: str) -> None:
    counts = sql.query_row(con, f"SELECT count({text}) AS given, count({value}) AS read FROM rows", rows=rows)
    unread = counts["given"] - counts["read"]
    # A row whose date can't be read would apply from the beginning, and so leak into earlier months.
    if unread > (0 if field == "as_of" else MAX_UNREADABLE_SHARE * counts["given"]):
        hint = "; list its words from low to high under `levels`" if field in ("education", "income_profile") else ""
        raise SourceError(f"{unread} of {counts['given']} values of {field} can't be read{hint}")


def known_customers(
    con: sql.Connection,
    month: date,
    transactions: sql.Table,
    earlier: sql.Table | None = None,
    attributes: sql.Table | None = None,
    frozen: sql.Table | None = None,
) -> pa.Table:
    """One row for each customer with a transaction up to `month`.

    `earlier` is last month's result. `frozen` is this month's earlier result, whose attributes are kept.
    """
    listed = ", ".join(ATTRIBUTES)
    tables = {"transactions": transactions, "attributes": con.sql(NO_ATTRIBUTES) if attributes is None else attributes}
    seen = (
        f"SELECT DISTINCT customer_id, {sql.literal(month)} AS first_month, first_month AS last_month FROM transactions"
    )
    described = f"""SELECT customer_id, {listed}, as_of, false AS is_frozen FROM attributes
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
        SELECT seen.*, {listed} FROM seen LEFT JOIN latest USING (customer_id) ORDER BY customer_id
        """,
        **tables,
    )
