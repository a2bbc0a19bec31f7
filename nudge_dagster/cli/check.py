"""`nudge check`: how the sources read, without touching the project."""

from collections import Counter
from decimal import Decimal
from pathlib import Path

import click

from nudge_core import sql
from nudge_core.errors import FeedError, SourceError
from nudge_core.ingest.feed import USUAL_MONTHS, Volume, measure_volume
from nudge_core.ingest.repeats import accepted_rows, disagreeing_files
from nudge_core.months import label, month_range
from nudge_dagster.assets.ingest import set_aside
from nudge_dagster.checks import describe_unmapped, unmapped_categories
from nudge_dagster.config import Project, load_project
from nudge_dagster.pipeline.workspace import preview_workspace
from nudge_dagster.sources.catalog import Staged
from nudge_dagster.sources.faults import month_fault
from nudge_dagster.sources.opt_outs import read_opt_outs
from nudge_dagster.sources.staging import Staging


def check_sources(config: Path | None) -> None:
    project = load_project(config)
    with preview_workspace(project) as workspace:
        staging = workspace.staging
        _show_readings("Transactions", staging.transactions)
        if errors := [file.error for file in staging.transactions if file.error]:
            raise SourceError("\n".join(errors))
        faults = _show_months(project, staging)
        _show_readings("Customers", staging.customers)
        if project.config.enrichment.overrides:
            click.echo(f"Overrides: {len(workspace.overrides):,}")
        if project.config.alerts.opt_outs:
            click.echo(f"Opt-outs: {len(read_opt_outs(workspace.con, project)):,}")
    if faults:
        raise FeedError("\n".join(faults))
    click.echo("The sources are ready for `nudge run`.")


def _show_readings(title: str, files: list[Staged]) -> None:
    """Files that read alike are shown once."""
    alike: dict[str, list[Staged]] = {}
    for file in files:
        if file.is_present and not file.error:
            lines = (f"  {field:<15} {' '.join(how.split())[:100]}" for field, how in file.how.items())
            proposal = [f"  Going by the headers, `columns` may need: {file.proposal}"] if file.proposal else []
            alike.setdefault("\n".join([file.layout, *lines, *proposal]), []).append(file)
    for reading, group in alike.items():
        rows = sum(totals.rows for file in group for totals in file.months.values())
        names = group[0].name + (f" and {len(group) - 1} more" if len(group) > 1 else "")
        click.echo(f"{title}: {rows:,} rows in {names}; {reading}")
    if gone := [file for file in files if not file.is_present]:
        click.echo(f"{title}: the rows of {len(gone):,} archived or overwritten files are kept in the warehouse.")


def _show_months(project: Project, staging: Staging) -> list[str]:
    """Print each month's totals, and give the reasons for which a run would stop."""
    config, con = project.config, staging.con
    if not staging.parts:
        return ["The files have no rows."]
    volumes: list[Volume] = []
    faults, reasons, names, total = [], Counter[str](), set[str](), Decimal(0)
    click.echo(f"\n{'month':<8}{'accepted':>12}{'rejected':>10}{'customers':>11}{'money in':>20}{'money out':>20}")
    for month in month_range(config.start_month, max(staging.parts)):
        source = staging.month(month)
        if month not in project.calendar and not source.parts:
            continue
        staging.require_intact(source)
        rows = source.rows(con)
        rejected = con.from_arrow(set_aside(con, staging, month)(con, rows))
        accepted = accepted_rows(rows, rejected)
        volume, why = (
            measure_volume(con, accepted),
            dict(rejected.aggregate("reason, count(*)").fetchall()),
        )
        money = sql.query_row(
            con,
            """SELECT coalesce(sum(greatest(amount, 0)), 0) AS in, coalesce(sum(least(amount, 0)), 0) AS out
               FROM accepted""",
            accepted=accepted,
        )
        has_ended = month in project.calendar
        disagreeing = disagreeing_files(con, rows) if "repeated_export" in why else []
        fault = month_fault(staging, source, volume, volumes[-USUAL_MONTHS:], why, disagreeing) if has_ended else None
        note = "  would be stopped" if fault else "" if has_ended else "  hasn't ended"
        click.echo(
            f"{label(month):<8}{volume.rows:>12,}{sum(why.values()):>10,}{volume.customers:>11,}"
            f"{money['in']:>20,}{money['out']:>20,}{note}"
        )
        faults += [fault] if fault else []
        volumes += [] if fault else [volume]
        reasons.update(why)
        names.update(unmapped_categories(accepted))
        total += money["in"] + money["out"]
    click.echo(f"Signed sum of the accepted rows: {total:,}")
    if reasons:
        click.echo("Rejected: " + ", ".join(f"{count:,} {reason}" for reason, count in sorted(reasons.items())))
    if names:
        click.echo(describe_unmapped(sorted(names)))
    click.echo()
    return faults
