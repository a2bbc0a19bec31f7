"""A connection to PostgreSQL through ADBC, whose address and password stay out of every error."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from nudge_core import sql
from nudge_core.errors import ConfigError, NudgeError


def table_name(name: str) -> str:
    return ".".join(map(sql.name, name.split(".")))


@contextmanager
def transaction(url_variable: str, error_type: type[NudgeError]) -> Iterator[Any]:
    """A cursor. All that it does is committed together at the end, or not at all."""
    try:
        from adbc_driver_postgresql import dbapi
    except ImportError:
        raise ConfigError("PostgreSQL needs its driver: install nudge with its `postgres` extra.") from None
    if not (url := os.environ.get(url_variable)):
        raise ConfigError(f"url_variable names {url_variable}, which isn't set.")
    try:
        connection = dbapi.connect(url)
    except dbapi.Error:
        raise error_type(
            f"The database of ${url_variable} can't be reached, or refuses its user or password."
        ) from None
    try:
        with connection, connection.cursor() as cursor:
            yield cursor
            connection.commit()
    except (dbapi.Error, pa.ArrowException, OSError) as error:
        # Class 42 is a mistake in a name or in the SQL. Any other message may quote a customer's data.
        state = getattr(error, "sqlstate", None) or "none, as when the connection is lost"
        said = str(error).partition("ERROR:")[2].strip().splitlines()[:1] if state.startswith("42") else []
        raise error_type(
            f"The database of ${url_variable} failed: {said[0] if said else f'SQLSTATE {state}'}."
        ) from None
