"""The rules tried on the stored history, and on a sample of it with planted troubles. It only reads."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date

import pandas as pd
import pyarrow as pa

from nudge_core import sql
from nudge_core.alerts import firing
from nudge_core.anomalies import last_year
from nudge_core.anomalies.interface import Study
from nudge_core.backtest import planting, scoring
from nudge_core.errors import MissingInputError
from nudge_core.months import YEAR, describe, month_range
from nudge_core.replay import Replay
from nudge_dagster.assets import monthly_assets
from nudge_dagster.assets.alerts import rule_sources
from nudge_dagster.config import Project
from nudge_dagster.pipeline.freshness import Freshness
from nudge_dagster.pipeline.reader import Inputs, Reader
from nudge_dagster.pipeline.workspace import Progress, Workspace
from nudge_dagster.storage.shards import first_buckets
from nudge_dagster.storage.warehouse import EVERYONE

FIRED = ["customer_id", "rule", "kind"]


@dataclass(frozen=True)
class History:
    """The stored months whose evidence is what the configuration would give now. The rules may have changed since."""

    project: Project
    months: list[date]
    last: Reader

    @property
    def replayed(self) -> list[date]:
        """Those that the longest planted trouble is judged on."""
        read = max(self.project.config.window_months, YEAR + last_year.MONTHS)
        return self.months[1 - planting.LONGEST_MONTHS - read :]

    def reader(self, month: date) -> Reader:
        return replace(self.last, month=month)


@dataclass(frozen=True)
class Planted:
    """`troubles` is as `score_troubles` gives it. `others_warned` is by month, of those with nothing planted."""

    customers: int
    troubles: pd.DataFrame
    others_warned: pd.Series


def open_history(workspace: Workspace) -> History:
    project, warehouse, assets = workspace.project, workspace.warehouse, monthly_assets(workspace.config)
    months = month_range(project.config.start_month, warehouse.month_of_alerts("alerts", None))
    freshness, inputs = Freshness(workspace, assets), Inputs()
    needed = [need.asset for asset in assets if asset.name == "alerts" for need in asset.needs if not need.back]
    if stale := [month for month in months if not all(freshness.current(name, month) for name in needed)]:
        raise MissingInputError(
            f"The evidence for {describe(stale)} is missing or out of date. Run `nudge run` first; it sends nothing."
        )
    for month in months:
        for file in (file for entry in warehouse.entries(month).values() for file in entry.files):
            inputs.setdefault((file.part, month), []).append(file)
    return History(project, months, Reader(workspace.con, warehouse.root, months[-1], inputs, EVERYONE))


def count_alerts(history: History, progress: Progress) -> pd.DataFrame:
    """For each month and rule, and for any warning, the `customers` it fires for and the `active` ones.

    `people` is the same in every month: the number that it fires for at least once.
    """
    con, project, fired, active = history.last.con, history.project, [], {}
    for month in history.months:
        progress(f"Trying the rules on {describe([month])}")
        reader = history.reader(month)
        rows = firing.fire_rules(con, project.rules, rule_sources(reader, project.config)).select(FIRED)
        fired.append(rows.append_column("month", pa.repeat(month, len(rows))))
        active[month] = len(reader.table("situation").filter("is_active"))
    return sql.query_frame(
        con,
        """
        WITH every AS (
            SELECT month, customer_id, rule FROM fired
            UNION SELECT month, customer_id, 'any warning' FROM fired WHERE kind = 'warning'
        ),
        counts AS (SELECT month, rule, count(*) AS customers FROM every GROUP BY ALL),
        people AS (SELECT rule, count(DISTINCT customer_id) AS people FROM every GROUP BY ALL)
        SELECT month, rule, coalesce(customers, 0) AS customers, active, coalesce(people, 0) AS people
        FROM months CROSS JOIN rules LEFT JOIN counts USING (month, rule) LEFT JOIN people USING (rule) ORDER BY ALL
        """,
        fired=pa.concat_tables(fired),
        months=pa.table({"month": list(active), "active": list(active.values())}),
        rules=pa.table({"rule": ["any warning", *(rule.id for rule in project.rules if rule.enabled)]}),
    )


def try_planted(
    history: History, seed: int, share: float, progress: Progress, kinds: Sequence[str] = tuple(planting.TROUBLES)
) -> Planted:
    """Plant in the last months of about `sample_size` customers, and make their evidence anew, in memory."""
    config, con = history.project.config, history.last.con
    buckets = first_buckets(config.sample_size / max(len(history.last.table("situation")), 1))
    sample = replace(history, last=replace(history.last, buckets=buckets))
    series = sample.last.window("series", YEAR).order("customer_id, month").df()
    truth = planting.plan_troubles(series, config.taxonomy, seed, share, kinds)
    troubled = truth.role != planting.UNTOUCHED
    if not troubled.any():
        return Planted(len(truth), pd.DataFrame(), pd.Series())
    rules = [rule for rule in history.project.rules if rule.kind == "warning" and rule.source == "evidence"]
    study = Study(config.alerts.rule_set, config.taxonomy, config.anomalies, config.seed)
    replay, fired, active = Replay(con, study, config.start_month, config.window_months), [], []
    for month in history.replayed:
        progress(f"Planting troubles in {describe([month])}")
        reader = sample.reader(month)
        replay.add(month, planting.plant(con, reader.table("enriched_transactions").to_arrow_table(), truth, month))
        if month in history.months[-planting.LONGEST_MONTHS :]:
            tables = replay.judge(reader.table("customers"), reader.table("feed_coverage")).tables
            sources = rule_sources(reader, config)
            sources = {name: replace(rows, tables={**rows.tables, **tables}) for name, rows in sources.items()}
            rows = firing.fire_rules(con, rules, sources).select(FIRED)
            fired.append(rows.append_column("month", pa.repeat(month, len(rows))))
            own = (
                f"SELECT {sql.literal(month)} AS month, customer_id FROM situation SEMI JOIN others USING (customer_id)"
            )
            active.append(
                sql.query(con, f"{own} WHERE is_active", situation=tables["situation"], others=truth[~troubled])
            )
    alerts = pa.concat_tables(fired)
    return Planted(
        len(truth),
        scoring.score_troubles(con, alerts, truth[troubled]),
        scoring.warned_by_month(con, alerts, pa.concat_tables(active)),
    )
