"""Staged source rows to `rejected_rows`, `transactions` and `customers`."""

import math
from dataclasses import asdict
from datetime import date
from pathlib import Path

import duckdb

from nudge_core import sql
from nudge_core.ingest.customers import known_customers
from nudge_core.ingest.feed import USUAL_MONTHS, Volume, measure_volume
from nudge_core.ingest.mapping import ATTRIBUTES, TEXT_COLUMNS, TRANSACTION_COLUMNS, TransactionSource
from nudge_core.ingest.transactions import REPEATS, accepted_rows, no_rows, rejected_rows
from nudge_core.months import label
from nudge_core.reporting import plots
from nudge_dagster import checks
from nudge_dagster.config import Config
from nudge_dagster.pipeline.asset import ARCHIVED, Facts, MonthlyAsset, Need
from nudge_dagster.pipeline.draft import Draft, Tables, shard_ranges
from nudge_dagster.pipeline.reader import Reader
from nudge_dagster.pipeline.scatter import scatter
from nudge_dagster.pipeline.workspace import Workspace
from nudge_dagster.sources.parsing import CLEAN
from nudge_dagster.sources.staging import digests_until
from nudge_dagster.storage.files import digest, parquet_scan

# What one process handles within the default memory limit.
ROWS_PER_SHARD = 4_000_000
CUSTOMERS_PER_SHARD = 40_000
MAX_COPIED_FILES = 31  # one for each day


def _source_settings(workspace: Workspace, month: date) -> object:
    files, key = workspace.staging.files_of(month), label(month)
    stored = workspace.warehouse.entries(month)
    entries = [stored.get(name) for name in ("rejected_rows", "transactions")]
    if (
        not files
        and all(e and not workspace.warehouse.damaged(month, e) for e in entries)
        and stored["transactions"].facts["volume"]["rows"]
    ):
        return ARCHIVED
    feed = workspace.config.feed
    content = [(file.name, file.months[key]["digest"], key in file.cut_short_in) for file in files]
    return content, feed.model_dump(exclude={"accept"}), month in feed.accept


def shard_count(rows: int, customers: int) -> int:
    """A power of two, so that the shards of months of different sizes nest."""
    return 1 << math.ceil(math.log2(max(rows / ROWS_PER_SHARD, customers / CUSTOMERS_PER_SHARD, 1)))


def _staged_shards(draft: Draft) -> dict[tuple[int, int], list[Path]]:
    """Choose the month's number of shards, and give each one's staged files."""
    staging = draft.workspace.staging
    files = staging.files_of(draft.month)
    rows, customers = (sum(file.months[label(draft.month)][n] for file in files) for n in ("rows", "customers"))
    draft.shards = shard_ranges(draft.config.scale.shards or shard_count(rows, customers))
    return scatter(draft, "transactions", staging.paths(files, draft.month))


def _staged_rows(shard: Reader, paths: list[Path], source: TransactionSource) -> duckdb.DuckDBPyRelation:
    return shard.con.sql(f"FROM {parquet_scan(paths)}" if paths else no_rows(source))


def _rejected_rows(draft: Draft) -> Facts:
    staged, source = _staged_shards(draft), draft.config.transactions
    repeats_are_real = draft.month in draft.config.feed.accept
    draft.save_shards(
        lambda s: {"rejected_rows": rejected_rows(s.con, _staged_rows(s, staged[s.buckets], source), repeats_are_real)}
    )
    reasons = draft.everyone.table("rejected_rows").aggregate("reason, count(*)").order("reason")
    return {"reasons": dict(reasons.fetchall())}


