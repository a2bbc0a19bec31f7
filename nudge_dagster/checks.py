"""What a month must satisfy before it is published. Each also shows as an asset check in Dagster."""

from datetime import date
from typing import Any

from nudge_core import sql
from nudge_core.ingest.feed import USUAL_MONTHS, FeedSettings, Volume, feed_faults
from nudge_core.months import label
from nudge_dagster.pipeline.asset import Check
from nudge_dagster.pipeline.draft import Draft
from nudge_dagster.sources.parsing import Staged
from nudge_dagster.storage.files import parquet_scan


def total(draft: Draft, table: str, measure: str) -> Any:
    """Add up an aggregate over the shards of a table."""
    return sum(
        draft.each_shard(lambda s: sql.query_row(s.con, f"SELECT {measure} AS n FROM t", t=s.table(table))["n"] or 0)
    )


def unique(table: str, *key: str) -> Check:
    def find(draft: Draft) -> str | None:
        repeats = total(draft, table, f"count(*) - count(DISTINCT ({', '.join(key)}))")
        return f"{table} for {label(draft.month)} has {repeats} rows whose key repeats." if repeats else None

    return Check("keys_are_unique", f"One row for each {' and '.join(key)}.", find)


def _unaccounted(draft: Draft) -> str | None:
    staging = draft.workspace.staging
    paths = staging.paths(staging.files_of(draft.month), draft.month)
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


def month_fault(
    month: date,
    files: list[Staged],
    volume: Volume,
    earlier: list[Volume],
    rejected: dict[str, int],
    rules: FeedSettings,
) -> str | None:
    """Why a month is stopped, and how to accept it; or None."""
    key = label(month)
    faults = [f"{file.name} is truncated: it ends in the middle of a row" for file in files if key in file.cut_short_in]
    currencies = sorted({currency for file in files for currency in file.months[key]["currencies"] or []})
    faults += feed_faults(volume, earlier, rejected, currencies, rules)
    if not faults or month in rules.accept:
        return None
    return (
        f"{key} is stopped before any alert: {'; '.join(faults)}. Mend the files and run again; or, if the month "
        f'really is like this, add accept = ["{key}"] under [feed] in nudge.toml.'
    )


def _feed_fault(draft: Draft) -> str | None:
    earlier = [draft.facts_of("transactions", back).get("volume") for back in range(1, USUAL_MONTHS + 1)]
    return month_fault(
        draft.month,
        draft.workspace.staging.files_of(draft.month),
        Volume(**draft.facts["volume"]),
        [Volume(**volume) for volume in earlier if volume],
        draft.facts_of("rejected_rows")["reasons"],
        draft.config.feed,
    )


def _unmapped(draft: Draft) -> str | None:
    files = draft.workspace.staging.files_of(draft.month)
    names = sorted({name for file in files for name in file.months[label(draft.month)]["unmapped"] or []})
    return describe_unmapped(names) if names else None


def describe_unmapped(names: list[str]) -> str:
    return (
        f"Unmapped categories, classed by MCC or by sign instead: {', '.join(map(repr, names[:20]))}. "
        "Map them under [transactions.categories]."
    )


def _ledger_difference(draft: Draft) -> str | None:
    difference = total(draft, "monthly_ledger", "sum(amount)") - total(draft, "transactions", "sum(amount)")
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
