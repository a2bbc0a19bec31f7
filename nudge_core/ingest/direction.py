"""Columns that say which way the money of an unsigned amount went."""

import duckdb

from nudge_core import sql
from nudge_core.errors import SourceError
from nudge_core.ingest.mapping import fold
from nudge_core.ingest.spellings import translate

IN = "true t yes y 1 c cr crdt credit credito crédito in entrada h haben +"
OUT = "false f no n 0 d dr db dbit debit debito débito out saida saída s soll -"
WAYS = dict.fromkeys(IN.split(), "in") | dict.fromkeys(OUT.split(), "out")
# These could answer any question, so they give a direction only in a column that is mapped as `money_in`.
ANSWERS = {"true", "t", "yes", "y", "1", "false", "f", "no", "n", "0", "s"}
HEADERS = {"dc", "cd", "drcr", "crdr", "debitcredit", "creditdebit", "debitocredito", "débitocrédito", "cdtdbtind"}


def sign_sql(con: sql.Connection, picked: sql.Table, text: str) -> str:
    """SQL for 1, -1 or NULL from the column `money_in`, whose SQL as text is `text`."""
    way = translate(con, picked, "money_in", text, WAYS, WAYS.values())
    return f"CASE {way} WHEN 'in' THEN 1 WHEN 'out' THEN -1 END"


def find_direction(con: sql.Connection, rows: duckdb.DuckDBPyRelation, spare: list[str], must_ask: bool) -> str | None:
    """Of the `spare` columns of a file without a minus, the one that is plainly headed as debit or credit.

    With `must_ask`, one that only looks like it is an error: it might as well be the kind of card.
    """
    for column in spare:
        seen = sql.query(con, f"SELECT DISTINCT {sql.name(column)}::VARCHAR FROM rows LIMIT 9", rows=rows)
        words = {fold(word) for word in seen.column(0).to_pylist() if word and word.strip()}
        if not words or not words <= WAYS.keys():
            continue
        if fold(column).removesuffix("indicator") in HEADERS:
            return column
        if must_ask and {WAYS[word] for word in words - ANSWERS} == {"in", "out"}:
            raise SourceError(
                f"no amount has a sign, and the column {column!r} may give it; "
                f'if so, name it under `columns` as money_in = "{column}"'
            )
    return None
