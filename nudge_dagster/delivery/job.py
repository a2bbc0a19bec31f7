"""The Dagster job that delivers."""

from collections.abc import Callable

import dagster as dg

from nudge_core.errors import NudgeError
from nudge_core.months import parse_month
from nudge_dagster.config import Project, load_project
from nudge_dagster.delivery.deliver import deliver
from nudge_dagster.pipeline.workspace import Progress, open_workspace

DELIVERY_JOB = "deliver_alerts"


class DeliveryConfig(dg.Config):
    month: str | None = None
    format: str | None = None


def build_delivery_job(project: Project, name: Callable[[str], str], progress: Progress | None) -> dg.JobDefinition:
    @dg.op(name=name("deliver"))
    def send(context: dg.OpExecutionContext, config: DeliveryConfig) -> None:
        say = progress or context.log.info
        try:
            with open_workspace(load_project(project.path), say) as workspace:
                say(str(deliver(workspace, parse_month(config.month) if config.month else None, config.format)))
        except NudgeError as error:
            raise dg.Failure(str(error), allow_retries=False) from None

    @dg.job(name=name(DELIVERY_JOB), executor_def=dg.in_process_executor)
    def delivery_job() -> None:
        """Sends the latest month's alerts, or those of `month`, that haven't been sent."""
        send()

    return delivery_job
