"""Detector scores within peer groups, DBSCAN's outliers, and the queue of single transactions."""

import pyarrow as pa

from nudge_core import sql
from nudge_core.anomalies import evidence, norms, review
from nudge_core.anomalies.grades import Graded, grade_purchases
from nudge_core.anomalies.outliers import outlier_table
from nudge_core.anomalies.peers import panel_variables
from nudge_core.arrays import Model
from nudge_core.features.entries import Entries
from nudge_core.reporting import plots
from nudge_core.segmentation.algorithms.interface import NOISE
from nudge_dagster import checks
from nudge_dagster.assets import fitting
from nudge_dagster.assets.features import AFTER_LEDGER, entries_of, habits_of, panel_needs, panel_of, purchases_of
from nudge_dagster.assets.segmentation import SERIES, coordinates_of
from nudge_dagster.config import Config
from nudge_dagster.pipeline.asset import ANY, Facts, MonthlyAsset, Need, main_if
from nudge_dagster.pipeline.build import Build, Tables
from nudge_dagster.pipeline.scope import Scope


def _shapes_table(config: Config) -> str:
    """DTW compares within the time-series clusters, or within the peer groups where there are none."""
    return f"labels_{SERIES}" if SERIES in config.segmentation.algorithms else "segments"


def _anomaly_scores(build: Build) -> Facts:
    config, months = build.config, build.window()

    def grouped(scope: Scope) -> norms.Grouped:
        segments, shapes = (scope.frame(table).segment.to_numpy() for table in ("segments", _shapes_table(config)))
        panel = panel_of(scope, months, panel_variables(config.taxonomy))
        return norms.Grouped(panel, segments, shapes, coordinates_of(scope))

    sample = grouped(build.sample("feature_space"))
    peers = norms.gather_peers(sample, config.start_month, config.alerts.rule_set, config.anomalies)
    is_new_fit = build.facts_of("segments")["is_new_fit"]
    forests = norms.fit_forests(peers, config.seed) if is_new_fit else build.earlier_model()
    build.save_model(forests)
    judges = norms.fit_norms(peers, forests, config.taxonomy)

    def make(shard: Scope) -> Tables:
        found, situation = evidence.weigh_evidence(grouped(shard), judges, config.taxonomy)
        scores = evidence.anomaly_scores(shard.con, found, situation, config.alerts.rule_set)
        return {"anomaly_scores": scores, "evidence": found, "situation": situation}

    build.save_shards(make)
    shares = build.everyone.table("anomaly_scores").aggregate("detector, avg(is_anomaly::INTEGER)").order("detector")
    anomalous = dict(shares.fetchall())
    build.save_plot("detectors", lambda: plots.ranking("Scores past their threshold", anomalous, "{:.1%}"))
    return {
        "anomalous_share": anomalous,
        "customers_with_income": checks.total(build, "situation", "count(*) FILTER (has_income)"),
    }


def _outliers(build: Build) -> Facts:
    if not build.facts_of("labels_dbscan"):
        build.save(outliers=outlier_table(*[build.everyone.table("features").limit(0).df()] * 2))
        return {"skipped": "dbscan is not among segmentation.algorithms"}
    everyone = build.sample("features").frame("features")[["revenue_mean", "expenses_mean"]]
    build.save_shards(
        lambda s: {"outliers": outlier_table(s.frame("features")[s.frame("labels_dbscan").segment == NOISE], everyone)}
    )
    return {"types": dict(build.everyone.table("outliers").aggregate("outlier_type, count(*)").order("1").fetchall())}


def _plan_review(build: Build) -> Model:
    earlier, customers = build.earlier_model(), build.facts_of("transactions")["volume"]["customers"]
    return fitting.plan_side_fit(build, earlier, None, customers, has_drifted=not earlier.get("forest"))


def _transaction_anomalies(build: Build) -> Facts:
    config, earlier = build.config, build.earlier_model()

    def graded(scope: Scope) -> tuple[Entries, Graded]:
        entries, purchases = entries_of(scope, config), purchases_of(scope, config)
        scope.forget("purchases")
        return entries, grade_purchases(purchases, habits_of(scope, 1) if scope.has("habits", 1) else None)

    plan = _plan_review(build)
    forest = earlier.get("forest", {})
    if plan["step"] != "assign":
        forest = review.fit_review(graded(build.sample("customers"))[1], config.seed)
    build.save_model({"plan": plan, "forest": forest})
    size = config.review.queue_size

    def strangest(shard: Scope) -> pa.Table:
        return review.review_queue(shard.con, *graded(shard), forest, size)

    queues = pa.concat_tables(build.each_shard(strangest))
    queue = sql.query(build.con, f"FROM queues ORDER BY {review.QUEUE_ORDER} LIMIT {size}", queues=queues)
    build.save(transaction_anomalies=queue.append_column("rank", pa.array(range(1, len(queue) + 1), pa.int32())))
    return {"step": plan["step"]} | ({} if forest else {"skipped": "no customer has enough earlier purchases yet"})


def assets(config: Config) -> list[MonthlyAsset]:
    has_dbscan = "dbscan" in config.segmentation.algorithms
    groups = dict.fromkeys(["feature_space", "segments", _shapes_table(config)])
    return [
        MonthlyAsset(
            "transaction_anomalies",
            "anomalies",
            "The review queue: the purchases least like their customers' earlier months, with a reason.",
            _transaction_anomalies,
            [
                Need("transactions"),
                Need("customers"),
                AFTER_LEDGER,
                Need("fingerprints", back=1),
                Need("transaction_anomalies", back=1),
            ],
            lambda _, month: fitting.side_settings(config, month, config.review),
            lanes=lambda build: main_if(_plan_review(build)["step"] != "assign"),
        ),
        MonthlyAsset(
            "anomaly_scores",
            "anomalies",
            "Modified z, Mahalanobis, Isolation Forest and DTW scores, with the `evidence` and `situation` for rules.",
            _anomaly_scores,
            [*panel_needs(config), *map(Need, groups), Need("anomaly_scores", back=1)],
            lambda *_: (config.alerts.rule_set, config.anomalies),
            [checks.SCORES_ARE_NUMBERS],
            lambda build: main_if(build.facts_of("segments")["is_new_fit"]),
        ),
        MonthlyAsset(
            "outliers",
            "anomalies",
            "DBSCAN's noise: high income and low spending, low income and high spending, or isolated.",
            _outliers,
            [Need("features"), *([Need("labels_dbscan")] if has_dbscan else [])],
            lanes=lambda _: ANY,
        ),
    ]
