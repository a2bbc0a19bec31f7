"""`nudge explain`: one customer's segments, scores and rules. It only reads, so it needn't wait for a run."""

from datetime import date
from pathlib import Path
from typing import Any

import click
import duckdb
import pandas as pd
import pyarrow as pa

from nudge_core import sql
from nudge_core.alerts.firing import unmet_conditions
from nudge_core.alerts.rules import Rule
from nudge_core.errors import NudgeError
from nudge_core.months import label, month_range, shift
from nudge_dagster.assets.alerts import rule_sources
from nudge_dagster.config import Project, load_project
from nudge_dagster.pipeline.reader import Inputs, Reader
from nudge_dagster.storage.files import digest, private_folder, write_atomically
from nudge_dagster.storage.warehouse import EVERYONE, Warehouse

PROFILES = {
    "Peer group": ("segments", "segment_profiles"),
    "RFM segment": ("rfm_segments", "rfm_profiles"),
    "Lifestyle": ("lifestyle_segments", "lifestyle_profiles"),
}
SCORES_SHOWN = 6


def _open_month(con: sql.Connection, project: Project, month: date | None) -> Reader:
    warehouse = Warehouse(project.warehouse)
    month = warehouse.month_of_alerts("alerts", month)
    inputs: Inputs = {}
    for stored in month_range(shift(month, 1 - project.config.window_months), month):
        for entry in warehouse.entries(stored).values():
            warehouse.require_intact(stored, entry)
            for file in entry.files:
                inputs.setdefault((file.part, stored), []).append(file)
    return Reader(con, warehouse.root, month, inputs, EVERYONE)


def explain_customer(config: Path | None, customer: str, month: date | None, html: str | None) -> None:
    project, customer = load_project(config), customer.strip()
    with sql.connect() as con:
        reader = _open_month(con, project, month)

        def own(table: str) -> pd.DataFrame:
            return reader.table(table).filter(f"customer_id = {sql.literal(customer)}").df()

        if own("situation").empty:
            raise NudgeError(
                f"Customer {customer!r} has no transactions in the window that ends in {label(reader.month)}."
            )
        segments = {
            title: reader.frame(profiles).set_index("segment").name[found.segment[0]] + f" (segment {found.segment[0]})"
            for title, (table, profiles) in PROFILES.items()
            if reader.has(profiles) and not (found := own(table)).empty
        }
        alerts = own("alerts").set_index("rule")
        sources = {name: rows.run(con) for name, rows in rule_sources(reader, project.config, customer).items()}
        verdicts = {rule.id: _verdict(con, rule, alerts, sources) for rule in project.rules}
        _print(f"Customer {customer}, {label(reader.month)}", segments, own("anomaly_scores"), alerts, verdicts)
        if html is not None:
            from nudge_dagster.reporting.pages import customer_page

            default = private_folder(project.warehouse / "explained") / f"{label(reader.month)}-{digest(customer)}.html"
            path = Path(html) if html else default
            page = customer_page(reader, project.config, customer, segments, alerts.reset_index(), verdicts)
            write_atomically(path.absolute(), page.encode())
            click.echo(f"\nDrawn in {path}")


def _figure(value: Any) -> str:
    return "unknown" if value is None else f"{value:,.2f}" if isinstance(value, float) else str(value)


def _verdict(con: sql.Connection, rule: Rule, alerts: pd.DataFrame, sources: dict[str, pa.Table]) -> str:
    if rule.id in alerts.index:
        status, reason = alerts.loc[rule.id, ["status", "status_reason"]]
        return f"fired, {status}" + ("" if pd.isna(reason) else f": {reason}")
    if not rule.enabled:
        return "switched off"
    try:
        cases = unmet_conditions(con, rule, sources)
    except duckdb.BinderException:
        return "did not fire; it now asks for a figure that this month was made without"
    if cases is None:
        return f"did not fire: no {rule.source.replace('_', ' ')}"
    if not all(cases):
        return "would fire now, but the rules have changed since this month was made"
    needs = [
        first.condition + " (" + ", ".join(f"{name} is {_figure(value)}" for name, value in first.values.items()) + ")"
        for first, *_ in cases
    ]
    return "did not fire: needs " + "; or ".join(dict.fromkeys(needs))


def _print(
    title: str, segments: dict[str, str], scores: pd.DataFrame, alerts: pd.DataFrame, verdicts: dict[str, str]
) -> None:
    click.secho(title, bold=True)
    for kind, name in segments.items():
        click.echo(f"  {kind}: {name}")
    click.secho("\nScores (* is past its threshold)", bold=True)
    scores = scores.sort_values(["detector", "score", "variable"], ascending=[True, False, True])
    for row in scores.groupby("detector").head(SCORES_SHOWN).itertuples():
        mark = "*" if row.is_anomaly else " "
        click.echo(f"{mark} {row.detector:<17}{row.variable:<24}{row.score:>9.2f}  threshold {row.threshold:.2f}")
    click.secho("\nRules", bold=True)
    for rule in [*alerts.sort_values("rank").index, *(rule for rule in verdicts if rule not in alerts.index)]:
        click.echo(f"  {rule}: {verdicts.get(rule, 'fired, but is no longer a rule')}")
        if rule in alerts.index:
            click.echo(click.wrap_text(alerts.message[rule], 110, "      ", "      "))
