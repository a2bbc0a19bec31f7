"""Which of a month's rows aren't transactions: those with a reason already, impossible amounts, and repeats.

Rows repeat one another only within a feed. Ties go by content and by file name, never by the order of reading.
"""

import duckdb
import pyarrow as pa

from nudge_core import sql
from nudge_core.ingest.mapping import TRANSACTION_COLUMNS

REPEATS = ("repeated_id", "repeated_export")
# A running balance changes with the order of a day's rows, which two exports needn't share.
CONTENT = ", ".join(sql.name(c) for c in TRANSACTION_COLUMNS if c not in ("balance", "category", "category_source"))
# An export sorts after its own earlier versions, whose names go on from its name.
FILE_ORDER = "source_file::VARCHAR || '~'"
# A standing order may bear one reference every week, and an instalment every month. A date moves by less.
WEEK, MAX_MOVE_DAYS = 7, 14
MAX_TIP = 0.25
# Multiples of a typical amount. A house is about 100,000 times a typical purchase, in any currency.
IMPOSSIBLE, SUSPECT = 1e6, 1e3
SENTINEL = r"(9{7,}|2147483647|2147483648|4294967295)0*"


def _could_be_amended(was: str) -> str:
    """SQL for whether the row `was` could be this one, with another amount."""
    agree = " AND ".join(
        f"coalesce({was}.{c}::VARCHAR = now.{c}::VARCHAR, true)" for c in ("bank_category", "merchant")
    )
    return f"""({agree} AND sign({was}.amount) = sign(now.amount) AND (
        {was}."timestamp"::DATE = now."timestamp"::DATE
        OR abs({was}.amount - now.amount) <= {MAX_TIP} * abs(now.amount)
            AND abs(date_diff('day', {was}."timestamp", now."timestamp")) < {WEEK}))"""


def moved_rows(con: sql.Connection, rows: sql.Table, last_month: sql.Table) -> pa.Table:
    """The rows that last month ended with too, under the same id. They stay there, as no month looks ahead."""
    key, columns = "hash(customer_id, transaction_id)", "feed, customer_id, transaction_id"
    with_id = "reason IS NULL AND transaction_id IS NOT NULL"
    first = f"""rows WHERE {with_id} AND day("timestamp") <= {MAX_MOVE_DAYS}"""
    last = f"""last_month WHERE {with_id} AND last_day("timestamp") - "timestamp"::DATE < {MAX_MOVE_DAYS}"""
    tables = {"rows": rows, "last_month": last_month}
    keys = sql.shared_keys(con, f"SELECT {key} FROM {first} UNION ALL SELECT {key} FROM {last}", **tables)
    if not len(keys):
        return NO_ROWS
    return sql.query(
        con,
        f"""
        WITH now AS (
            SELECT *, count(DISTINCT ("timestamp", amount)) OVER (PARTITION BY {columns}) AS uses
            FROM {first} AND {key} IN (FROM keys)
        ),
        was AS (
            SELECT *, count(DISTINCT ("timestamp", amount)) OVER (PARTITION BY {columns}) AS uses
            FROM {last} AND {key} IN (FROM keys)
            QUALIFY row_number() OVER (PARTITION BY {columns}, amount ORDER BY "timestamp" DESC, {CONTENT}) = 1
        )
        SELECT now.source_file::VARCHAR AS source_file, now.source_row FROM now JOIN was USING ({columns}, amount)
        WHERE date_diff('day', was."timestamp", now."timestamp")
            <= if(now.uses + was.uses = 2, {MAX_MOVE_DAYS}, {WEEK - 1})
        UNION
        SELECT now.source_file::VARCHAR, now.source_row
        FROM (FROM now WHERE uses = 1) AS now JOIN (FROM was WHERE uses = 1) AS was USING ({columns})
        WHERE {_could_be_amended("was")}
        """,
        keys=keys,
        **tables,
    )


NO_ROWS = pa.schema([("source_file", pa.string()), ("source_row", pa.int64())]).empty_table()


