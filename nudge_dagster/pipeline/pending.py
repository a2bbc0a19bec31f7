"""What a bare run, the schedule and the sensor have left to do."""

from datetime import date

from nudge_dagster.assets import monthly_assets
from nudge_dagster.pipeline.freshness import Freshness
from nudge_dagster.pipeline.workspace import Workspace


def pending_months(workspace: Workspace, last: date | None = None) -> list[date]:
    """The months that are missing or out of date, up to `last` or else the last ended month that has data."""
    if last is None:
        stored = [month for month in workspace.project.calendar if "transactions" in workspace.warehouse.entries(month)]
        last = max(filter(None, [workspace.staging.last_month(), *stored]), default=None)
    return Freshness(workspace, monthly_assets(workspace.config)).outdated(last) if last else []
