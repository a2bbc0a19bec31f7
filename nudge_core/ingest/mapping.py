"""How a bank's columns and codes map onto ours."""

import codecs
import re
from collections.abc import Collection, Iterable, Mapping
from typing import ClassVar, Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import Field, field_validator, model_validator

from nudge_core import sql
from nudge_core.errors import SourceError
from nudge_core.ingest.proposal import propose_columns
from nudge_core.settings import Settings, require_known

BLANKS = " \t\r\n\u00a0"
TEXT_COLUMNS = (
    *("transaction_id", "order_id", "merchant", "mcc", "channel", "entry_mode", "state", "country"),
    *("description", "account_id"),
)
INPUT_COLUMNS = ("customer_id", "timestamp", "amount", "category", "instrument", *TEXT_COLUMNS, "balance")
TRANSACTION_COLUMNS = (*INPUT_COLUMNS, "feed", "bank_category", "category_source")
ATTRIBUTES = {
    "birth_date": "DATE",
    "age": "DOUBLE",
    "gender": "VARCHAR",
    "marital_status": "VARCHAR",
    "education": "DOUBLE",
    "income": "DECIMAL(18, 2)",
    "income_profile": "DOUBLE",
    "customer_since": "DATE",
    "accounts": "DOUBLE",
    "locale": "VARCHAR",
}


class Expression(Settings):
    sql: str


class Postgres(Settings):
    """A table or a query. `url_variable` names the environment variable that holds the address and the password."""

    url_variable: str
    table: str | None = None
    query: str | None = None
    date_column: str | None = None
    changed_column: str | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.table is None) == (self.query is None):
            raise ValueError("give either table or query")
        return self


class Source(Settings):
    """Where a table's files are, and how to read them."""

    fields: ClassVar[tuple[str, ...]] = ()

    path: str | tuple[str, ...] = ()
    postgres: Postgres | None = None
    table: str | None = None
    tables: dict[str, str] = Field(default_factory=dict)
    query: str | None = None
    columns: dict[str, str | Expression] = Field(default_factory=dict)
    encoding: str | None = None
    date_format: str | None = None
    decimal_mark: Literal[".", ","] | None = None

    @property
    def patterns(self) -> tuple[str, ...]:
        return (self.path,) if isinstance(self.path, str) else self.path

    @model_validator(mode="after")
    def _check_columns(self) -> Self:
        if not (self.patterns or self.postgres):
            raise ValueError("path is required, or else postgres")
        if self.postgres and "timestamp" in self.fields and not self.postgres.date_column:
            raise ValueError("postgres.date_column is required, to read the rows month by month")
        require_known("column", self.columns, self.fields)
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(f"{self.encoding!r} is not an encoding; write it like cp1250") from None
        return self


class TransactionSource(Source):
    """One feed."""

    fields = (*INPUT_COLUMNS, "debit", "credit", "money_in", "currency", "status")

    name: str = Field("1", min_length=1)
    statuses: dict[str, Literal["posted", "pending", "declined", "cancelled"]] = Field(default_factory=dict)
    categories: dict[str, str] = Field(default_factory=dict)
    spending_is_positive: bool = False
    decimals: int = Field(2, ge=0, le=6)


class CustomerSource(Source):
    fields = ("customer_id", "as_of", "name", *ATTRIBUTES)

    levels: dict[Literal["education", "income_profile"], tuple[str, ...]] = Field(default_factory=dict)


class Zoned(Settings):
    timezone: str | None = None

    @field_validator("timezone")
    @classmethod
    def _check_zone(cls, zone: str | None) -> str | None:
        try:
            ZoneInfo(zone or "UTC")
        except ZoneInfoNotFoundError, ValueError:
            raise ValueError(f"{zone!r} is not a time zone; write it like America/Sao_Paulo") from None
        return zone


def fold(text: str) -> str:
    """A header or code without its case, spacing and punctuation: ` Customer ID` is `customer_id`."""
    return re.sub(r"[\W_]+", "", text.casefold()) or text.strip()


def select_fields(source: Source, available: Collection[str], required: Collection[str]) -> dict[str, str]:
    """The SQL expression for each of our fields that the source has."""
    found: dict[str, str] = {}
    for field in source.fields:
        wanted = source.columns.get(field, field)
        if isinstance(wanted, Expression):
            found[field] = f"({wanted.sql})"
            continue
        matches = [wanted] if wanted in available else [c for c in available if fold(c) == fold(wanted)]
        if len(matches) > 1:
            raise SourceError(f"the columns {' and '.join(map(repr, matches))} could both be {field}; map one by name")
        if matches:
            found[field] = sql.name(matches[0])
        elif field in required or field in source.columns:
            raise SourceError(missing_column(source, field, available))
    return found


def missing_column(source: Source, field: str, available: Collection[str]) -> str:
    columns = [column for column in available if column != "source_row"]
    said = (
        f"there is no column {source.columns.get(field, field)!r}; "
        f'name it under `columns` as {field} = "..." (the columns are: {", ".join(columns)})'
    )
    proposal = proposed_mapping(source, columns)
    return f"{said}. Going by the headers, `columns` may need: {proposal}" if proposal else said


def proposed_mapping(source: Source, available: Collection[str]) -> str:
    """Guesses for the fields that have no column yet, among the columns that no field has."""
    wanted = {field: source.columns.get(field, field) for field in source.fields}
    used = {field: fold(column) for field, column in wanted.items() if isinstance(column, str)}
    lacking = [field for field, column in used.items() if column not in map(fold, available)]
    return propose_columns([column for column in available if fold(column) not in used.values()], lacking)


def as_text(column: str, kind: str) -> str:
    """Trimmed text, NULL when blank. A whole number that was saved as a float loses its `.0`."""
    if kind in ("DOUBLE", "FLOAT") or kind.startswith("DECIMAL"):
        return (
            f"CASE WHEN NOT isfinite({column}) THEN NULL WHEN {column} = trunc({column}) "
            f"THEN try_cast({column} AS HUGEINT)::VARCHAR ELSE {column}::VARCHAR END"
        )
    text = f"{column}::VARCHAR"
    # Trimming is slow, and a first and a last character cost little to look at.
    is_padded = " OR ".join([f"ascii({text}) NOT BETWEEN 33 AND 126", *(f"suffix({text}, '{c}')" for c in BLANKS)])
    return f"CASE WHEN {is_padded} THEN nullif(trim({text}, '{BLANKS}'), '') ELSE {text} END"


def lookup(column: str, table: Mapping[str, str], labels: Iterable[str] = ()) -> str:
    """SQL that translates the exact values in `table`, and gives NULL for others, as an ENUM that has `labels` too."""
    labels = {*labels, *table.values()}
    kind = sql.enum(labels) if labels else "VARCHAR"
    if not table:
        return f"NULL::{kind}"
    if table.keys() == labels and all(theirs == ours for theirs, ours in table.items()):
        return f"try_cast({column} AS {kind})"
    values = sql.literals(table[key] for key in sorted(table))
    return f"({values}::{kind}[])[enum_code(try_cast({column} AS {sql.enum(table)})) + 1::BIGINT]"
