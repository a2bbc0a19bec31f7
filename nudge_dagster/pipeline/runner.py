"""The loop over months, oldest first, that makes, checks and publishes every asset."""

import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date

from nudge_core.errors import CheckError
from nudge_core.months import label
from nudge_dagster.pipeline.asset import Check, MonthlyAsset
from nudge_dagster.pipeline.build import Build
from nudge_dagster.pipeline.freshness import Freshness
from nudge_dagster.pipeline.workspace import Workspace, storage_errors
from nudge_dagster.storage.warehouse import Entry


@dataclass
class Outcome:
    """One attempt at one month of one asset: an `entry` or an `error`, and what each check found."""

    asset: MonthlyAsset
    month: date
    entry: Entry | None = None
    error: Exception | None = None
    findings: dict[Check, str | None] = field(default_factory=dict)


def make_months(
    workspace: Workspace,
    assets: Sequence[MonthlyAsset],
    selected: Collection[str],
    months: Sequence[date],
    force_from: date = date.min,
) -> Iterator[Outcome]:
    """Make the selected assets. Before `force_from`, those that are current are left alone.

    A failure is reported once and holds back only what needs the failed result: earlier months are already
    published, and a broken algorithm that the alerts don't use doesn't stop them.
    """
    workspace.connect_cluster()
    freshness = Freshness(workspace, assets)
    held_back: set[tuple[str, date]] = set()
    failed: set[str] = set()
    for position, month in enumerate(months, start=1):
        cache: dict[object, object] = {}
        is_announced = False
        for dropped in workspace.warehouse.entries(month).keys() - {asset.name for asset in assets}:
            workspace.warehouse.publish(month, dropped, None)  # an algorithm that is no longer configured
        for asset in assets:
            if asset.name not in selected or (month < force_from and freshness.current(asset.name, month)):
                continue
            if asset.name in failed or held_back.intersection(_required(asset, month, workspace)):
                held_back.add((asset.name, month))
                continue
            if not is_announced:
                workspace.progress(f"Making {label(month)} ({position} of {len(months)})")
                is_announced = True
            outcome = Outcome(asset, month)
            try:
                with storage_errors(workspace.warehouse.root):
                    _make(workspace, freshness, outcome, cache)
            except Exception as error:  # handed to the caller, who fails the run with it
                outcome.error = error
                failed.add(asset.name)
                held_back.add((asset.name, month))
            yield outcome


def _required(asset: MonthlyAsset, month: date, workspace: Workspace) -> list[tuple[str, date]]:
    start = workspace.config.start_month
    return [
        (need.asset, needed) for need in asset.needs if not need.optional for needed in need.months_for(month, start)
    ]


def _make(workspace: Workspace, freshness: Freshness, outcome: Outcome, cache: dict[object, object]) -> None:
    asset, month, started = outcome.asset, outcome.month, time.perf_counter()
    freshness.require_inputs(asset, month)
    stamp = freshness.stamp(asset, month)
    if stamp is None:
        outcome.entry = freshness.current(asset.name, month)
        return
    build = Build(workspace, asset.name, month, freshness.inputs(asset, month), cache)
    try:
        build.facts |= asset.make(build) or {}
        for check in asset.checks:
            outcome.findings[check] = finding = check.find(build)
            if finding and check.blocking:
                raise CheckError(finding)
    except Exception:
        build.discard()
        raise
    build.facts["warnings"] = list(filter(None, outcome.findings.values()))
    build.facts["seconds"] = round(time.perf_counter() - started, 3)
    entry = Entry(stamp, build.files, build.facts)
    workspace.warehouse.publish(month, asset.name, entry)
    freshness.record(asset.name, month, entry)
    outcome.entry = entry
