"""Source rows to typed transactions, each accepted or given a reason."""

import dataclasses
from dataclasses import dataclass

import duckdb

from nudge_core import sql
from nudge_core.errors import SourceError
from nudge_core.ingest.amounts import currency_of, read_amounts
from nudge_core.ingest.categories import category_columns
from nudge_core.ingest.dates import read_dates
from nudge_core.ingest.direction import find_direction, sign_sql
from nudge_core.ingest.mapping import (
    TEXT_COLUMNS,
    TransactionSource,
    as_text,
    lookup,
    missing_column,
    select_fields,
)
from nudge_core.ingest.spellings import by_spelling, translate
from nudge_core.ingest.status import BALANCE_LINE, NOT_POSTED, read_statuses
from nudge_core.taxonomy import Taxonomy

# Text columns that seldom have many values.
CODES = ("category", "mcc", "channel", "entry_mode", "state", "country")
INSTRUMENTS = {"creditcard": "credit_card", "credit": "credit_card"}
INSTRUMENTS |= dict.fromkeys(("account", "debit", "debitcard", "checking"), "account")


@dataclass(frozen=True)
class Typed:
    """`rows` has the columns of `transactions`, `source_row`, `currency`, `reason` and `value`.

    It is text and not a relation, since DuckDB would bind so long a query again for each step that is built on it.
    """

    rows: sql.Query
    how: dict[str, str]
    statuses: dict[str, str] = dataclasses.field(default_factory=dict)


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
    if "balance" in fields:
        readings["balance"] = read_amounts(
            con, picked, "balance", kinds["balance"], source.decimal_mark, decimal, may_round=True
        )
    if "amount" in amounts and "money_in" not in fields and not _has_minus(con, picked, amounts["amount"].sql):
        spare = [column for column in rows.columns if sql.name(column) not in fields.values()]
        if column := find_direction(con, rows, spare, must_ask=not source.spending_is_positive):
            fields["money_in"] = sql.name(column)
            picked, kinds = pick(rows, fields)

    def text(field: str) -> str:
        return as_text(sql.name(field), kinds[field]) if field in kinds else "NULL::VARCHAR"

    balance = readings["balance"].sql if "balance" in readings else "NULL"
    if "amount" not in amounts:
        debit, credit = (f"CASE WHEN {text(f)} IS NULL THEN 0 ELSE {amounts[f].sql} END" for f in money)
        amount = f"({credit}) - ({debit}) * {_debit_sign(con, picked, amounts['debit'].sql)}"
    elif "money_in" in fields:
        amount = f"abs({amounts['amount'].sql}) * {sign_sql(con, picked, text('money_in'))}"
    else:
        amount = f"{'-' if source.spending_is_positive else ''}({amounts['amount'].sql})"
    signs = [currency_of(f) for f in money if kinds[f] == "VARCHAR" and not amounts[f].sql.startswith("try_cast")]

    statuses = read_statuses(con, picked, text("status"), source.statuses) if "status" in fields else {}
    unposted = lookup(text("status"), {word: status for word, status in statuses.items() if status in NOT_POSTED})
    instruments = translate(con, picked, "instrument", text("instrument"), INSTRUMENTS, INSTRUMENTS.values())
    optional = {field: text(field) for field in (*TEXT_COLUMNS, "category")}
    optional["mcc"] = f"CASE WHEN length({text('mcc')}) < 4 THEN lpad({text('mcc')}, 4, '0') ELSE {text('mcc')} END"
    spellings = picked.project(f"{optional['category']} AS bank_category, {optional['mcc']} AS mcc")
    optional |= {field: by_spelling(con, picked, field, optional[field]) for field in CODES if field in kinds}
    optional["bank_category"] = optional.pop("category")
    raw_amount = f"coalesce({', '.join(as_text(f'raw_{f}', kinds[f]) for f in money)})"
    typed = f"""
        WITH parsed AS (
            SELECT source_row, {text("customer_id")} AS customer_id, {when.sql} AS moment,
                try_cast({amount} AS {decimal}) AS amount,
                {", ".join(f"{value} AS {field}" for field, value in optional.items())},
                try_cast({balance} AS {decimal}) AS balance, {unposted} AS unposted, {instruments} AS own_instrument,
                upper(coalesce({", ".join([text("currency"), *signs])})) AS currency,
                {text("instrument")} AS raw_instrument,
                picked."timestamp" AS raw_timestamp, {", ".join(f"picked.{f} AS raw_{f}" for f in money)}
            FROM picked
        )
        SELECT source_row, customer_id,
            if(moment BETWEEN DATE '1900-01-01' AND DATE '2200-01-01', moment, NULL) AS "timestamp", amount,
            coalesce(own_instrument, 'account'::{sql.enum(INSTRUMENTS.values())}) AS instrument,
            {", ".join(TEXT_COLUMNS)}, balance, {sql.literal(source.name)}::{sql.enum([source.name])} AS feed,
            bank_category, currency,
            CASE
                WHEN unposted IS NOT NULL THEN unposted::VARCHAR
                WHEN mcc IS NULL AND regexp_full_match(coalesce(description, merchant), {sql.literal(BALANCE_LINE)})
                    THEN 'balance_line'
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
    """
    categorized = f"SELECT *, {category_columns(con, spellings, source.categories, taxonomy)} FROM ({typed})"
    how = {f: found + (f": {readings[f].how}" if f in readings else "") for f, found in fields.items()}
    return Typed(sql.Query(categorized, {"picked": picked}), how, statuses)


def _money_fields(fields: dict[str, str], source: TransactionSource, available: list[str]) -> tuple[str, ...]:
    if {"debit", "credit"} <= fields.keys() and ("amount" not in fields or "debit" in source.columns):
        return "debit", "credit"
    if "amount" not in fields:
        raise SourceError(missing_column(source, "amount", available))
    return ("amount",)


def _has_minus(con: sql.Connection, rows: sql.Table, amount: str) -> bool:
    return len(sql.query(con, f"SELECT 1 FROM rows WHERE {amount} < 0 LIMIT 1", rows=rows)) > 0


def _debit_sign(con: sql.Connection, rows: sql.Table, debit: str) -> int:
    """Banks write debits with or without a minus. The odd one out is a reversal."""
    return -1 if sql.query_row(con, f"SELECT sum(sign({debit})) < 0 AS minus FROM rows", rows=rows)["minus"] else 1
