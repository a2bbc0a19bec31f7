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
from nudge_core.anomalies import evidence, norms
from nudge_core.anomalies.interface import AnomalySettings, Study
from nudge_core.anomalies.outliers import type_outliers
from nudge_core.anomalies.peers import panel_variables
from nudge_core.errors import SourceError
from nudge_core.features import ledger, recurring
from nudge_core.features.entries import code_entries
from nudge_core.features.purchases import code_purchases
from nudge_core.features.rfm import rfm
from nudge_core.features.series import build_panel, monthly_series
from nudge_core.features.summary import summarize
from nudge_core.ingest.customers import known_customers, type_customers
from nudge_core.ingest.mapping import CustomerSource, TransactionSource
from nudge_core.ingest.repeats import accepted_rows, rejected_rows
from nudge_core.ingest.transactions import type_transactions
from nudge_core.months import month_range, parse_month
from nudge_core.numeric.arrays import Array
from nudge_core.segmentation import profiles, space
from nudge_core.segmentation.algorithms.interface import Points
from nudge_core.segmentation.clustering import assign, fit_clustering, trial_table
from nudge_core.segmentation.comparison import compare_algorithms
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


def _aggregate(
    con: sql.Connection, transactions: pa.Table, attributes: sql.Table | None, months: list[date], taxonomy: Taxonomy
) -> dict[str, list[pa.Table]]:
    """Each month's aggregates and carried state, by table."""
    made: dict[str, list[pa.Table]] = {}
    for month in months:
        rows = sql.query(
            con, f"""FROM t WHERE date_trunc('month', "timestamp") = {sql.literal(month)}""", t=transactions
        )
        customers, history = (made[table][-1] if made else None for table in ("customers", "merchant_history"))
        entries = code_entries(rows, taxonomy)
        followed, repeats = recurring.follow_month(con, rows, entries, history, month, taxonomy)
        tables = {
            "customers": known_customers(con, month, rows, customers, attributes),
            "series": monthly_series(con, ledger.monthly_ledger(entries), taxonomy),
            "activity": ledger.activity(con, entries, code_purchases(entries)),
            "merchant_history": followed.run(con),
            **repeats,
        }
        for name, table in tables.items():
            dated = table.append_column("month", pa.repeat(month, len(table))) if name == "series" else table
            made.setdefault(name, []).append(dated)
    return made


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
    """
    taxonomy, settings = Taxonomy(), AlertSettings(**alert_settings)
    rules = load_rules(settings, taxonomy)
    with sql.connect() as con:
        typed = type_transactions(con, _numbered(con, transactions), TransactionSource(path=""), taxonomy).rows
        rows = con.from_arrow(typed.project("*, '' AS source_file").to_arrow_table())
        rejected = rejected_rows(con, rows)
        accepted = accepted_rows(rows, con.from_arrow(rejected)).to_arrow_table()
        first, last = con.from_arrow(accepted).aggregate('min("timestamp"), max("timestamp")').fetchall()[0]
        calendar = month_range(first.date(), parse_month(month) if month else last.date()) if first else []
        if not calendar:
            raise SourceError("There is no readable transaction up to that month.")
        attributes = (
            None if customers is None else type_customers(con, _numbered(con, customers), CustomerSource(path="")).rows
        )
        made = _aggregate(con, accepted, attributes, calendar, taxonomy)
        months, now = calendar[-window_months:], {name: tables[-1] for name, tables in made.items()}
        window = {
            name: pa.concat_tables(made[name][-window_months:]) for name in ("series", "activity", "merchant_repeats")
        }

        features = summarize(build_panel(con, window["series"], now["customers"], months, taxonomy.series))
        model = space.fit_space(features, settings.rule_set)
        coordinates = space.project(model, space.scale(model, features))
        segments, measures = cluster(coordinates, search=True).labels, profiles.peer_measures(features)
        profile = profiles.profile_segments(measures, segments, pd.Series(segments).value_counts().to_dict())

        panel = build_panel(con, window["series"], now["customers"], months, panel_variables(taxonomy))
        grouped = norms.Grouped(panel, segments, segments, coordinates)
        fitted = norms.fit_norms(grouped, Study(settings.rule_set, taxonomy, AnomalySettings()), calendar[0])
        weighed = evidence.weigh_evidence(con, grouped, fitted)
        inputs = {**now, **window, **weighed}
        inputs["recurring_payments"] = recurring.recurring_payments(con, now["merchant_history"])
        sources, catalogs = firing.rule_sources(taxonomy, **inputs), load_catalogs(settings, rules)
        raised = raise_alerts(con, sources, panel.customers, rules, catalogs, settings, months[-1])
        alerts = selection.select_alerts(con, raised, months[-1], settings)
        return Analysis(
            rejected.to_pandas(),
            features,
            sql.query_frame(con, "FROM rfm ORDER BY customer_id", rfm=rfm(con, window["activity"], months[-1])),
            features[["customer_id"]].assign(segment=segments),
            profiles.name_by_traits(profile, measures, segments, profiles.peer_traits(taxonomy)),
            sql.query_frame(con, "FROM scores", scores=weighed["anomaly_scores"]),
            alerts.to_pandas(),
        )
