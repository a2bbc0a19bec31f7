"""A month's transactions to its aggregates, and windows of those to a row for each customer."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date

import pyarrow as pa

from nudge_core import sql
from nudge_core.features import fingerprints, ledger
from nudge_core.features.budget_parts import budget_parts
from nudge_core.features.entries import Entries, code_entries
from nudge_core.features.purchases import Purchases, code_purchases
from nudge_core.features.rfm import rfm
from nudge_core.features.series import Panel, build_panel, monthly_series
from nudge_core.features.summary import summarize
from nudge_core.numeric.arrays import Model
from nudge_core.reporting import charts
from nudge_core.segmentation.schedule import Step
from nudge_dagster import checks
from nudge_dagster.assets.fitting import plan_side_fit, side_settings
from nudge_dagster.config import Config
from nudge_dagster.pipeline.asset import Facts, MonthlyAsset, Need
from nudge_dagster.pipeline.draft import Draft, Tables
from nudge_dagster.pipeline.reader import Reader
from nudge_dagster.storage.warehouse import EVERYONE


def shared_panel(reader: Reader, key: object, read: Callable[[Reader], Panel]) -> Panel:
    """Where one shard holds everyone, the sample's panel is cut from that one's."""

    def make() -> Panel:
        if reader.buckets == EVERYONE or not reader.is_unsharded:
            return read(reader)
        whole = shared_panel(replace(reader, buckets=EVERYONE), key, read)
        return whole.of(reader.frame("customers", columns="customer_id").customer_id)

    return reader.cached(key, make)


def panel_of(reader: Reader, months: Sequence[date], variables: Sequence[str]) -> Panel:
    def read(own: Reader) -> Panel:
        return build_panel(own.con, own.window("series", len(months)), own.table("customers"), months, variables)

    return shared_panel(reader, ("panel", *variables), read)


def entries_of(reader: Reader, config: Config) -> Entries:
    return reader.cached("entries", lambda: code_entries(reader.columns("enriched_transactions"), config.taxonomy))


def purchases_of(reader: Reader, config: Config) -> Purchases:
    return reader.cached("purchases", lambda: code_purchases(entries_of(reader, config)))


def habits_of(reader: Reader, back: int = 0, table: str = "habits") -> pa.Table:
    return reader.columns(table, back).select(fingerprints.HABIT_COLUMNS)


def panel_needs(config: Config) -> list[Need]:
    return [Need("series", config.window_months), Need("customers")]


def _monthly_ledger(draft: Draft) -> None:
    config = draft.config
    draft.save_shards(
        lambda s: ledger.add_up_month(s.con, entries_of(s, config), purchases_of(s, config)),
        lambda s: budget_parts(s.con, entries_of(s, config), config.taxonomy),
    )


def _series(draft: Draft) -> Facts:
    taxonomy = draft.config.taxonomy
    draft.save_shards(lambda shard: {"series": monthly_series(shard.con, shard.table("monthly_ledger"), taxonomy)})
    columns = {"revenue": "revenue", "expenses": "expenses"} | {c: f"{c}_spent" for c in taxonomy.spending}
    sums = ", ".join(f"coalesce(sum({column}), 0)::DOUBLE AS {sql.name(name)}" for name, column in columns.items())
    totals = sql.query_row(draft.con, f"SELECT {sums} FROM series", series=draft.everyone.table("series"))
    spent = {category: totals[category] for category in taxonomy.spending if totals[category]}
    draft.save_plot("spending", lambda: charts.ranking("Spending this month", spent))
    return {"revenue": totals["revenue"], "expenses": totals["expenses"]}


def _features(draft: Draft) -> Facts:
    months, variables = draft.window(), draft.config.taxonomy.series
    draft.save_shards(lambda shard: {"features": summarize(panel_of(shard, months, variables))})
    return {"months_in_window": len(months)}


def _rfm(draft: Draft) -> Facts:
    month, months = draft.month, len(draft.window(draft.config.rfm.window_months))
    draft.save_shards(lambda shard: {"rfm": rfm(shard.con, shard.window("activity", months), month)})
    return {"months_in_window": months, "monetary": float(checks.total(draft, "rfm", "sum(monetary)"))}


def _plan_mix(draft: Draft) -> Model:
    return plan_side_fit(draft, draft.earlier_model(), draft.config.lifestyle.window_months, draft.rows("activity"))


def _fingerprints(draft: Draft) -> Facts:
    month, plan, earlier = draft.month, _plan_mix(draft), draft.earlier_model()
    months = len(draft.window(draft.config.lifestyle.window_months))

    def add_month(shard: Reader) -> Tables:
        wanted = (("habits", 1), ("purchase_mix", months))
        others = (habits_of(shard, back, table) if shard.has(table, back) else None for table, back in wanted)
        return {"habits": fingerprints.habits(habits_of(shard, 0, "purchase_mix"), *others)}

    draft.save_shards(add_month)
    sample = draft.sample("activity")
    mix = (
        earlier["mix"]
        if plan["step"] == Step.ASSIGN
        else fingerprints.fit_mix(draft.con, habits_of(sample), draft.config.seed)
    )
    draft.save_model({"plan": plan, "mix": mix})

    def make(shard: Reader) -> Tables:
        activity = shard.window("activity", months)
        measures = rfm(shard.con, activity, month)
        return {"fingerprints": fingerprints.fingerprints(shard.con, habits_of(shard), activity, measures, mix)}

    draft.save_shards(make)
    return {"step": plan["step"], "mix_columns": fingerprints.mix_width(mix)}


def assets(config: Config) -> list[MonthlyAsset]:
    return [
        MonthlyAsset(
            "monthly_ledger",
            "features",
            "Totals by customer and category, with the `activity`, `budget_parts` and all else that later months read.",
            _monthly_ledger,
            [Need("enriched_transactions")],
            checks=[checks.LEDGER_RECONCILES],
        ),
        MonthlyAsset(
            "series",
            "features",
            "The month's point of each customer's series: five amounts, and shares of spending.",
            _series,
            [Need("monthly_ledger")],
        ),
        MonthlyAsset(
            "features",
            "features",
            "Mean, spread, maximum and trend of each series over the window, with demographics.",
            _features,
            panel_needs(config),
            checks=[checks.unique("features", "customer_id")],
        ),
        MonthlyAsset(
            "rfm",
            "features",
            "Recency, frequency and monetary value of each customer's purchases over the window.",
            _rfm,
            [Need("monthly_ledger", config.rfm.window_months or config.window_months)],
        ),
        MonthlyAsset(
            "fingerprints",
            "features",
            "When, what, how and where each customer buys, as proportions, with breadth and RFM.",
            _fingerprints,
            [
                Need("monthly_ledger", 1 + (config.lifestyle.window_months or config.window_months)),
                Need("fingerprints", back=1),
            ],
            lambda _, month: side_settings(config, month, config.lifestyle.window_months),
        ),
    ]
