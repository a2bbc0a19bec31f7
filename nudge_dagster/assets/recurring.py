"""Payments that repeat."""

from nudge_core.features import recurring
from nudge_dagster import checks
from nudge_dagster.assets.features import entries_of
from nudge_dagster.config import Config
from nudge_dagster.pipeline.asset import Facts, MonthlyAsset, Need
from nudge_dagster.pipeline.draft import Draft, Tables
from nudge_dagster.pipeline.reader import Reader


def _recurring_payments(draft: Draft) -> Facts:
    month, config = draft.month, draft.config

    def follow(shard: Reader) -> Tables:
        transactions, earlier = shard.table("enriched_transactions"), shard.earlier("merchant_history")
        entries = entries_of(shard, config)
        shard.forget("entries")
        history, repeats = recurring.follow_month(shard.con, transactions, entries, earlier, month, config.taxonomy)
        return {"merchant_history": history, **repeats}

    draft.save_shards(follow)
    draft.combine("merchant_repeats", recurring.TOTAL_REPEATS)
    draft.save_shards(
        lambda s: {"recurring_payments": recurring.recurring_payments(s.con, s.table("merchant_history"))}
    )
    return {"new": checks.total(draft, "recurring_payments", "count(*) FILTER (is_new)")}


def assets(config: Config) -> list[MonthlyAsset]:
    return [
        MonthlyAsset(
            "recurring_payments",
            "features",
            "Payments that repeat by merchant, cadence and amount, and charges that were made twice.",
            _recurring_payments,
            [Need("enriched_transactions"), Need("recurring_payments", back=1)],
        ),
    ]
