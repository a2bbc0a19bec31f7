"""What a bare run, the schedule and the sensor ask Dagster for: each month's assets that have something to do."""

from collections.abc import Collection
from datetime import date

from nudge_dagster.pipeline.freshness import Freshness
from nudge_dagster.pipeline.workspace import Workspace


def last_month(workspace: Workspace) -> date | None:
    """The last month that has ended, and has data or was made."""
    stored = [month for month in workspace.project.calendar if "transactions" in workspace.warehouse.entries(month)]
    return max(filter(None, [workspace.staging.last_month(), *stored]), default=None)


def with_dependants(freshness: Freshness, names: Collection[str], is_strict: bool = False) -> list[str]:
    """These assets, and those that read them; if `is_strict`, only those that can't do without."""
    found = []
    for asset in freshness.assets:
        if asset.name in names or any(n.asset in found and not (is_strict and n.optional) for n in asset.needs):
            found.append(asset.name)
    return found


def due_assets(freshness: Freshness, month: date) -> list[str]:
    """Also those whose last run failed. A mended file may be as it was before, and Dagster must hear of that."""
    outdated = [asset.name for asset in freshness.assets if not freshness.current(asset.name, month)]
    return with_dependants(freshness, [*outdated, *freshness.workspace.warehouse.failed(month)])
