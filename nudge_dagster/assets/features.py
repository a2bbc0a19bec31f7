"""A month's transactions to its aggregates, and windows of those to a row for each customer."""

from collections.abc import Sequence
from datetime import date

import pyarrow as pa

from nudge_core import sql
from nudge_core.arrays import Model
from nudge_core.features import fingerprints, ledger, recurring
from nudge_core.features.purchases import Purchases, code_purchases
from nudge_core.features.rfm import rfm
from nudge_core.features.series import Panel, build_panel, monthly_series
from nudge_core.features.summary import summarize
from nudge_core.reporting import plots
from nudge_dagster import checks
from nudge_dagster.assets.fitting import plan_side_fit, side_settings
from nudge_dagster.config import Config
from nudge_dagster.pipeline.asset import Facts, MonthlyAsset, Need, main_if
from nudge_dagster.pipeline.build import Build, Tables
from nudge_dagster.pipeline.scope import Scope


def panel_of(scope: Scope, months: Sequence[date], variables: Sequence[str]) -> Panel:
    def build() -> Panel:
        series = scope.window_around("series", len(months))
        return build_panel(scope.con, series, scope.table("customers"), months, variables)

    return scope.kept(("panel", *variables), build)


def purchases_of(scope: Scope, config: Config) -> Purchases:
    return scope.kept("purchases", lambda: code_purchases(scope.columns("transactions"), config.taxonomy))


def habits_of(scope: Scope, back: int = 0) -> pa.Table:
    return scope.columns("habits", back).select(fingerprints.HABIT_COLUMNS)


def panel_needs(config: Config) -> list[Need]:
    return [Need("series", config.window_months), Need("customers")]


def _monthly_ledger(build: Build) -> None:
    config = build.config

    def make(shard: Scope) -> Tables:
        transactions, purchases = shard.table("transactions"), purchases_of(shard, config)
        return {
            "monthly_ledger": ledger.monthly_ledger(shard.con, transactions, config.taxonomy),
            "activity": ledger.activity(shard.con, transactions, purchases, config.taxonomy),
            "purchase_mix": fingerprints.purchase_mix(purchases),
        }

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
        def read(*wanted: tuple[str, int]) -> list[pa.Table]:
            return [shard.columns(*each).select(fingerprints.HABIT_COLUMNS) for each in wanted if shard.has(*each)]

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
    month, taxonomy = build.month, build.config.taxonomy

    def follow(shard: Scope) -> Tables:
        transactions, earlier = shard.table("transactions"), shard.earlier("merchant_history")
        history, repeats = recurring.follow_month(shard.con, transactions, earlier, month, taxonomy)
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
            [Need("transactions"), Need("recurring_payments", back=1)],
        ),
    ]
