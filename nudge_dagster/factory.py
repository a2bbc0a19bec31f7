"""A project's Dagster definitions, for its own code location or for merging into another."""

from collections.abc import Sequence
from pathlib import Path

import dagster as dg

from nudge_dagster.automation import build_schedule, build_sensor
from nudge_dagster.config import load_project
from nudge_dagster.delivery.job import build_delivery_job
from nudge_dagster.graph import build_assets
from nudge_dagster.pipeline.workspace import Progress

MAIN_JOB = "monthly_alerts"


def build_definitions(
    config: str | Path | None = None, key_prefix: str | Sequence[str] = (), progress: Progress | None = None
) -> dg.Definitions:
    """The assets, checks, jobs, schedule and sensor of the project that `config` describes.

    `key_prefix` goes before each asset key, and before the names of the rest. `progress` takes the place of the log.
    """
    project = load_project(config)
    prefix = [key_prefix] if isinstance(key_prefix, str) else list(key_prefix)

    def name(own: str) -> str:
        return "_".join([*prefix, own])

    assets = build_assets(project, prefix, progress)
    job = dg.define_asset_job(
        name(MAIN_JOB),
        dg.AssetSelection.assets(assets),
        description="Transactions to alerts and the report, oldest month first. It sends nothing.",
        executor_def=dg.in_process_executor,
    )

    return dg.Definitions(
        assets=[assets],
        jobs=[job, build_delivery_job(project, name, progress)],
        schedules=[build_schedule(project.path, job, name, project.config.timezone or "UTC")],
        sensors=[build_sensor(project.path, job, name)],
    )