def rejected_rows(
    con: sql.Connection, rows: sql.Table, typical_amount: float | None = None, moved: sql.Table = NO_ROWS
) -> pa.Table:
    """Each row that is set aside, once. `moved` are those that `moved_rows` found.

    Rows with one id and one amount are one transaction, and the latest stays. With other amounts they are all real,
    like a purchase and its fee, unless another file amends the only one. Equal rows without an id are all real within
    a file, and the same rows in a second file are that export again.
    """
    shown = 'source_file::VARCHAR AS source_file, source_row, customer_id, "timestamp", amount'
    digits = "replace(abs(amount)::VARCHAR, '.', '')"
    is_impossible = (
        f"""CASE WHEN abs(amount) > {SUSPECT * typical_amount}
            THEN abs(amount) > {IMPOSSIBLE * typical_amount} OR regexp_full_match({digits}, '{SENTINEL}')
            ELSE false END"""
        if typical_amount
        else "false"
    )
    ours = "feed, customer_id, transaction_id"
    latest = f'"timestamp" DESC, {CONTENT}, {FILE_ORDER} DESC, source_row'
    # Hashes find the few candidates cheaply; the values themselves then decide.
    ids = "SELECT hash(customer_id, transaction_id) FROM rows WHERE transaction_id IS NOT NULL"
    return sql.query(
        con,
        f"""
        WITH sound AS NOT MATERIALIZED (FROM rows WHERE reason IS NULL AND NOT {is_impossible}),
        without_id AS NOT MATERIALIZED (FROM sound WHERE transaction_id IS NULL),
        shared_content AS (
            SELECT hash({CONTENT}) AS key FROM without_id
            GROUP BY key HAVING min(hash(source_file)) <> max(hash(source_file))
        ),
        numbered AS (
            SELECT *, row_number() OVER (PARTITION BY {CONTENT}, source_file ORDER BY source_row) AS occurrence
            FROM without_id SEMI JOIN shared_content ON key = hash({CONTENT})
        ),
        compared AS (
            SELECT *, count(*) OVER (PARTITION BY {ours}, amount) = 2 AND lag(source_file) OVER later <> source_file
                    AS is_in_two_files,
                date_diff('day', "timestamp", lag("timestamp") OVER later) AS days,
                coalesce(
                    is_in_two_files AND days <= {2 * MAX_MOVE_DAYS}
                    OR lag(hash({CONTENT})) OVER later = hash({CONTENT})
                    OR lag("timestamp") OVER later <> "timestamp" AND days < {WEEK}, false
                ) AS is_repeat
            FROM sound SEMI JOIN shared_ids ON key = hash(customer_id, transaction_id)
            WHERE transaction_id IS NOT NULL
            WINDOW later AS (PARTITION BY {ours}, amount ORDER BY {latest})
        ),
        pairs AS (
            SELECT *, row_number() OVER (PARTITION BY {ours} ORDER BY "timestamp" DESC, {FILE_ORDER} DESC) AS place
            FROM compared WHERE NOT is_repeat QUALIFY count(*) OVER (PARTITION BY {ours}) = 2
        ),
        amended AS (
            SELECT was.* FROM pairs AS was JOIN pairs AS now USING ({ours})
            WHERE was.place > now.place AND was.source_file <> now.source_file AND {_could_be_amended("was")}
        )
        SELECT {shown}, reason::VARCHAR AS reason, value::VARCHAR AS value FROM rows WHERE reason IS NOT NULL
        UNION ALL
        SELECT {shown}, 'impossible_amount', NULL FROM rows WHERE reason IS NULL AND {is_impossible}
        UNION ALL (
            SELECT {shown}, 'repeated_id', transaction_id FROM compared WHERE is_repeat
            UNION SELECT {shown}, 'repeated_id', transaction_id FROM amended
            UNION SELECT {shown}, 'repeated_id', transaction_id
            FROM sound SEMI JOIN moved USING (source_file, source_row)
        )
        UNION ALL
        SELECT {shown}, 'repeated_export', NULL FROM numbered
        QUALIFY row_number() OVER (PARTITION BY {CONTENT}, occurrence ORDER BY source_file::VARCHAR) > 1
        """,
        rows=rows,
        moved=moved,
        shared_ids=sql.shared_keys(con, ids, rows=rows),
    )


def accepted_rows(rows: duckdb.DuckDBPyRelation, rejected: duckdb.DuckDBPyRelation) -> duckdb.DuckDBPyRelation:
    """Lazy, so that a month's rows stream to the warehouse."""
    kept = rows.set_alias("rows").join(rejected.set_alias("rejected"), "source_file, source_row", how="anti")
    return kept.project(", ".join(map(sql.name, TRANSACTION_COLUMNS)))


def disagreeing_files(con: sql.Connection, rows: sql.Table) -> list[str]:
    """Exports of the same days that each have a row of one customer which the other lacks.

    Without ids, nothing tells whether one corrects the other or both rows are real. A day that an export starts or
    ends in may be a part, so it says nothing.
    """
    found = sql.query(
        con,
        f"""
        WITH marked AS (
            SELECT source_file::VARCHAR AS file, customer_id, "timestamp"::DATE AS day,
                min(source_file) OVER same <> max(source_file) OVER same AS is_shared
            FROM rows WHERE reason IS NULL AND transaction_id IS NULL WINDOW same AS (PARTITION BY hash({CONTENT}))
        ),
        spans AS (
            SELECT file, min(day) AS first, max(day) AS last FROM marked WHERE is_shared GROUP BY file
        ),
        inside AS (
            FROM marked JOIN spans USING (file) WHERE day > first AND day < last
            QUALIFY avg(is_shared::INTEGER) OVER (PARTITION BY file) > 0.5
        )
        SELECT DISTINCT unnest(list(DISTINCT file)) AS file FROM inside WHERE NOT is_shared
        GROUP BY customer_id HAVING count(DISTINCT file) > 1
        """,
        rows=rows,
    )
    return sorted(found["file"].to_pylist())
