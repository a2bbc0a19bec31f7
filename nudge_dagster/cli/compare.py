"""`nudge compare`: who would gain or lose which alert under another configuration."""

from datetime import date
from pathlib import Path

import click
import pandas as pd

from nudge_core import sql
from nudge_core.alerts.difference import CHANGES, differences
from nudge_core.errors import ConfigError
from nudge_core.months import label
from nudge_core.reporting.terminal import text_table
from nudge_dagster.config import load_project
from nudge_dagster.delivery.trial import trial_alerts
from nudge_dagster.storage.warehouse import Warehouse


def compare_with(config: Path | None, other_config: Path, month: date | None, examples: int) -> None:
    live, other = load_project(config), load_project(other_config)
    warehouse = Warehouse(live.warehouse)
    month = warehouse.month_of_alerts("alerts", month)
    if month not in other.calendar:
        raise ConfigError(f"{label(month)} is outside start_month and end_month in {other.path.name}.")
    with warehouse.locked(lambda: click.echo("Waiting for another run to finish")):
        sides = [trial_alerts(live, each, month, lambda line: click.echo(line, err=True)) for each in (live, other)]
        warehouse.scratch.rmdir()
    with sql.connect() as con:
        found = differences(con, *sides).to_pandas()
    changed = found[found.change.notna()]
    click.secho(
        f"{label(month)}: {found.live_message.count():,} alerts as things are, {found.other_message.count():,} under "
        f"{other.path.name}. {changed.customer_id.nunique():,} customers would notice.",
        bold=True,
    )
    if len(changed):
        rows = [
            [rule, int(own.live_message.count()), int(own.other_message.count())]
            + [int((own.change == change).sum()) for change in CHANGES]
            for rule, own in found[found.rule.isin(changed.rule)].groupby("rule")
        ]
        click.echo(f"\n{text_table(['rule', 'now', 'other', *CHANGES], rows)}")
    for alert in (
        changed.sort_values(["rule", "change"], kind="stable").groupby(["rule", "change"]).head(examples).itertuples()
    ):
        cause = {"gained": f" (now, {alert.cause})", "lost": f" ({alert.cause})"}.get(str(alert.change), "")
        click.echo(f"\n{alert.rule}, {alert.change}: customer {alert.customer_id}{cause}")
        for sign, message in (("-", alert.live_message), ("+", alert.other_message)):
            if pd.notna(message):
                click.echo(click.wrap_text(str(message), 100, f"  {sign} ", "    "))
