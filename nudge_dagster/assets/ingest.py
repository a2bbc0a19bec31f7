"""Stored source rows to `rejected_rows`, `transactions` and `customers`."""

from collections.abc import Callable
from dataclasses import asdict
from datetime import date
from functools import partial
from pathlib import Path

import pyarrow as pa

from nudge_core import sql
from nudge_core.ingest.customers import known_customers, respelled_attributes
from nudge_core.ingest.feed import USUAL_MONTHS, Volume, measure_volume
from nudge_core.ingest.mapping import ATTRIBUTES, INPUT_COLUMNS, TEXT_COLUMNS
from nudge_core.ingest.repeats import NO_ROWS, REPEATS, accepted_rows, disagreeing_files, moved_rows, rejected_rows
from nudge_core.ingest.totals import typical_payment
from nudge_core.months import shift
from nudge_core.reporting import charts
from nudge_dagster import checks
from nudge_dagster.config import Config
from nudge_dagster.pipeline.asset import Facts, MonthlyAsset, Need
from nudge_dagster.pipeline.draft import Draft, Tables
from nudge_dagster.pipeline.reader import Reader
from nudge_dagster.pipeline.split import split_by_shard
from nudge_dagster.pipeline.workspace import Workspace
from nudge_dagster.sources.month import SourceMonth
from nudge_dagster.sources.staging import Staging, digests_until
from nudge_dagster.storage.files import digest, parquet_scan
from nudge_dagster.storage.shards import Buckets, shard_ranges


def _source_settings(workspace: Workspace, month: date) -> object:
    feed = workspace.config.feed
    return workspace.staging.month(month).content, feed.model_dump(exclude={"accept"}), month in feed.accept


def _rejection_settings(workspace: Workspace, month: date) -> object:
    earlier = _month_before(workspace.staging, month)
    return workspace.staging.month(month).content, earlier and earlier.content


def _split_sources(draft: Draft) -> tuple[SourceMonth, dict[Buckets, list[Path]]]:
    """Choose the month's number of shards, and give each one's files."""
    source = draft.workspace.staging.month(draft.month)
    draft.workspace.staging.require_intact(source)
    draft.shards = shard_ranges(draft.config.scale.shards or source.shards(draft.con))
    return source, split_by_shard(draft, "transactions", source.held)


def _month_before(staging: Staging, month: date) -> SourceMonth | None:
    """Where a row of `month` might have been already, under its id."""
    has_ids = any("transaction_id" in part.staged.how for part in staging.month(month).parts)
    return staging.month(shift(month, -1)) if has_ids and month > staging.project.config.start_month else None


def set_aside(con: sql.Connection, staging: Staging, month: date) -> Callable[[sql.Connection, sql.Table], pa.Table]:
    """What finds the rejected among some of the month's rows. It can be sent to a worker."""
    source, earlier = staging.month(month), _month_before(staging, month)
    if earlier:
        staging.require_intact(earlier)
    moved = moved_rows(con, source.rows(con), earlier.rows(con)) if earlier else NO_ROWS
    return partial(rejected_rows, typical_amount=typical_payment(part.totals for part in source.own), moved=moved)


def _rejected_rows(draft: Draft) -> Facts:
    (source, split), find = _split_sources(draft), set_aside(draft.con, draft.workspace.staging, draft.month)
    draft.save_shards(lambda s: {"rejected_rows": find(s.con, source.rows(s.con, split[s.buckets]))})
    reasons = dict(draft.everyone.table("rejected_rows").aggregate("reason, count(*)").order("reason").fetchall())
    if "repeated_export" not in reasons:
        return {"reasons": reasons}
    found = draft.each_shard(lambda s: disagreeing_files(s.con, source.rows(s.con, split[s.buckets])))
    return {"reasons": reasons, "disagreeing_files": sorted({name for names in found for name in names})}


def _transactions(draft: Draft) -> Facts:
    source, split = _split_sources(draft)

    def accept(shard: Reader) -> Tables:
        """Writing a month's rows again is the costliest step of all, so files that would serve are shared."""
        paths, rejected = split[shard.buckets], shard.table("rejected_rows")
        clean = source.clean_paths(paths)
        if clean and not len(rejected.filter(f"reason IN {sql.literals([*REPEATS, 'impossible_amount'])}")):
            return {"transactions": clean}
        return {"transactions": accepted_rows(source.rows(shard.con, paths), rejected)}

    draft.save_shards(accept)
    volume = sum(draft.each_shard(lambda s: measure_volume(s.con, s.table("transactions"))), Volume())
    earlier = {m: e.facts["volume"]["rows"] for (asset, m), e in draft.entries.items() if asset == "transactions"}
    draft.save_plot("volume", lambda: charts.by_month("Transactions accepted", {**earlier, draft.month: volume.rows}))
    given = {field for part in source.parts for field in part.staged.how}
    is_known = not any(part.staged.is_adopted for part in source.parts)
    absent = [column for column in INPUT_COLUMNS if column not in {*given, "amount", *TEXT_COLUMNS[:2]} and is_known]
    return {
        "shards": len(draft.shards),
        "volume": asdict(volume),
        "money_in": float(checks.total(draft, "transactions", "sum(greatest(amount, 0))")),
        "money_out": float(checks.total(draft, "transactions", "-sum(least(amount, 0))")),
        "absent_columns": ", ".join(absent),
        "sources": sorted(part.totals.digest for part in source.parts),
    }


def _customer_settings(workspace: Workspace, month: date) -> object:
    return workspace.config.customers, digests_until(workspace.staging.customers, month)


def _customers(draft: Draft) -> Facts:
    month, staging, warehouse = draft.month, draft.workspace.staging, draft.workspace.warehouse
    files, everyone = [path for file in staging.customers for path in staging.paths(file)], draft.everyone
    staged = split_by_shard(draft, "customers", dict.fromkeys(files))
    # An id that lost its zeros hashes to another shard, so it is looked for among everyone.
    known = [table for table in (everyone.table("transactions"), everyone.earlier("customers")) if table is not None]
    respelled = respelled_attributes(draft.con, draft.con.sql(f"FROM {parquet_scan(files)}"), *known) if files else None
    mapping = digest(draft.config.customers and draft.config.customers.model_dump(exclude={"postgres"}))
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
            "customers": known_customers(
                shard.con, month, transactions, shard.earlier("customers"), attributes, kept, respelled
            )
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
            settings=_rejection_settings,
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
