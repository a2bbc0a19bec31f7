"""The commands and their options."""

import gc
import os
from datetime import date
from pathlib import Path
from typing import Any

import click

from nudge_core.errors import NudgeError
from nudge_dagster.cli.backtest import backtest
from nudge_dagster.cli.launch import COMMANDS
from nudge_dagster.cli.options import config_option, month_option
from nudge_dagster.cli.process import tune_process


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        """A user's mistake is a sentence, not a traceback."""
        try:
            return super().invoke(ctx)
        except NudgeError as error:
            raise click.ClickException(str(error)) from None
        except (PermissionError, NotADirectoryError, FileExistsError, IsADirectoryError) as error:
            raise click.ClickException(f"{error.filename}: {error.strerror}.") from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="nudge")
@config_option
def main(config: Path | None) -> None:
    """Turn a bank's transactions into personal savings alerts."""
    os.umask(0o077)  # everything that nudge writes is about customers


for command in (*COMMANDS, backtest):
    main.add_command(command)


def launch() -> None:
    """The process's entry point."""
    tune_process()
    try:
        main(prog_name="nudge")
    finally:
        gc.freeze()


@main.command()
@click.option("--customers", default=2_679, show_default=True, type=click.IntRange(1))
@click.option("--months", default=18, show_default=True, type=click.IntRange(1, 240))
@click.option("--seed", default=0, show_default=True, type=click.IntRange(0))
@click.option("--folder", default="nudge-demo", show_default=True, type=click.Path(file_okay=False, path_type=Path))
def demo(customers: int, months: int, seed: int, folder: Path) -> None:
    """Make a synthetic bank, run its months and show some alerts."""
    from nudge_dagster.cli.demo import run_demo

    run_demo(folder, customers, months, seed)


@main.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
def init(folder: Path) -> None:
    """Start a project: a commented nudge.toml and the Dagster files."""
    from nudge_dagster.cli.scaffold import start_project

    start_project(folder)
    click.echo(f"Wrote {folder / 'nudge.toml'}. Put your files in {folder / 'transactions'}, set start_month, then:")
    click.echo(f"  cd {folder} && nudge check && nudge run")


@main.command()
@config_option
def check(config: Path | None) -> None:
    """Read the sources and say what was found, without writing."""
    from nudge_dagster.cli.check import check_sources

    check_sources(config)


@main.command()
@month_option("--month", help="Make this month again, after any earlier ones that it lacks.")
@month_option("--from", "first", help="Make every month from this one again.")
@month_option("--to", "last", help="Stop at this month.")
@config_option
def run(month: date | None, first: date | None, last: date | None, config: Path | None) -> None:
    """Make the months that are missing or out of date, oldest first."""
    if month and (first or last):
        raise click.UsageError("--month can't be combined with --from or --to.")
    from nudge_dagster.cli.run import run_months

    run_months(config, month or first, month or last)


@main.command()
@click.option("--port", default=3000, show_default=True, type=click.IntRange(1, 65535))
@config_option
def ui(port: int, config: Path | None) -> None:
    """Open the Dagster UI with its daemon, on loopback."""
    from nudge_dagster.cli.instance import serve_ui

    serve_ui(config, port)


@main.command()
@click.argument("customer")
@month_option("--month", help="Default: the latest month with alerts.")
@click.option(
    "--html",
    is_flag=False,
    flag_value="",
    metavar="[FILE]",
    help="Also write the customer's page.",
)
@click.option("--technical", is_flag=True, help="Also print the detectors' scores and the unmet SQL conditions.")
@config_option
def explain(customer: str, month: date | None, html: str | None, technical: bool, config: Path | None) -> None:
    """Show a customer's messages, the payments behind them, and why the other rules didn't fire."""
    from nudge_dagster.cli.explain import explain_customer

    explain_customer(config, customer, month, html, technical)


@main.command()
@click.argument("file")
@config_option
def withdraw(file: str, config: Path | None) -> None:
    """Remove the stored rows of a source file. Moving the file away doesn't."""
    from nudge_dagster.cli.withdraw import withdraw_file

    withdraw_file(config, file)


@main.command()
@click.argument("customer")
@config_option
def forget(customer: str, config: Path | None) -> None:
    """Erase a customer from all that nudge holds, for good."""
    from nudge_dagster.config import load_project
    from nudge_dagster.privacy.erasure import forget_customer

    changed = forget_customer(load_project(config), customer.strip(), click.echo)
    click.echo(
        f"Erased from {changed} files, and left out of every later read."
        if changed
        else "nudge holds nothing under that id. It will be left out of every later read."
    )
    click.echo("The reports were removed; `nudge run` draws them again.")
    click.echo("Your source files, and copies made outside the project, are yours to clear.")
