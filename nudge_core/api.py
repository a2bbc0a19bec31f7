"""The small interface for notebooks: DataFrames in and out, with no Dagster and no files."""

from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from nudge_core import sql
from nudge_core.alerts import firing, selection
from nudge_core.alerts.messages import load_catalogs
from nudge_core.alerts.raising import raise_alerts
from nudge_core.alerts.rules import load_rules
from nudge_core.alerts.settings import AlertSettings
from nudge_core.anomalies.interface import AnomalySettings, Study
from nudge_core.anomalies.outliers import type_outliers
from nudge_core.cashflow.balances import month_balances
from nudge_core.cashflow.forecast import plain_forecasts
from nudge_core.cashflow.upcoming import upcoming_payments
from nudge_core.enrichment.history import enrich_months
from nudge_core.errors import SourceError
from nudge_core.features import ledger, recurring
from nudge_core.features.entries import code_entries
from nudge_core.features.income import income_streams
from nudge_core.features.purchases import code_purchases
from nudge_core.features.rfm import rfm
from nudge_core.ingest.customers import known_customers, type_customers
from nudge_core.ingest.mapping import CustomerSource, TransactionSource
from nudge_core.ingest.repeats import accepted_rows, rejected_rows
from nudge_core.ingest.transactions import type_transactions
from nudge_core.months import month_range, parse_month
from nudge_core.numeric.arrays import Array
from nudge_core.replay import Replay
from nudge_core.segmentation import profiles
from nudge_core.segmentation.algorithms.interface import Points
from nudge_core.segmentation.clustering import assign, fit_clustering, trial_table
from nudge_core.segmentation.comparison import compare_algorithms
from nudge_core.segmentation.naming import peer_traits
from nudge_core.segmentation.space import standardize
from nudge_core.taxonomy import Taxonomy

__all__ = ["Analysis", "Clusters", "analyze", "cluster", "compare_algorithms", "standardize", "type_outliers"]


@dataclass(frozen=True)
class Clusters:
    """A label for each row (-1 is noise), and a row for each setting that the search tried."""

    labels: Array
    trials: pd.DataFrame


def cluster(values: Any, algorithm: str = "kmeans", *, search: bool = False, seed: int = 0, **fixed: Any) -> Clusters:
    """Cluster rows of scaled numbers; for `timeseries_kmeans`, an array of (rows, months, variables)."""
    array = np.asarray(values, dtype=float)
    points = Points(np.nan_to_num(array).reshape(len(array), -1), series=array) if array.ndim == 3 else Points(array)
    model = fit_clustering(points, algorithm, fixed, search=search, seed=seed)
    return Clusters(assign(model, points).labels, trial_table(model))


@dataclass(frozen=True)
class Analysis:
    """The tables of one month, as the assets of the same names have them."""

    rejected_rows: pd.DataFrame
    features: pd.DataFrame
    rfm: pd.DataFrame
    segments: pd.DataFrame
    segment_profiles: pd.DataFrame
    anomaly_scores: pd.DataFrame
    alerts: pd.DataFrame


def _numbered(con: sql.Connection, frame: pd.DataFrame) -> Any:
    return con.from_df(frame.assign(source_row=np.arange(1, len(frame) + 1)))


def _replay(
    con: sql.Connection, accepted: pa.Table, attributes: sql.Table | None, calendar: list[date], replay: Replay
) -> dict[str, pa.Table]:
    """Add every month to `replay`, and give the last one's carried tables."""
    taxonomy, carried = replay.study.taxonomy, dict[str, pa.Table]()
    months = [
        (month, sql.query(con, f"""FROM t WHERE date_trunc('month', "timestamp") = {sql.literal(month)}""", t=accepted))
        for month in calendar
    ]
    for month, (rows, coverage) in zip(calendar, enrich_months(con, months, taxonomy, attributes), strict=True):
        customers = known_customers(con, month, rows, carried.get("customers"), attributes)
        balances = month_balances(con, rows, carried.get("balances"), month)
        carried = recurring.follow_month(con, rows, carried, month, taxonomy)
        carried |= {
            "enriched_transactions": rows,
            "customers": customers,
            "feed_coverage": coverage,
            "balances": balances,
        }
        entries = code_entries(rows, taxonomy)
        activity = ledger.activity(con, entries, code_purchases(entries))
        replay.add(month, rows, {"activity": activity, **{t: carried[t] for t in ("merchant_repeats", "balances")}})
    return carried


def analyze(
    transactions: pd.DataFrame,
    customers: pd.DataFrame | None = None,
    month: str | None = None,
    *,
    window_months: int = 12,
    **alert_settings: Any,
) -> Analysis:
    """One month, by default the last, from frames with nudge's column names. Keywords are those of `[alerts]`.

    Peer groups are a fresh K-means, and DTW compares within them. No earlier alert cools anything down.
    Balances are forecast by the plain rule.
    """
    taxonomy, settings = Taxonomy(), AlertSettings(**alert_settings)
    rules = load_rules(settings, taxonomy)
    with sql.connect() as con:
        typed = type_transactions(con, _numbered(con, transactions), TransactionSource(path=""), taxonomy).rows
        rows = con.from_arrow(typed.run(con)).project("*, '' AS source_file")
        rejected = rejected_rows(con, rows)
        accepted = accepted_rows(rows, con.from_arrow(rejected)).to_arrow_table()
        first, last = con.from_arrow(accepted).aggregate('min("timestamp"), max("timestamp")').fetchall()[0]
        calendar = month_range(first.date(), parse_month(month) if month else last.date()) if first else []
        if not calendar:
            raise SourceError("There is no readable transaction up to that month.")
        attributes = None
        if customers is not None:
            attributes = type_customers(con, _numbered(con, customers), CustomerSource(path="")).rows.run(con)
        replay = Replay(con, Study(settings.rule_set, taxonomy, AnomalySettings()), calendar[0], window_months)
        now, end = _replay(con, accepted, attributes, calendar, replay), calendar[-1]
        judged = replay.judge(now["customers"], now["feed_coverage"], search=True)
        inputs = {**now, **judged.tables, "merchant_repeats": replay.window("merchant_repeats")}
        if len(now["balances"]):
            income = income_streams(con, replay.window("income_payments"), list(replay.kept))["income_streams"]
            upcoming = upcoming_payments(con, now["recurring_payments"], now["merchant_history"], income, end)
            inputs["cash_forecast"] = plain_forecasts(con, replay.window("balances"), upcoming, end)
        sources, catalogs = firing.rule_sources(taxonomy, **inputs), load_catalogs(settings, rules)
        spending = replay.window("merchant_spending")
        raised = raise_alerts(con, sources, spending, judged.customers, rules, catalogs, settings, end)
        segments, measures = judged.segments, profiles.peer_measures(judged.features)
        profile = profiles.profile_segments(measures, segments, pd.Series(segments).value_counts().to_dict())
        return Analysis(
            rejected.to_pandas(),
            judged.features,
            sql.query_frame(con, "FROM rfm ORDER BY customer_id", rfm=rfm(con, replay.window("activity"), end)),
            judged.features[["customer_id"]].assign(segment=segments),
            profiles.name_by_traits(profile, measures, segments, peer_traits(taxonomy)),
            sql.query_frame(con, "FROM scores", scores=judged.tables["anomaly_scores"]),
            selection.select_alerts(con, raised, end, settings).to_pandas(),
        )
