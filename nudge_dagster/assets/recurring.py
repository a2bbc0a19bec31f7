"""Payments and income that repeat."""

from nudge_core import sql
from nudge_core.features import duplicates, income, recurring
from nudge_dagster import checks
from nudge_dagster.config import Config
from nudge_dagster.pipeline.asset import Facts, MonthlyAsset, Need
from nudge_dagster.pipeline.draft import Draft
from nudge_dagster.pipeline.reader import Reader

ROWS = "enriched_transactions"


def _recurring_payments(draft: Draft) -> Facts:
    month, taxonomy = draft.month, draft.config.taxonomy

    def earlier(shard: Reader) -> dict[str, sql.Table]:
        return {table: shard.table(table, 1) for table in recurring.CARRIED if shard.has(table, 1)}

    draft.save_shards(
        lambda s: recurring.follow_payments(s.con, s.table(ROWS), earlier(s), month),
        lambda s: duplicates.find_repeats(s.con, s.table(ROWS), earlier(s), month, taxonomy),
    )
    draft.combine("merchant_repeats", duplicates.TOTAL_REPEATS)
    counts = "count(*) FILTER (is_subscription), count(*) FILTER (is_new)"
    subscriptions, new = draft.everyone.table("recurring_payments").aggregate(counts).fetchall()[0]
    return {"subscriptions": subscriptions, "new": new}


def _income_streams(draft: Draft) -> Facts:
    months = draft.window()
    draft.save_shards(lambda s: income.income_streams(s.con, s.window("income_payments", len(months)), months))
    return {"overdue": checks.total(draft, "income_streams", "count(*) FILTER (is_overdue)")}


def assets(config: Config) -> list[MonthlyAsset]:
    return [
        MonthlyAsset(
            "recurring_payments",
            "features",
            "Payments that repeat by merchant, cadence and amount, and charges that were made twice.",
            _recurring_payments,
            [Need(ROWS, 2), Need("recurring_payments", back=1)],
        ),
        MonthlyAsset(
            "income_streams",
            "features",
            "Who pays each customer, how often and how much, with each month's `paced_income`.",
            _income_streams,
            [Need("monthly_ledger", config.window_months)],
        ),
    ]
