"""What a month must satisfy before it is published. Each also shows as an asset check in Dagster."""

from typing import Any

import duckdb

from nudge_core.ingest.feed import USUAL_MONTHS, Volume
from nudge_core.months import label
from nudge_dagster.pipeline.asset import Check
from nudge_dagster.pipeline.draft import Draft
from nudge_dagster.sources.faults import month_fault
from nudge_dagster.storage.files import parquet_scan


def total(draft: Draft, table: str, measure: str) -> Any:
    """Add up an aggregate over the shards of a table."""
    return sum(draft.each_shard(lambda shard: shard.table(table).aggregate(measure).fetchall()[0][0] or 0))


def unique(table: str, *key: str) -> Check:
    def find(draft: Draft) -> str | None:
        repeats = total(draft, table, f"count(*) - count(DISTINCT ({', '.join(key)}))")
        return f"{table} for {label(draft.month)} has {repeats} rows whose key repeats." if repeats else None

    return Check("keys_are_unique", f"One row for each {' and '.join(key)}.", find)


def _unaccounted(draft: Draft) -> str | None:
    paths = draft.workspace.staging.month(draft.month).paths
    source = (
        draft.con.sql(f"SELECT count(*), coalesce(sum(amount), 0) FROM {parquet_scan(paths)}").fetchall()
        if paths
        else [(0, 0)]
    )
    tables = ("transactions", "rejected_rows")
    stored = sum(map(draft.rows, tables)), sum(total(draft, table, "sum(amount)") for table in tables)
    if source == [stored]:
        return None
    return f"The rows and money of {label(draft.month)} are {source[0]} in the sources, but {stored} as stored."


def _feed_fault(draft: Draft) -> str | None:
    earlier = [draft.facts_of("transactions", back).get("volume") for back in range(1, USUAL_MONTHS + 1)]
    return month_fault(
        draft.workspace.staging,
        draft.workspace.staging.month(draft.month),
        Volume(**draft.facts["volume"]),
        [Volume(**volume) for volume in earlier if volume],
        draft.facts_of("rejected_rows")["reasons"],
        draft.facts_of("rejected_rows").get("disagreeing_files", []),
    )


def unmapped_categories(transactions: duckdb.DuckDBPyRelation) -> list[str]:
    unmapped = transactions.filter("bank_category IS NOT NULL AND category_source <> 'label'")
    return [name for (name,) in unmapped.project("left(bank_category, 40) AS name").distinct().order("name").fetchall()]


def _unmapped(draft: Draft) -> str | None:
    names = unmapped_categories(draft.everyone.table("transactions"))
    return describe_unmapped(names) if names else None


def describe_unmapped(names: list[str]) -> str:
    return (
        f"Unmapped categories, classed by MCC or by sign instead: {', '.join(map(repr, names[:20]))}. "
        "Map them under [transactions.categories]."
    )


def _ledger_difference(draft: Draft) -> str | None:
    difference = total(draft, "monthly_ledger", "sum(amount)") - total(draft, "enriched_transactions", "sum(amount)")
    return f"The ledger of {label(draft.month)} differs from its transactions by {difference}." if difference else None


def _unusable_scores(draft: Draft) -> str | None:
    bad = total(draft, "anomaly_scores", "count(*) - count(*) FILTER (isfinite(score) AND isfinite(threshold))")
    return f"{bad} anomaly scores of {label(draft.month)} are not numbers." if bad else None


def _drift(draft: Draft) -> str | None:
    facts = draft.facts
    if facts["drift"] <= draft.config.segmentation.max_drift:
        return None
    return f"{facts['drift_variable']} has drifted (stability index {facts['drift']:.2f}), so the models were refitted."


ROWS_RECONCILE = Check(
    "rows_reconcile", "Accepted and rejected rows add up to the sources' rows and money.", _unaccounted
)
FEED_IS_WHOLE = Check(
    "feed_is_whole", "The month isn't cut short, repeated, reversed or full of bad rows.", _feed_fault
)
CATEGORIES_ARE_MAPPED = Check("categories_are_mapped", "Every category is one of ours.", _unmapped, blocking=False)
LEDGER_RECONCILES = Check("ledger_reconciles", "The ledger adds up to the month's transactions.", _ledger_difference)
SCORES_ARE_NUMBERS = Check("scores_are_numbers", "No score is NaN, infinite or missing.", _unusable_scores)
NO_DRIFT = Check("customers_have_not_drifted", "Customers are like those of the last fit.", _drift, blocking=False)
