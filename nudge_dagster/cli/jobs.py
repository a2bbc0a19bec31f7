"""Running the project's Dagster jobs in this process, so that they show in the UI."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import dagster as dg
from sqlalchemy.exc import OperationalError

from nudge_core.errors import NudgeError
from nudge_dagster.cli.instance import dagster_home, fewer_flushes, open_instance, own_runs
from nudge_dagster.cli.progress import say
from nudge_dagster.config import Project
from nudge_dagster.factory import build_definitions
from nudge_dagster.pipeline.making import Maker

QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


@dataclass
class Jobs:
    """`warnings` gathers what the checks that don't block have found."""

    definitions: dg.Definitions
    instance: dg.DagsterInstance
    tags: dict[str, str]
    warnings: list[str] = field(default_factory=list)

    def run(
        self, job: str, config: dict[str, Any] | None = None, tags: dict[str, str] | None = None, **selection: Any
    ) -> dict[str, str]:
        """Gives each failed step's sentence."""
        config, tags = QUIET | (config or {}), self.tags | (tags or {})
        with fewer_flushes():
            result = self.definitions.resolve_job_def(job).execute_in_process(
                config, self.instance, raise_on_error=False, tags=tags, **selection
            )
        failures = {}
        for event in result.get_step_failure_events():
            failure, step = event.step_failure_data, event.step_key or ""
            if failure.error and failure.error.cls_name == "DagsterExecutionInterruptedError":
                raise NudgeError("Interrupted. What was finished is kept; run it again for the rest.")
            month = f" for {selection['partition_key'][:7]}" if "partition_key" in selection else ""
            said = failure.user_failure_data and failure.user_failure_data.description
            failures[step] = said or f"{step} failed{month}:\n{failure.error}"
        if not (result.success or failures):
            raise NudgeError(f"The run {result.run_id} failed outside its steps. `nudge ui` shows its log.")
        checks = result.get_asset_check_evaluations()
        self.warnings += [c.description for c in checks if c.description and c.severity == dg.AssetCheckSeverity.WARN]
        return failures


@contextmanager
def open_jobs(project: Project, maker: Maker | None = None) -> Iterator[Jobs]:
    home = dagster_home(project)
    try:
        with open_instance(home) as instance, own_runs(home) as tags:
            yield Jobs(build_definitions(project.path, progress=say, maker=maker), instance, tags)
    except OperationalError as error:
        raise NudgeError(f"Dagster can't write its history in {home}: {error.orig}.") from None
