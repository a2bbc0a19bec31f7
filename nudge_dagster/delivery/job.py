"""The Dagster job that delivers."""

from collections.abc import Callable, Iterator
from datetime import date

import dagster as dg
from pydantic import Field

from nudge_core.errors import ConfigError, NudgeError
from nudge_core.months import parse_month
from nudge_dagster.config import Project, load_project
from nudge_dagster.delivery.deliver import deliver
from nudge_dagster.delivery.dry_run import dry_run
from nudge_dagster.delivery.settings import FileFormat
from nudge_dagster.delivery.withholding import accept
from nudge_dagster.pipeline.workspace import Progress, Workspace, open_workspace

DELIVERY_JOB = "deliver_alerts"


class DeliveryConfig(dg.Config):
    month: str | None = Field(None, description="The month to send, like 2025-06. Default: the latest with alerts.")
    format: FileFormat | None = Field(
        None, description="Export a file in this format, jsonl or csv, even if there is a webhook."
    )
    dry_run: bool = Field(False, description="Log what would be sent, without figures in the samples. Send nothing.")
    retry_refused: bool = Field(False, description="Also send the alerts that the webhook refused before.")
    accept: str | None = Field(None, description="Accept a month that tripped the brake, for this reason, and send it.")


def _run(workspace: Workspace, config: DeliveryConfig) -> Iterator[str]:
    month = _month(config.month)
    if config.dry_run:
        yield dry_run(workspace, month, retry_refused=config.retry_refused).summary(is_logged=True)
        return
    if config.accept is not None:
        yield accept(workspace, month, config.accept)
    yield deliver(workspace, month, config.format, config.retry_refused)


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
                for said in _run(workspace, config):
                    say(said)
        except NudgeError as error:
            raise dg.Failure(str(error), allow_retries=False) from None

    @dg.job(name=name(DELIVERY_JOB), executor_def=dg.in_process_executor)
    def delivery_job() -> None:
        """Sends the latest month's alerts, or those of `month`, that haven't been sent."""
        send()

    return delivery_job
