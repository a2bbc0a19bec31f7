"""Detector scores within peer groups, and DBSCAN's outliers."""

import pandas as pd

from nudge_core import sql
from nudge_core.anomalies import evidence, last_year, norms
from nudge_core.anomalies.interface import Study
from nudge_core.anomalies.outliers import outlier_table
from nudge_core.anomalies.routine import budget_panel
from nudge_core.months import YEAR
from nudge_core.reporting import charts
from nudge_core.segmentation.algorithms.interface import NOISE
from nudge_dagster import checks
from nudge_dagster.assets.features import panel_needs, shared_panel
from nudge_dagster.assets.segmentation import SERIES, coordinates_of
from nudge_dagster.config import Config
from nudge_dagster.pipeline.asset import Facts, MonthlyAsset, Need
from nudge_dagster.pipeline.draft import Draft, Tables
from nudge_dagster.pipeline.reader import Reader

PANEL = "budget_panel"


def _shapes_table(config: Config) -> str:
    """DTW compares within the time-series clusters, or within the peer groups where there are none."""
    return f"labels_{SERIES}" if SERIES in config.segmentation.algorithms else "segments"


def _anomaly_scores(draft: Draft) -> Facts:
    config, months = draft.config, draft.window()

    def inputs(reader: Reader) -> dict[str, sql.Table]:
        windows = {table: reader.window(table, len(months)) for table in evidence.WINDOW_TABLES}
        return {**windows, **{table: reader.table(table) for table in evidence.MONTH_TABLES}}

    def grouped(reader: Reader) -> norms.Grouped:
        segments, shapes = (reader.frame(table).segment.to_numpy() for table in ("segments", _shapes_table(config)))
        panel = shared_panel(reader, PANEL, lambda own: budget_panel(own.con, inputs(own), months, config.taxonomy))
        return norms.Grouped(panel, segments, shapes, coordinates_of(reader))

    def weigh(shard: Reader) -> Tables:
        old = shard.window("series", last_year.MONTHS, YEAR) if shard.has("series", YEAR) else None
        return evidence.weigh_evidence(shard.con, grouped(shard), fitted, shard.table("income_streams"), old)

    study = Study(config.alerts.rule_set, config.taxonomy, config.anomalies, config.seed)
    learned = None if draft.facts_of("segments")["is_new_fit"] else draft.earlier_model()
    sample = draft.sample("feature_space")
    fitted = norms.fit_norms(grouped(sample), study, config.start_month, learned)
    draft.save_model(fitted.learned, is_unchanged=bool(learned))
    draft.save_shards(weigh)
    for reader in (sample, draft.everyone):
        reader.forget(PANEL)
    shares = draft.everyone.table("anomaly_scores").aggregate("detector, avg(is_anomaly::INTEGER)").order("detector")
    anomalous = dict(shares.fetchall())
    draft.save_plot("detectors", lambda: charts.ranking("Scores past their threshold", anomalous, "{:.1%}"))
    return {
        "anomalous_share": anomalous,
        "customers_with_income": checks.total(draft, "situation", "count(*) FILTER (has_income)"),
    }


def _outliers(draft: Draft) -> Facts:
    if not draft.facts_of("labels_dbscan"):
        draft.save(outliers=outlier_table(*[draft.everyone.table("features").limit(0).df()] * 2))
        return {"skipped": "dbscan is not among segmentation.algorithms"}

    def means(reader: Reader) -> pd.DataFrame:
        return reader.frame("features", columns="customer_id, revenue_mean, expenses_mean")

    everyone = means(draft.sample("features"))
    draft.save_shards(
        lambda s: {"outliers": outlier_table(means(s)[s.frame("labels_dbscan").segment == NOISE], everyone)}
    )
    return {"types": dict(draft.everyone.table("outliers").aggregate("outlier_type, count(*)").order("1").fetchall())}


def assets(config: Config) -> list[MonthlyAsset]:
    has_dbscan = "dbscan" in config.segmentation.algorithms
    groups = dict.fromkeys(
        ["feature_space", "segments", _shapes_table(config), "income_streams", "enriched_transactions"]
    )
    return [
        MonthlyAsset(
            "anomaly_scores",
            "anomalies",
            "Modified z, Mahalanobis, Isolation Forest and DTW scores, with the `evidence` and `situation` for rules.",
            _anomaly_scores,
            [
                *panel_needs(config),
                *map(Need, groups),
                Need("monthly_ledger", config.window_months),
                Need("series", last_year.MONTHS, back=YEAR),
                Need("anomaly_scores", back=1),
            ],
            lambda *_: (config.alerts.rule_set, config.anomalies),
            [checks.SCORES_ARE_NUMBERS],
        ),
        MonthlyAsset(
            "outliers",
            "anomalies",
            "DBSCAN's noise: high income and low spending, low income and high spending, or isolated.",
            _outliers,
            [Need("features"), *([Need("labels_dbscan")] if has_dbscan else [])],
        ),
    ]
