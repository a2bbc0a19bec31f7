"""Source rows to typed transactions, each accepted or given a reason."""

from dataclasses import dataclass

import duckdb
import pyarrow as pa

from nudge_core import sql
from nudge_core.errors import SourceError
from nudge_core.ingest import mcc
from nudge_core.ingest.amounts import currency_of, read_amounts
from nudge_core.ingest.dates import read_dates
from nudge_core.ingest.mapping import (
    TEXT_COLUMNS,
    TRANSACTION_COLUMNS,
    TransactionSource,
    as_text,
    fold,
    missing_column,
    select_fields,
)
from nudge_core.ingest.spellings import by_spelling, translate
from nudge_core.taxonomy import Taxonomy

# Text columns that seldom have many values.
CODES = ("mcc", "channel", "entry_mode", "state", "country")
REPEATS = ("repeated_id", "repeated_export")
INSTRUMENTS = {"creditcard": "credit_card", "credit": "credit_card"}
INSTRUMENTS |= dict.fromkeys(("account", "debit", "debitcard", "checking"), "account")


@dataclass(frozen=True)
class Typed:
    """`rows` is lazy. It has the input columns, `source_row`, `currency`, `unmapped`, `reason` and `value`."""

    rows: duckdb.DuckDBPyRelation
    how: dict[str, str]


def pick(rows: duckdb.DuckDBPyRelation, fields: dict[str, str]) -> tuple[duckdb.DuckDBPyRelation, dict[str, str]]:
    """The source under our names, and the DuckDB type of each."""
    picked = rows.project(", ".join(["source_row", *(f"{found} AS {sql.name(f)}" for f, found in fields.items())]))
    return picked, dict(zip(picked.columns, map(str, picked.types), strict=True))


def type_transactions(
    con: sql.Connection,
    rows: duckdb.DuckDBPyRelation,
    source: TransactionSource,
    taxonomy: Taxonomy,
    timezone: str | None = None,
) -> Typed:
    """Map and validate one file's rows, which are numbered by `source_row`."""
    fields = select_fields(source, rows.columns, required=("customer_id", "timestamp"))
    money = _money_fields(fields, source, rows.columns)
    picked, kinds = pick(rows, fields)
    decimal = f"DECIMAL(18, {source.decimals})"
    when = read_dates(con, picked, '"timestamp"', kinds["timestamp"], source.date_format, timezone)
    amounts = {f: read_amounts(con, picked, f, kinds[f], source.decimal_mark, decimal) for f in money}
    readings = {"timestamp": when, **amounts}

    def text(field: str) -> str:
        return as_text(sql.name(field), kinds[field]) if field in kinds else "NULL::VARCHAR"

    if "amount" not in amounts:
        debit, credit = (f"CASE WHEN {text(f)} IS NULL THEN 0 ELSE {amounts[f].sql} END" for f in money)
        amount = f"({credit}) - ({debit}) * {_debit_sign(con, picked, amounts['debit'].sql)}"
    elif "money_in" in fields:
        amount = f"abs({amounts['amount'].sql}) * CASE money_in::BOOLEAN WHEN true THEN 1 WHEN false THEN -1 END"
    else:
        amount = f"{'-' if source.spending_is_positive else ''}({amounts['amount'].sql})"
    signs = [currency_of(f) for f in money if kinds[f] == "VARCHAR" and not amounts[f].sql.startswith("try_cast")]

    known = {fold(category): category for category in taxonomy.categories}
    known |= {fold(theirs): ours for theirs, ours in source.categories.items()}
    category_type = sql.enum(taxonomy.categories)
    categories = translate(con, picked, "category", text("category"), known, taxonomy.categories)
    instruments = translate(con, picked, "instrument", text("instrument"), INSTRUMENTS, INSTRUMENTS.values())
    optional = {field: text(field) for field in TEXT_COLUMNS}
    optional["mcc"] = f"CASE WHEN length({text('mcc')}) < 4 THEN lpad({text('mcc')}, 4, '0') ELSE {text('mcc')} END"
    optional |= {field: by_spelling(con, picked, field, optional[field]) for field in CODES if field in kinds}
    by_code = f"NULL::{category_type}"
    if "mcc" in kinds:
        by_code = mcc.category_sql(f"try_cast({text('mcc')} AS INTEGER)", taxonomy.categories)
        by_code = f"({by_spelling(con, picked, 'mcc', by_code, taxonomy.categories)})::{category_type}"
    raw_amount = f"coalesce({', '.join(as_text(f'raw_{f}', kinds[f]) for f in money)})"
    typed = sql.derive(
        picked,
        "picked",
        f"""
        WITH parsed AS (
            SELECT source_row, {text("customer_id")} AS customer_id, {when.sql} AS moment,
                try_cast({amount} AS {decimal}) AS amount,
                {", ".join(f"{value} AS {field}" for field, value in optional.items())},
                {categories} AS own_category, {by_code} AS mcc_category, {instruments} AS own_instrument,
                upper(coalesce({", ".join([text("currency"), *signs])})) AS currency,
                {text("category")} AS raw_category, {text("instrument")} AS raw_instrument,
                picked."timestamp" AS raw_timestamp, {", ".join(f"picked.{f} AS raw_{f}" for f in money)}
            FROM picked
        )
        SELECT source_row, customer_id,
            if(moment BETWEEN DATE '1900-01-01' AND DATE '2200-01-01', moment, NULL) AS "timestamp", amount,
            coalesce(own_category, mcc_category, if(amount > 0, 'income', 'unclassified')::{category_type}) AS category,
            coalesce(own_instrument, 'account'::{sql.enum(INSTRUMENTS.values())}) AS instrument,
            {", ".join(column for column in TEXT_COLUMNS if column != "mcc")}, mcc, currency,
            CASE WHEN own_category IS NULL THEN raw_category END AS unmapped,
            CASE
                WHEN "timestamp" IS NULL
                    THEN if(nullif(trim(raw_timestamp::VARCHAR), '') IS NULL, 'missing_timestamp', 'bad_timestamp')
                WHEN customer_id IS NULL THEN 'missing_customer_id'
                WHEN (amount IS NULL OR amount = 0) AND {raw_amount} IS NULL THEN 'missing_amount'
                WHEN amount IS NULL THEN 'bad_amount'
                WHEN own_instrument IS NULL AND raw_instrument IS NOT NULL THEN 'bad_instrument'
            END AS reason,
            CASE reason WHEN 'bad_timestamp' THEN raw_timestamp::VARCHAR WHEN 'bad_amount' THEN {raw_amount}
                WHEN 'bad_instrument' THEN raw_instrument END AS value
        FROM parsed
        """,
    )
    how = {f: found + (f": {readings[f].how}" if f in readings else "") for f, found in fields.items()}
    return Typed(typed, how)


