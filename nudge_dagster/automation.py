"""The schedule and the sensor. Both ask for a run for each month that has something to do, of just those assets."""

from collections.abc import Callable, Sequence
from datetime import date
from pathlib import Path
from typing import Any
from uuid import uuid4

import dagster as dg

from nudge_core.errors import SourceError
from nudge_core.months import month_range, shift
from nudge_dagster.assets import monthly_assets
from nudge_dagster.config import Project, load_project
from nudge_dagster.graph import NEEDS_MENDING, REUSE
from nudge_dagster.pipeline.freshness import Freshness
from nudge_dagster.pipeline.plan import due_assets, last_month
from nudge_dagster.pipeline.workspace import preview_workspace
from nudge_dagster.run_order import BATCH
from nudge_dagster.sources.catalog import catalog_path
from nudge_dagster.sources.files import find_files
from nudge_dagster.sources.origins import LocalFile, find_origins
from nudge_dagster.storage.files import digest
from nudge_dagster.storage.warehouse import Warehouse

STATE = "nudge/files"
MAX_ATTEMPTS = 3
UP_TO_DATE = "Every month that has ended and has data is up to date."


def _requests(project: Project, prefix: Sequence[str], tags: dict[str, str], before: date) -> list[dg.RunRequest]:
    """They end with the first month that an unreadable file stops."""
    requests, tags = [], {**tags, REUSE: "true", BATCH: uuid4().hex}
    with preview_workspace(project) as workspace:
        freshness, last = Freshness(workspace, monthly_assets(project.config)), last_month(workspace)
        for month in month_range(project.config.start_month, min(last, shift(before, -1))) if last else []:
            if due := due_assets(freshness, month):
                keys = [dg.AssetKey([*prefix, name]) for name in due]
                requests.append(
                    dg.RunRequest(f"{tags[BATCH]} {month}", partition_key=str(month), asset_selection=keys, tags=tags)
                )
            try:
                workspace.staging.month(month)
            except SourceError:
                break
    return requests


def _signature(path: Path) -> list[int]:
    return LocalFile(path).signature if path.exists() else []


def _watched(project: Project) -> str:
    """Never the same again once a file has been touched, even if it is put back as it was."""
    config = project.config
    sources = [source for source in (*config.transactions, config.customers) if source]
    files = [(name, origin.signature) for source in sources for name, origin in find_origins(project, source).items()]
    paths = [project.path]
    named = [location for s in sources for location in s.tables.values()]
    paths += [project.root / location for location in (*named, *project.side_files)]
    paths += find_files(project.root, config.alerts.feedback).values() if config.alerts.feedback else []
    paths += sorted(project.records.rglob("[!.]*.*"))  # a delivery or a decision shows in the alerts and the report
    versions = [asset.version for asset in monthly_assets(config)]
    return digest(files, [(path, _signature(path)) for path in paths], project.calendar[-1:], versions)


def _runs_for(context: dg.SensorEvaluationContext, state: str) -> list[dg.DagsterRun]:
    try:
        instance = context.instance
    except dg.DagsterInvariantViolationError:  # a context that was built by hand may have none
        return []
    return [record.dagster_run for record in instance.get_run_records(dg.RunsFilter(tags={STATE: state}))]


def build_schedule(
    path: Path, job: Any, prefix: Sequence[str], name: Callable[[str], str], timezone: str
) -> dg.ScheduleDefinition:
    @dg.schedule(
        name=name("monthly_schedule"),
        cron_schedule="0 6 1 * *",
        job=job,
        execution_timezone=timezone,
        description="On the first of each month, makes the month that ended and any that were missed.",
    )
    def monthly(context: dg.ScheduleEvaluationContext) -> list[dg.RunRequest] | dg.SkipReason:
        this_month = shift(context.scheduled_execution_time.date(), 0)
        return _requests(load_project(path), prefix, {}, before=this_month) or dg.SkipReason(UP_TO_DATE)

    return monthly


def build_sensor(path: Path, job: Any, prefix: Sequence[str], name: Callable[[str], str]) -> dg.SensorDefinition:
    @dg.sensor(
        name=name("source_files_sensor"),
        job=job,
        minimum_interval_seconds=60,
        description="When a source file, the configuration or the code changes, makes again what that bears on.",
    )
    def source_files(context: dg.SensorEvaluationContext) -> list[dg.RunRequest] | dg.SkipReason:
        """The cursor moves only once nothing is left to do."""
        project = load_project(path)
        state, catalog = _watched(project), catalog_path(Warehouse(project.warehouse).sources)
        seen = digest(state, _signature(catalog))  # a withdrawal changes no source file
        if seen == context.cursor:
            return dg.SkipReason("No file has changed.")
        runs = _runs_for(context, state)
        if not all(run.is_finished for run in runs):
            return dg.SkipReason("The runs for these files haven't finished.")
        failed = [run for run in runs if not run.is_success]
        is_hopeless = any(NEEDS_MENDING in run.tags or run.status == dg.DagsterRunStatus.CANCELED for run in failed)
        if is_hopeless or len({run.tags[BATCH] for run in failed}) >= MAX_ATTEMPTS:
            return dg.SkipReason("A run for these files failed or was cancelled. Mend its cause, or launch it again.")
        if requests := _requests(project, prefix, {STATE: state}, before=date.max):
            return requests
        context.update_cursor(seen)
        return dg.SkipReason(UP_TO_DATE)

    return source_files
