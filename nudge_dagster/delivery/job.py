"""The Dagster job that delivers."""

from collections.abc import Callable
from datetime import date

import dagster as dg
from pydantic import Field

from nudge_core.errors import ConfigError, NudgeError
from nudge_core.months import parse_month
from nudge_dagster.config import Project, load_project
from nudge_dagster.delivery.deliver import deliver
from nudge_dagster.delivery.settings import FileFormat
from nudge_dagster.pipeline.workspace import Progress, open_workspace

DELIVERY_JOB = "deliver_alerts"


class DeliveryConfig(dg.Config):
    month: str | None = Field(None, description="The month to send, like 2025-06. Default: the latest with alerts.")
    format: FileFormat | None = Field(
        None, description="Export a file in this format, jsonl or csv, even if there is a webhook."
    )


def _month(text: str | None) -> date | None:
    try:
        return parse_month(text) if text else None
    except ValueError as error:
        raise ConfigError(f"month: {error}.") from None


def build_delivery_job(project: Project, name: Callable[[str], str], progress: Progress | None) -> dg.JobDefinition:
    @dg.op(name=name("deliver"))
    def send(context: dg.OpExecutionContext, config: DeliveryConfig) -> None:
        say = progress or context.log.info
        try:
            with open_workspace(load_project(project.path), say) as workspace:
                say(deliver(workspace, _month(config.month), config.format))
        except NudgeError as error:
            raise dg.Failure(str(error), allow_retries=False) from None

    @dg.job(name=name(DELIVERY_JOB), executor_def=dg.in_process_executor)
    def delivery_job() -> None:
        """Sends the latest month's alerts, or those of `month`, that haven't been sent."""
        send()

    return delivery_job