def _transactions(draft: Draft) -> Facts:
    staged, source, taxonomy = _staged_shards(draft), draft.config.transactions, draft.config.taxonomy

    def accept(shard: Reader) -> Tables:
        """Writing a month's rows again is the costliest step of all, and only a repeated row calls for it."""
        paths, rejected = staged[shard.buckets], shard.table("rejected_rows")
        clean = [path for path in paths if path.parent.name == CLEAN]
        if 0 < len(clean) <= MAX_COPIED_FILES and not len(rejected.filter(f"reason IN {sql.literals(REPEATS)}")):
            return {"transactions": clean}
        return {"transactions": accepted_rows(_staged_rows(shard, paths, source), rejected)}

    draft.save_shards(accept)
    volume = sum(draft.each_shard(lambda s: measure_volume(s.con, s.table("transactions"), taxonomy)), Volume())
    earlier = {m: e.facts["volume"]["rows"] for (asset, m), e in draft.entries.items() if asset == "transactions"}
    draft.save_plot("volume", lambda: plots.by_month("Transactions accepted", {**earlier, draft.month: volume.rows}))
    files = draft.workspace.staging.files_of(draft.month)
    absent = [c for c in TRANSACTION_COLUMNS if c not in TEXT_COLUMNS[:2] and not any(c in file.how for file in files)]
    return {
        "shards": len(draft.shards),
        "volume": asdict(volume),
        "money_in": float(checks.total(draft, "transactions", "sum(greatest(amount, 0))")),
        "money_out": float(checks.total(draft, "transactions", "-sum(least(amount, 0))")),
        "absent_columns": ", ".join(column for column in absent if column != "amount"),
    }


def _customer_settings(workspace: Workspace, month: date) -> object:
    return workspace.config.customers, digests_until(workspace.staging.customers, month)


def _customers(draft: Draft) -> Facts:
    month, staging, warehouse = draft.month, draft.workspace.staging, draft.workspace.warehouse
    staged = scatter(draft, "customers", staging.paths(staging.customers))
    mapping = digest(draft.config.customers)
    # An undated file describes people as they are today, so a month keeps what it was first made with.
    stored = warehouse.entries(month).get("customers")
    is_frozen = stored and stored.facts["mapping"] == mapping and not digests_until(staging.customers, month)
    frozen = (
        [(warehouse.path(month, f), f.buckets) for f in stored.files]
        if stored and is_frozen and not warehouse.damaged(month, stored)
        else []
    )

    def make(shard: Reader) -> Tables:
        paths = staged[shard.buckets]
        attributes = shard.con.sql(f"FROM {parquet_scan(paths)}") if paths else None
        kept = shard.con.sql(shard.scan(frozen)) if frozen else None
        transactions = shard.table("transactions")
        return {
            "customers": known_customers(shard.con, month, transactions, shard.earlier("customers"), attributes, kept)
        }

    draft.save_shards(make)
    counts = ", ".join(f"count({column}) AS {column}" for column in ATTRIBUTES)
    filled = sql.query_row(
        draft.con,
        f"SELECT count(*) FILTER (first_month = {sql.literal(month)}) AS joined, {counts} FROM customers",
        customers=draft.everyone.table("customers"),
    )
    return {"joined": filled["joined"], "mapping": mapping, "has_demographics": any(filled[c] for c in ATTRIBUTES)}


def assets(config: Config) -> list[MonthlyAsset]:
    return [
        MonthlyAsset(
            "rejected_rows",
            "ingest",
            "Source rows that aren't transactions, each with its file, row and reason.",
            _rejected_rows,
            settings=_source_settings,
        ),
        MonthlyAsset(
            "transactions",
            "ingest",
            "The month's accepted transactions, typed, categorized and counted once.",
            _transactions,
            [Need("rejected_rows"), Need("transactions", USUAL_MONTHS, back=1, stamped=False)],
            _source_settings,
            [checks.ROWS_RECONCILE, checks.FEED_IS_WHOLE, checks.CATEGORIES_ARE_MAPPED],
        ),
        MonthlyAsset(
            "customers",
            "ingest",
            "Everyone with a transaction so far, as the bank knew them at the month's end.",
            _customers,
            [Need("transactions"), Need("customers", back=1)],
            _customer_settings,
            [checks.unique("customers", "customer_id")],
        ),
    ]
