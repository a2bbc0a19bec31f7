"""The schedule and the sensor. Both ask for the months that are missing or out of date, as one run."""

from collections.abc import Callable
from datetime import date
from pathlib import Path
from typing import Any

import dagster as dg

from nudge_core.errors import NudgeError
from nudge_core.months import shift
from nudge_dagster.config import Project, load_project
from nudge_dagster.graph import range_tags
from nudge_dagster.pipeline.pending import pending_months
from nudge_dagster.pipeline.workspace import open_workspace
from nudge_dagster.sources.feeds import present_files
from nudge_dagster.sources.files import find_files
from nudge_dagster.sources.intake import signature
from nudge_dagster.storage.files import digest


class BusyError(NudgeError):
    """A run holds the warehouse, and a tick mustn't wait for it."""


def _refuse_to_wait() -> None:
    raise BusyError("A run is in progress.")


def _request(project: Project, before: date = date.max, key: str | None = None) -> dg.RunRequest | dg.SkipReason:
    with open_workspace(project, waiting=_refuse_to_wait) as workspace:
        months = [month for month in pending_months(workspace) if month < before]
    if not months:
        return dg.SkipReason("Every month that has ended and has data is up to date.")
    return dg.RunRequest(run_key=key, tags=range_tags(months[0], months[-1]))


def _watched(project: Project) -> str:
    config = project.config
    sources = [source for source in (*config.transactions, config.customers) if source]
    paths = [project.path, *(path for _, path in present_files(project).values())]
    paths += find_files(project.root, config.customers.path).values() if config.customers else []
    named = [*(location for source in sources for location in source.tables.values()), config.alerts.opt_outs]
    paths += [project.root / location for location in named if location]
    return digest([(path, signature(path)) for path in paths], project.calendar[-1:])


def build_schedule(path: Path, job: Any, name: Callable[[str], str], timezone: str) -> dg.ScheduleDefinition:
    @dg.schedule(
        name=name("monthly_schedule"),
        cron_schedule="0 6 1 * *",
        job=job,
        execution_timezone=timezone,
        description="On the first of each month, makes the month that ended and any that were missed.",
    )
    def monthly(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        project, this_month = load_project(path), shift(context.scheduled_execution_time.date(), 0)
        try:
            return _request(project, before=this_month)
        except BusyError:  # the run waits its turn, and then leaves alone whatever is current
            return dg.RunRequest(tags=range_tags(project.calendar[0], project.calendar[-1]))

    return monthly


def build_sensor(path: Path, job: Any, name: Callable[[str], str]) -> dg.SensorDefinition:
    @dg.sensor(
        name=name("source_files_sensor"),
        job=job,
        minimum_interval_seconds=60,
        description="When a source file or the configuration changes, recomputes the months that it affects.",
    )
    def source_files(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        project = load_project(path)
        state = _watched(project)
        if state == context.cursor:
            return dg.SkipReason("No file has changed.")
        try:
            request = _request(project, key=state)
        except BusyError as busy:
            return dg.SkipReason(str(busy))
        context.update_cursor(state)
        return request

    return source_files
