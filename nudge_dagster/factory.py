"""A project's Dagster definitions, for its own code location or for merging into another."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import dagster as dg

from nudge_dagster.automation import build_schedule, build_sensor
from nudge_dagster.config import load_project
from nudge_dagster.delivery.job import build_delivery_job
from nudge_dagster.graph import build_assets
from nudge_dagster.pipeline.making import Maker
from nudge_dagster.pipeline.workspace import Progress
from nudge_dagster.resources import session_resource

MAIN_JOB = "monthly_alerts"


def build_definitions(
    config: str | Path | None = None,
    key_prefix: str | Sequence[str] = (),
    upstream: Sequence[Any] = (),
    *,
    progress: Progress | None = None,
    maker: Maker | None = None,
) -> dg.Definitions:
    """The assets, checks, jobs, schedule and sensor of the project that `config` describes.

    `key_prefix` goes before each asset key, and before the names of the rest. `upstream` are assets or their keys,
    which write the source files. The last two are the command line's: its output, and the warehouse that it holds.
    """
    project = load_project(config)
    prefix = [key_prefix] if isinstance(key_prefix, str) else list(key_prefix)

    def name(own: str) -> str:
        return "_".join([*prefix, own])

    assets = build_assets(project, prefix, upstream, session_resource(project.path, maker))
    job = dg.define_asset_job(
        name(MAIN_JOB),
        dg.AssetSelection.assets(*(asset.key for asset in assets)),
        description="A month's transactions to its alerts and its report. It sends nothing.",
        executor_def=dg.in_process_executor,
    )
    return dg.Definitions(
        assets=assets,
        jobs=[job, build_delivery_job(project, name, progress)],
        schedules=[build_schedule(project.path, job, prefix, name, project.config.timezone or "UTC")],
        sensors=[build_sensor(project.path, job, prefix, name)],
    )
