"""`nudge run` and `nudge deliver`: the Dagster jobs, in this process."""

import time
from datetime import date
from pathlib import Path
from typing import Any

import click

from nudge_core.errors import ConfigError, NudgeError, SourceError
from nudge_core.months import describe, label, month_range
from nudge_dagster.assets import monthly_assets
from nudge_dagster.cli.instance import close_killed_runs
from nudge_dagster.cli.progress import progress_bar, say
from nudge_dagster.config import Project, load_project
from nudge_dagster.pipeline.making import Maker
from nudge_dagster.pipeline.plan import due_assets, last_month, with_dependants
from nudge_dagster.pipeline.workspace import open_workspace
from nudge_dagster.storage.warehouse import Warehouse

SKIPPED_WITHOUT = {
    "merchant": "recurring payments and duplicate charges",
    "instrument": "the card rules",
    "balance": "balances, upcoming payments and the cash forecast",
}


def _require_in_calendar(project: Project, month: date) -> None:
    config = project.config
    if month < config.start_month or month > (config.end_month or month):
        raise ConfigError(f"{label(month)} is outside start_month and end_month in {project.path.name}.")
    if month not in project.calendar:
        raise ConfigError(f"{label(month)} hasn't ended, so it can't be treated as a whole month.")


def run_months(config: Path | None, first: date | None = None, last: date | None = None) -> None:
    """Make `first` to `last` again, and whatever is missing or out of date before them."""
    started, project = time.perf_counter(), load_project(config)
    for month in filter(None, (first, last)):
        _require_in_calendar(project, month)
    if first and last and last < first:
        raise ConfigError("--to is before --from.")
    close_killed_runs(project)
    with open_workspace(project, say) as workspace:
        maker, newest = Maker(workspace, monthly_assets(project.config)), last_month(workspace)
        if not (last := last or max(filter(None, (newest, first)), default=None)):
            raise SourceError(
                f"No row is dated in a month from {label(project.config.start_month)} that has ended. "
                "`nudge check` shows the months in the files."
            )
        forced = month_range(first, last) if first else []
        months = [
            m for m in month_range(project.config.start_month, last) if m in forced or due_assets(maker.freshness, m)
        ]
        if not months:
            click.echo("Everything is up to date.")
            return
        warnings = _make(maker, months, forced)
    click.echo(f"Made {describe(months)} in {time.perf_counter() - started:.0f} s.")
    for line in (*dict.fromkeys(warnings), *_summary(project, months[-1])):
        click.echo(line)


def _make(maker: Maker, months: list[date], forced: list[date]) -> list[str]:
    """A run for each month. A failure is reported once, and holds back only what can't do without its result."""
    import dagster as dg

    from nudge_dagster.cli.jobs import open_jobs
    from nudge_dagster.factory import MAIN_JOB
    from nudge_dagster.graph import REUSE

    workspace, failures = maker.workspace, dict[str, str]()
    _ = workspace.mapper  # an unreachable scheduler is named before any work
    plan = {month: list(maker.assets) if month in forced else due_assets(maker.freshness, month) for month in months}
    with open_jobs(workspace.project, maker) as jobs, progress_bar("Assets", sum(map(len, plan.values()))) as advance:
        maker.on_made = advance
        for position, month in enumerate(months, start=1):
            held_back = with_dependants(maker.freshness, failures, is_strict=True)
            if keys := [dg.AssetKey(name) for name in plan[month] if name not in held_back]:
                say(f"Making {label(month)} ({position} of {len(months)})")
                tags = {} if month in forced else {REUSE: "true"}
                failures |= jobs.run(MAIN_JOB, tags=tags, partition_key=str(month), asset_selection=keys)
            if "rejected_rows" in failures or "transactions" in failures:
                break
    if failures:
        raise NudgeError("\n".join(dict.fromkeys(failures.values())))
    return jobs.warnings


def _summary(project: Project, month: date) -> list[str]:
    warehouse = Warehouse(project.warehouse)
    entries = warehouse.entries(month)
    ingested, alerts = entries["transactions"].facts, entries["alerts"].facts
    lines = [
        f"{label(month)}: {ingested['volume']['rows']:,} transactions of "
        f"{ingested['volume']['customers']:,} customers, "
        f"{sum(entries['rejected_rows'].facts['reasons'].values()):,} rows rejected; "
        f"{sum(alerts['by_status'].values()):,} alerts fired, "
        f"{sum(entries['outbox'].facts['by_rule'].values()):,} in the outbox."
    ]
    absent = ingested["absent_columns"].split(", ")
    absent = absent if "description" in absent else [column for column in absent if column != "merchant"]
    skipped = [f"{what} (no {column} column)" for column, what in SKIPPED_WITHOUT.items() if column in absent]
    if not entries["anomaly_scores"].facts["customers_with_income"]:
        skipped.append("the rules about income (no income)")
    if not entries["customers"].facts["has_demographics"]:
        skipped.append("demographics (no customers file)")
    lines += [f"Skipped: {'; '.join(skipped)}."] if skipped else []
    return [*lines, f"Tables: {warehouse.database}", f"Report: {warehouse.report(month)}"]


def run_delivery(config: Path | None, settings: dict[str, Any]) -> None:
    from nudge_dagster.cli.jobs import open_jobs
    from nudge_dagster.delivery.job import DELIVERY_JOB

    with open_jobs(load_project(config)) as jobs:
        for said in jobs.run(DELIVERY_JOB, {"ops": {"deliver": {"config": settings}}}).values():
            raise NudgeError(said)
