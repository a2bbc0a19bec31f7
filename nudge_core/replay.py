"""Months of enriched transactions to their evidence, in memory, through the stage functions that the assets call."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date

import pandas as pd
import pyarrow as pa

from nudge_core import sql
from nudge_core.anomalies import evidence, last_year, norms
from nudge_core.anomalies.interface import Study
from nudge_core.anomalies.routine import budget_panel
from nudge_core.features import ledger
from nudge_core.features.budget_parts import budget_parts
from nudge_core.features.entries import code_entries
from nudge_core.features.income import income_streams
from nudge_core.features.series import build_panel, monthly_series
from nudge_core.features.summary import summarize
from nudge_core.months import YEAR
from nudge_core.numeric.arrays import Array
from nudge_core.segmentation import space
from nudge_core.segmentation.algorithms.interface import Points
from nudge_core.segmentation.clustering import assign, fit_clustering


@dataclass(frozen=True)
class Judged:
    """A month's customers with their features and peer groups, and the tables of `weigh_evidence`."""

    customers: pd.DataFrame
    features: pd.DataFrame
    segments: Array
    tables: dict[str, sql.Table]


@dataclass
class Replay:
    """Add each month in order, and judge any. Peer groups are a fresh K-means, and DTW compares within them."""

    con: sql.Connection
    study: Study
    first_month: date
    window_months: int
    kept: dict[date, dict[str, pa.Table]] = field(default_factory=dict)
    _series: list[pa.Table] = field(default_factory=list)

    def add(self, month: date, transactions: pa.Table, more: Mapping[str, pa.Table] | None = None) -> None:
        """`more` are further tables of the month, to be read as a `window`."""
        taxonomy = self.study.taxonomy
        entries = code_entries(transactions, taxonomy)
        series = monthly_series(self.con, ledger.monthly_ledger(entries), taxonomy)
        made = {"series": series, **budget_parts(self.con, entries, taxonomy), **(more or {})}
        self.kept[month] = {
            name: rows.append_column("month", pa.repeat(month, len(rows))) for name, rows in made.items()
        }
        self._series = [*self._series, self.kept[month]["series"]][-YEAR - last_year.MONTHS :]
        self.kept = dict(list(self.kept.items())[-self.window_months :])

    def window(self, table: str) -> pa.Table:
        return pa.concat_tables(tables[table] for tables in self.kept.values())

    def judge(self, customers: sql.Table, feed_coverage: sql.Table, search: bool = False) -> Judged:
        """The month that was added last."""
        con, study, months = self.con, self.study, list(self.kept)
        inputs: dict[str, sql.Table] = {table: self.window(table) for table in evidence.WINDOW_TABLES}
        inputs |= income_streams(con, self.window("income_payments"), months)
        inputs |= {"customers": customers, "feed_coverage": feed_coverage}
        features = summarize(build_panel(con, inputs["series"], customers, months, study.taxonomy.series))
        model = space.fit_space(features, study.rule_set)
        points = Points(space.project(model, space.scale(model, features)))
        segments = assign(fit_clustering(points, "kmeans", {}, search=search, seed=study.seed), points).labels
        grouped = norms.Grouped(budget_panel(con, inputs, months, study.taxonomy), segments, segments, points.values)
        fitted, old = norms.fit_norms(grouped, study, self.first_month), self._series[:-YEAR]
        streams = inputs["income_streams"]
        weighed = evidence.weigh_evidence(con, grouped, fitted, streams, pa.concat_tables(old) if old else None)
        return Judged(grouped.panel.customers, features, segments, weighed)
