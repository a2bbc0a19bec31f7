"""The commands around a delivery: see it first, hold part of it back, send it, and try other rules."""

from contextlib import AbstractContextManager
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from nudge_core.months import label
from nudge_dagster.cli.options import config_option, month_option

if TYPE_CHECKING:
    from nudge_dagster.pipeline.workspace import Workspace

latest_month_option = month_option("--month", help="Default: the latest month with alerts.")


def _workspace(config: Path | None) -> AbstractContextManager[Workspace]:
    from nudge_dagster.config import load_project
    from nudge_dagster.pipeline.workspace import open_workspace

    return open_workspace(load_project(config), lambda line: click.echo(line, err=True))


@click.command()
@latest_month_option
@click.option("--format", "file_format", type=click.Choice(["jsonl", "csv"]), help="Export a file in this format.")
@click.option("--dry-run", "is_dry", is_flag=True, help="Say what would be sent. Send and record nothing.")
@click.option("--list", "is_listed", is_flag=True, help="In a dry run, print every alert instead of the summary.")
@click.option(
    "--as-of",
    type=click.DateTime(["%Y-%m-%d"]),
    metavar="YYYY-MM-DD",
    help="In a dry run, judge expiry as on this day.",
)
@click.option("--retry-refused", is_flag=True, help="Also send the alerts that the webhook refused before.")
@config_option
def deliver(
    month: date | None,
    file_format: str | None,
    is_dry: bool,
    is_listed: bool,
    as_of: datetime | None,
    retry_refused: bool,
    config: Path | None,
) -> None:
    """Export or post the alerts of the outbox that haven't been sent."""
    if is_dry:
        from nudge_dagster.delivery.dry_run import dry_run

        with _workspace(config) as workspace:
            found = dry_run(workspace, month, as_of.date() if as_of else None, retry_refused)
        click.echo(found.listing() if is_listed else found.summary())
        return
    if is_listed or as_of:
        raise click.UsageError("--list and --as-of are for --dry-run.")
    from nudge_dagster.cli.run import run_delivery

    run_delivery(config, {"month": month and label(month), "format": file_format, "retry_refused": retry_refused})


@click.command()
@click.option("--alert", metavar="ALERT_ID", help="This one alert.")
@click.option("--rule", help="This rule's alerts; with --customer, theirs alone.")
@click.option("--customer", help="This customer's alerts.")
@click.option("--reason", default="", help="Why. It is kept in records/decisions.json.")
@click.option("--release", is_flag=True, help="Undo an earlier withholding.")
@latest_month_option
@config_option
def withhold(
    alert: str | None,
    rule: str | None,
    customer: str | None,
    reason: str,
    release: bool,
    month: date | None,
    config: Path | None,
) -> None:
    """Hold back an alert, a rule or a customer for a month. Alone, list what is withheld."""
    from nudge_dagster.delivery import withholding

    if alert and (rule or customer):
        raise click.UsageError("--alert can't be combined with --rule or --customer.")
    if (reason or release) and not (alert or rule or customer):
        raise click.UsageError("Name an --alert, a --rule or a --customer.")
    with _workspace(config) as workspace:
        if alert or rule or customer:
            click.echo(withholding.withhold(workspace, month, reason, alert, rule or None, customer or None, release))
        else:
            click.echo(withholding.list_withheld(workspace, month))


@click.command()
@click.option("--reason", required=True, help="Why the month is right. It is kept in records/decisions.json.")
@latest_month_option
@config_option
def accept(reason: str, month: date | None, config: Path | None) -> None:
    """Let a month that tripped the brake be delivered."""
    from nudge_dagster.delivery import withholding

    with _workspace(config) as workspace:
        click.echo(withholding.accept(workspace, month, reason))


@click.command()
@click.argument("other", metavar="OTHER.toml", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@latest_month_option
@click.option("--examples", default=2, show_default=True, type=click.IntRange(0), help="For each rule and change.")
@config_option
def compare(other: Path, month: date | None, examples: int, config: Path | None) -> None:
    """Show who would gain or lose which alert under an edited copy of nudge.toml. It changes nothing."""
    from nudge_dagster.cli.compare import compare_with

    compare_with(config, other, month, examples)


COMMANDS = (deliver, withhold, accept, compare)