def _money_fields(fields: dict[str, str], source: TransactionSource, available: list[str]) -> tuple[str, ...]:
    if {"debit", "credit"} <= fields.keys() and ("amount" not in fields or "debit" in source.columns):
        return "debit", "credit"
    if "amount" not in fields:
        raise SourceError(missing_column("amount", "amount", available))
    return ("amount",)


def _debit_sign(con: sql.Connection, rows: sql.Table, debit: str) -> int:
    """Banks write debits with or without a minus. The odd one out is a reversal."""
    return -1 if sql.query_row(con, f"SELECT sum(sign({debit})) < 0 AS minus FROM rows", rows=rows)["minus"] else 1


def no_rows(source: TransactionSource) -> str:
    """SQL for a month without rows."""
    kinds = {"timestamp": "TIMESTAMP", "amount": f"DECIMAL(18, {source.decimals})", "source_row": "BIGINT"}
    columns = (*TRANSACTION_COLUMNS, "source_file", "source_row", "reason", "value")
    return "SELECT " + ", ".join(f"NULL::{kinds.get(c, 'VARCHAR')} AS {sql.name(c)}" for c in columns) + " LIMIT 0"


def rejected_rows(con: sql.Connection, rows: sql.Table, repeats_are_real: bool = False) -> pa.Table:
    """The rows of a month that have a reason already, and those that only repeat another.

    Of a customer's rows with one id, the latest stays; ties go by content, so the order of rows doesn't matter.
    Equal rows without an id are all real within a file. The same rows in a second file are that export again,
    unless `repeats_are_real`.
    """
    content = ", ".join(map(sql.name, TRANSACTION_COLUMNS))
    shown = 'source_file, source_row, customer_id, "timestamp", amount'
    # Hashes find the few candidates cheaply; the values themselves then decide.
    ids = "SELECT hash(customer_id, transaction_id) FROM rows WHERE transaction_id IS NOT NULL"
    return sql.query(
        con,
        f"""
        WITH with_id AS NOT MATERIALIZED (FROM rows WHERE reason IS NULL AND transaction_id IS NOT NULL),
        without_id AS NOT MATERIALIZED (
            FROM rows WHERE reason IS NULL AND transaction_id IS NULL AND NOT {repeats_are_real}
        ),
        shared_content AS (
            SELECT hash({content}) AS key FROM without_id
            GROUP BY key HAVING min(hash(source_file)) <> max(hash(source_file))
        ),
        numbered AS (
            SELECT *, row_number() OVER (PARTITION BY {content}, source_file ORDER BY source_row) AS occurrence
            FROM without_id SEMI JOIN shared_content ON key = hash({content})
        )
        SELECT {shown}, reason, value FROM rows WHERE reason IS NOT NULL
        UNION ALL
        SELECT {shown}, 'repeated_id', transaction_id
        FROM with_id SEMI JOIN shared_ids ON key = hash(customer_id, transaction_id)
        QUALIFY row_number() OVER (
            PARTITION BY customer_id, transaction_id ORDER BY "timestamp" DESC, {content}, source_file, source_row
        ) > 1
        UNION ALL
        SELECT {shown}, 'repeated_export', NULL FROM numbered
        QUALIFY row_number() OVER (PARTITION BY {content}, occurrence ORDER BY source_file) > 1
        """,
        rows=rows,
        shared_ids=sql.shared_keys(con, ids, rows=rows),
    )


def accepted_rows(rows: duckdb.DuckDBPyRelation, rejected: duckdb.DuckDBPyRelation) -> duckdb.DuckDBPyRelation:
    """Lazy, so that a month's rows stream to the warehouse."""
    kept = rows.set_alias("rows").join(rejected.set_alias("rejected"), "source_file, source_row", how="anti")
    return kept.project(", ".join(map(sql.name, TRANSACTION_COLUMNS)))
