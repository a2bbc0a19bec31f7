"""`nudge run` and `nudge deliver`: the Dagster jobs, in this process."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import click
from filelock import FileLock

from nudge_core.errors import ConfigError, NudgeError, SourceError
from nudge_core.months import describe, label, month_range
from nudge_dagster.cli.instance import dagster_home
from nudge_dagster.config import Project, load_project
from nudge_dagster.pipeline.pending import pending_months
from nudge_dagster.pipeline.workspace import open_workspace, storage_errors
from nudge_dagster.storage.warehouse import Warehouse

SKIPPED_WITHOUT = {
    "merchant": "recurring payments and duplicate charges",
    "instrument": "the card rules",
}


def _open_job(project: Project, job: str) -> tuple[Any, Any]:
    """A job, and the Dagster instance to run it in."""
    import dagster as dg

    from nudge_dagster.factory import build_definitions

    home = dagster_home(project)
    definition = build_definitions(project.path, progress=click.echo).resolve_job_def(job)
    with FileLock(home / "setup.lock"):  # two processes can't both create the instance's tables
        return definition, dg.DagsterInstance.from_config(str(home))


def _open_main_job(project: Project) -> tuple[Any, Any]:
    """With all that its run will import. That takes seconds, and can use the time in which DuckDB reads a new file."""
    for module in ("nudge_core.numeric.kernels", "matplotlib.figure", "matplotlib.backends.backend_svg", "jinja2"):
        import_module(module)
    from nudge_dagster.factory import MAIN_JOB

    return _open_job(project, MAIN_JOB)


def _execute(
    project: Project, opened: Callable[[], tuple[Any, Any]], tags: dict[str, str], ops: dict[str, Any]
) -> list[str]:
    """Run a job, and give the warnings of its checks. A failure is raised as its sentence."""
    from sqlalchemy.exc import OperationalError

    run_config = {"ops": ops, "loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
    try:
        definition, instance = opened()
        with instance:
            result = definition.execute_in_process(run_config, instance, raise_on_error=False, tags=tags)
    except OperationalError as error:
        raise NudgeError(f"Dagster can't write its history in {dagster_home(project)}: {error.orig}.") from None
    for event in result.get_step_failure_events():
        failure = event.step_failure_data
        if failure.error and failure.error.cls_name == "DagsterExecutionInterruptedError":
            raise NudgeError("Interrupted. What was finished is kept; run it again for the rest.")
        said = failure.user_failure_data and failure.user_failure_data.description
        raise NudgeError(said or f"The run failed:\n{failure.error}")
    return [check.description for check in result.get_asset_check_evaluations() if check.description]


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
    ahead = ThreadPoolExecutor(1)
    opening = cache(lambda: ahead.submit(_open_main_job, project))

    def say(line: str) -> None:
        click.echo(line)
        opening()

    with ahead, open_workspace(project, say) as workspace:
        newest = workspace.staging.last_month()
        if newest is None and not last and not workspace.warehouse.months():
            raise SourceError(
                f"No row is dated in a month from {label(project.config.start_month)} that has ended. "
                "`nudge check` shows the months in the files."
            )
        if first:
            last = last or max(newest or first, first)
        months = sorted({*pending_months(workspace, last), *(month_range(first, last) if first and last else [])})
        if months:
            opening()
    if not months:
        click.echo("Everything is up to date.")
        return

    from nudge_dagster.graph import range_tags

    with storage_errors(project.root):
        warnings = _execute(project, opening().result, range_tags(months[0], months[-1], first), {})
    click.echo(f"Made {describe(months)} in {time.perf_counter() - started:.0f} s.")
    for line in (*warnings, *_summary(project, months[-1])):
        click.echo(line)


def _summary(project: Project, month: date) -> list[str]:
    warehouse = Warehouse(project.warehouse)
    entries = warehouse.entries(month)
    ingested, alerts = entries["transactions"].facts, entries["alerts"].facts
    lines = [
        f"{label(month)}: {ingested['volume']['rows']:,} transactions of "
        f"{ingested['volume']['customers']:,} customers, "
        f"{sum(entries['rejected_rows'].facts['reasons'].values()):,} rows rejected; "
        f"{sum(alerts['by_status'].values()):,} alerts fired, {alerts['by_status'].get('selected', 0):,} selected."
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


def run_delivery(config: Path | None, month: date | None, file_format: str | None) -> None:
    from nudge_dagster.delivery.job import DELIVERY_JOB

    settings = {"month": month and label(month), "format": file_format}
    project = load_project(config)
    _execute(project, lambda: _open_job(project, DELIVERY_JOB), {}, {"deliver": {"config": settings}})
