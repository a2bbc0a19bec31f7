"""Running SQL over named inputs, and keeping users' text out of its syntax."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from typing import Any

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa

type Connection = duckdb.DuckDBPyConnection
type Table = duckdb.DuckDBPyRelation | pa.Table | pd.DataFrame
SESSION = "SET TimeZone = 'UTC'; SET enable_progress_bar = false; SET python_enable_replacements = false"


def connect(**settings: Any) -> Connection:
    """An in-memory DuckDB that downloads nothing and ignores the host's time zone."""
    con = duckdb.connect(config={"autoinstall_known_extensions": False, **settings})
    con.execute(SESSION)
    return con


def cursor(con: Connection) -> Connection:
    """The same DuckDB and its memory, with names and settings of its own, for another thread or a user's query."""
    return con.cursor().execute(SESSION)


def name(identifier: str) -> str:
    return '"' + identifier.replace('"', '""') + '"'


def literal(value: str | date) -> str:
    if isinstance(value, date):
        return f"DATE '{value.isoformat()}'"
    return "'" + value.replace("'", "''") + "'"


def literals(values: Iterable[str]) -> str:
    """A list of text, for use after IN."""
    return "[" + ", ".join(map(literal, values)) + "]::VARCHAR[]"


def enum(values: Iterable[str]) -> str:
    """A type for text with few values. DuckDB compares it and writes it as numbers, and Parquet holds it as text."""
    return f"ENUM({', '.join(map(literal, sorted(set(values))))})"


def let(alias: str, value: str, body: str) -> str:
    """`body`, in which `alias` stands for `value`. Within a CASE, DuckDB would work out each mention of it afresh."""
    return f"invoke(lambda {alias}: {body}, {value})"


def hash_bucket(expression: str) -> str:
    """A number below 65,536 from text. MD5 is the same in every DuckDB version, which `hash()` isn't."""
    return f"(md5_number({expression}) & 65535::UHUGEINT)::INTEGER"


# Decides a row's shard, and whether it is in the sample. A rejected row may have no customer.
CUSTOMER_BUCKET = hash_bucket("coalesce(customer_id, '')")


@contextmanager
def bound(con: Connection, **tables: Table) -> Iterator[None]:
    for alias, table in tables.items():
        con.register(alias, table)
    try:
        yield
    finally:
        for alias in tables:
            con.unregister(alias)


def query(con: Connection, text: str, /, **tables: Table) -> pa.Table:
    """Run SQL over the named tables. The result keeps its exact types, DECIMAL among them."""
    with bound(con, **tables):
        return con.sql(text).to_arrow_table()


@dataclass(frozen=True)
class Query:
    """SQL over named tables that hasn't run yet, so that a large result can go straight to a file."""

    text: str
    tables: Mapping[str, Table]

    def run(self, con: Connection) -> pa.Table:
        return query(con, self.text, **self.tables)


def query_frame(con: Connection, text: str, /, **tables: Table) -> pd.DataFrame:
    """Run SQL over the named tables for use in NumPy. DECIMAL becomes float."""
    with bound(con, **tables):
        return con.sql(text).df()


def query_row(con: Connection, text: str, /, **tables: Table) -> dict[str, Any]:
    return query(con, text, **tables).to_pylist()[0]


def narrowed(table: pa.Table) -> pa.Table:
    """With sums as DECIMAL(18), which is several times as quick to store and to read as the 38 digits that they get."""
    kinds = [pa.decimal128(18, f.type.scale) if pa.types.is_decimal(f.type) else f.type for f in table.schema]
    return table.cast(pa.schema(zip(table.column_names, kinds, strict=True)))


def shared_keys(con: Connection, text: str, /, **tables: Table) -> pa.Table:
    """Each `key` that a query of one number gives more than once. Sorting finds them faster than grouping."""
    keys = np.sort(query(con, text, **tables).column(0).to_numpy())
    return pa.table({"key": np.unique(keys[1:][keys[1:] == keys[:-1]])})


def brief(error: Exception) -> str:
    """The sentence of a DuckDB error, without the SQL that it quotes."""
    return " ".join(str(error).split("\n\n")[0].split())
