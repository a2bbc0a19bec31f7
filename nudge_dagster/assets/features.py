"""A month's transactions to its aggregates, and windows of those to a row for each customer."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date

import pyarrow as pa

from nudge_core import sql
from nudge_core.arrays import Model
from nudge_core.features import fingerprints, ledger, recurring
from nudge_core.features.entries import Entries, code_entries
from nudge_core.features.purchases import Purchases, code_purchases
from nudge_core.features.rfm import rfm
from nudge_core.features.series import Panel, build_panel, monthly_series
from nudge_core.features.summary import summarize
from nudge_core.reporting import plots
from nudge_core.threads import both
from nudge_dagster import checks
from nudge_dagster.assets.fitting import plan_side_fit, side_settings
from nudge_dagster.config import Config
from nudge_dagster.pipeline.asset import ANY, Facts, MonthlyAsset, Need, main_if
from nudge_dagster.pipeline.build import Build, Tables
from nudge_dagster.pipeline.scope import Scope, StoredColumns
from nudge_dagster.storage.warehouse import EVERYONE

# It only sets the order: the ledger, which most else waits for, gets the cores and leaves its arrays for the others.
AFTER_LEDGER = Need("monthly_ledger", optional=True, stamped=False)


def panel_of(scope: Scope, months: Sequence[date], variables: Sequence[str]) -> Panel:
    """Where one shard holds everyone, the sample's panel is cut from that one's."""

    def build() -> Panel:
        customers = scope.table("customers")
        if scope.buckets != EVERYONE and scope.is_unsharded:
            whole = panel_of(replace(scope, buckets=EVERYONE), months, variables)
            return whole.of(customers.project("customer_id").df().customer_id)
        return build_panel(scope.con, scope.window("series", len(months)), customers, months, variables)

    return scope.kept(("panel", *variables), build)


def entries_of(scope: Scope, config: Config) -> Entries:
    return scope.kept("entries", lambda: code_entries(scope.columns("transactions"), config.taxonomy))


def purchases_of(scope: Scope, config: Config) -> Purchases:
    return scope.kept("purchases", lambda: code_purchases(entries_of(scope, config)))


def habits_of(scope: Scope, back: int = 0) -> pa.Table:
    return scope.columns("habits", back).select(fingerprints.HABIT_COLUMNS)


def panel_needs(config: Config) -> list[Need]:
    return [Need("series", config.window_months), Need("customers")]


def _monthly_ledger(build: Build) -> None:
    config = build.config

    def make(shard: Scope) -> Tables:
        entries = entries_of(shard, config)
        totals, purchases = both(lambda: ledger.monthly_ledger(entries), lambda: purchases_of(shard, config))
        activity, mix = both(
            lambda: ledger.activity(shard.con, entries, purchases), lambda: fingerprints.purchase_mix(purchases)
        )
        return {"monthly_ledger": totals, "activity": activity, "purchase_mix": mix}

    build.save_shards(make)


def _series(build: Build) -> Facts:
    taxonomy = build.config.taxonomy
    build.save_shards(lambda shard: {"series": monthly_series(shard.con, shard.table("monthly_ledger"), taxonomy)})
    columns = {"revenue": "revenue", "expenses": "expenses"} | {c: f"{c}_spent" for c in taxonomy.spending}
    sums = ", ".join(f"coalesce(sum({column}), 0)::DOUBLE AS {sql.name(name)}" for name, column in columns.items())
    totals = sql.query_row(build.con, f"SELECT {sums} FROM series", series=build.everyone.table("series"))
    spent = {category: totals[category] for category in taxonomy.spending if totals[category]}
    build.save_plot("spending", lambda: plots.ranking("Spending this month", spent))
    return {"revenue": totals["revenue"], "expenses": totals["expenses"]}


def _features(build: Build) -> Facts:
    months, variables = build.window(), build.config.taxonomy.series
    build.save_shards(lambda shard: {"features": summarize(panel_of(shard, months, variables))})
    return {"months_in_window": len(months)}


def _rfm(build: Build) -> Facts:
    month, months = build.month, len(build.window(build.config.rfm.window_months))
    build.save_shards(lambda shard: {"rfm": rfm(shard.con, shard.window("activity", months), month)})
    return {"months_in_window": months, "monetary": float(checks.total(build, "rfm", "sum(monetary)"))}


def _plan_mix(build: Build) -> Model:
    return plan_side_fit(build, build.earlier_model(), build.config.lifestyle.window_months, build.rows("activity"))


def _fingerprints(build: Build) -> Facts:
    month, plan, earlier = build.month, _plan_mix(build), build.earlier_model()
    months = len(build.window(build.config.lifestyle.window_months))

    def add_month(shard: Scope) -> Tables:
        def read(*wanted: tuple[str, int]) -> list[StoredColumns]:
            return [shard.columns(*each) for each in wanted if shard.has(*each)]

        return {"habits": fingerprints.habits(read(("habits", 1), ("purchase_mix", 0)), read(("purchase_mix", months)))}

    build.save_shards(add_month)
    sample = build.sample("activity")
    mix = (
        earlier["mix"]
        if plan["step"] == "assign"
        else fingerprints.fit_mix(build.con, habits_of(sample), build.config.seed)
    )
    build.save_model({"plan": plan, "mix": mix})

    def make(shard: Scope) -> Tables:
        activity = shard.window("activity", months)
        measures = rfm(shard.con, activity, month)
        return {"fingerprints": fingerprints.fingerprints(shard.con, habits_of(shard), activity, measures, mix)}

    build.save_shards(make)
    return {"step": plan["step"], "mix_columns": fingerprints.mix_width(mix)}


def _recurring_payments(build: Build) -> Facts:
    month, config = build.month, build.config

    def follow(shard: Scope) -> Tables:
        transactions, earlier = shard.table("transactions"), shard.earlier("merchant_history")
        entries = entries_of(shard, config)
        shard.forget("entries")
        history, repeats = recurring.follow_month(shard.con, transactions, entries, earlier, month, config.taxonomy)
        return {"merchant_history": history, **repeats}

    build.save_shards(follow)
    build.combine("merchant_repeats", recurring.TOTAL_REPEATS)
    build.save_shards(
        lambda s: {"recurring_payments": recurring.recurring_payments(s.con, s.table("merchant_history"))}
    )
    return {"new": checks.total(build, "recurring_payments", "count(*) FILTER (is_new)")}


def assets(config: Config) -> list[MonthlyAsset]:
    return [
        MonthlyAsset(
            "monthly_ledger",
            "features",
            "Totals by customer and category, with the `activity` and `purchase_mix` that later months read.",
            _monthly_ledger,
            [Need("transactions")],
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
            lanes=lambda _: ANY,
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
            lanes=lambda build: main_if(_plan_mix(build)["step"] != "assign"),
        ),
        MonthlyAsset(
            "recurring_payments",
            "features",
            "Payments that repeat by merchant, cadence and amount, and charges that were made twice.",
            _recurring_payments,
            [Need("transactions"), AFTER_LEDGER, Need("recurring_payments", back=1)],
        ),
    ]
