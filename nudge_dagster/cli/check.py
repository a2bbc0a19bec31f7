"""`nudge check`: how the sources read, without touching the project."""

import tempfile
from collections import Counter
from decimal import Decimal
from pathlib import Path

import click

from nudge_core import sql
from nudge_core.errors import FeedError, SourceError
from nudge_core.ingest.feed import USUAL_MONTHS, Volume, measure_volume
from nudge_core.ingest.transactions import accepted_rows, no_rows, rejected_rows
from nudge_core.months import label, month_range, parse_month
from nudge_dagster.checks import describe_unmapped, month_fault
from nudge_dagster.config import Project, load_project
from nudge_dagster.sources.opt_outs import read_opt_outs
from nudge_dagster.sources.parsing import Staged
from nudge_dagster.sources.staging import Staging
from nudge_dagster.storage.engine import open_engine
from nudge_dagster.storage.files import parquet_scan


def check_sources(config: Path | None) -> None:
    project = load_project(config)
    with (
        tempfile.TemporaryDirectory(prefix="nudge-check-") as scratch,
        open_engine(Path(scratch), project.config.scale.memory_limit) as con,
    ):
        staging = Staging(project, con, Path(scratch) / "staged", lambda _: None)
        _show_readings("Transactions", staging.transactions)
        if errors := [file.error for file in staging.transactions if file.error]:
            raise SourceError("\n".join(errors))
        faults = _show_months(project, staging)
        _show_readings("Customers", staging.customers)
        if project.config.alerts.opt_outs:
            click.echo(f"Opt-outs: {len(read_opt_outs(con, project)):,}")
    if faults:
        raise FeedError("\n".join(faults))
    click.echo("The sources are ready for `nudge run`.")


def _show_readings(title: str, files: list[Staged]) -> None:
    """Files that read alike are shown once."""
    alike: dict[str, list[Staged]] = {}
    for file in files:
        if not file.error:
            lines = (f"  {field:<15} {' '.join(how.split())[:100]}" for field, how in file.how.items())
            alike.setdefault("\n".join([f"{file.layout}", *lines]), []).append(file)
    for reading, group in alike.items():
        rows = sum(totals["rows"] for file in group for totals in file.months.values())
        names = group[0].name + (f" and {len(group) - 1} more" if len(group) > 1 else "")
        click.echo(f"{title}: {rows:,} rows in {names}; {reading}")


def _show_months(project: Project, staging: Staging) -> list[str]:
    """Print each month's totals, and give the reasons for which a run would stop."""
    config, con = project.config, staging.con
    seen = [parse_month(month) for file in staging.transactions for month in file.months]
    if not seen:
        return ["The files have no rows."]
    volumes: list[Volume] = []
    faults, reasons, total = [], Counter[str](), Decimal(0)
    click.echo(f"\n{'month':<8}{'accepted':>12}{'rejected':>10}{'customers':>11}{'money in':>20}{'money out':>20}")
    for month in month_range(config.start_month, max(seen)):
        files = staging.files_of(month)
        if month not in project.calendar and not files:
            continue
        paths = staging.paths(files, month)
        rows = con.sql(f"FROM {parquet_scan(paths)}" if paths else no_rows(config.transactions))
        rejected = con.from_arrow(rejected_rows(con, rows, month in config.feed.accept))
        accepted = accepted_rows(rows, rejected)
        volume, why = (
            measure_volume(con, accepted, config.taxonomy),
            dict(rejected.aggregate("reason, count(*)").fetchall()),
        )
        money = sql.query_row(
            con,
            """SELECT coalesce(sum(greatest(amount, 0)), 0) AS in, coalesce(sum(least(amount, 0)), 0) AS out
               FROM accepted""",
            accepted=accepted,
        )
        has_ended = month in project.calendar
        fault = month_fault(month, files, volume, volumes[-USUAL_MONTHS:], why, config.feed) if has_ended else None
        note = "  would be stopped" if fault else "" if has_ended else "  hasn't ended"
        click.echo(
            f"{label(month):<8}{volume.rows:>12,}{sum(why.values()):>10,}{volume.customers:>11,}"
            f"{money['in']:>20,}{money['out']:>20,}{note}"
        )
        faults += [fault] if fault else []
        volumes += [] if fault else [volume]
        reasons.update(why)
        total += money["in"] + money["out"]
    click.echo(f"Signed sum of the accepted rows: {total:,}")
    if reasons:
        click.echo("Rejected: " + ", ".join(f"{count:,} {reason}" for reason, count in sorted(reasons.items())))
    if names := {name for file in staging.transactions for t in file.months.values() for name in t["unmapped"] or []}:
        click.echo(describe_unmapped(sorted(names)))
    click.echo()
    return faults
