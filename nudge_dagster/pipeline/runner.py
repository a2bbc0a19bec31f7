"""The loop over months, oldest first, that makes, checks and publishes every asset."""

import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date

from threadpoolctl import threadpool_limits

from nudge_core.errors import CheckError
from nudge_core.months import label
from nudge_dagster.pipeline.asset import Check, MonthlyAsset
from nudge_dagster.pipeline.draft import Draft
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
    warehouse, freshness, start = workspace.warehouse, Freshness(workspace, assets), workspace.config.start_month
    held_back: set[tuple[str, date]] = set()
    failed: set[str] = set()
    with threadpool_limits(1, "blas"):
        for position, month in enumerate(months, start=1):
            title, cache = f"Making {label(month)} ({position} of {len(months)})", dict[object, object]()
            for dropped in warehouse.entries(month).keys() - {asset.name for asset in assets}:
                warehouse.publish(month, dropped, None)
            for asset in assets:
                if asset.name not in selected or (month < force_from and freshness.current(asset.name, month)):
                    continue
                needed = asset.needed(month, start)
                if asset.name in failed or any(not n.optional and (n.asset, m) in held_back for n, m in needed):
                    held_back.add((asset.name, month))
                    continue
                if title:
                    workspace.progress(title)
                    title = ""
                outcome = Outcome(asset, month)
                try:
                    with storage_errors(warehouse.root):
                        freshness.require_inputs(asset, month)
                        draft = Draft(workspace, asset.name, month, freshness.inputs(asset, month), cache)
                        with draft.con:
                            entry = _make(draft, freshness.stamp(asset, month), outcome)
                        warehouse.publish(month, asset.name, entry)
                        freshness.record(asset.name, month, entry)
                        outcome.entry = freshness.current(asset.name, month)
                except Exception as error:  # handed to the caller, who fails the run with it
                    outcome.error = error
                    failed.add(asset.name)
                    held_back.add((asset.name, month))
                yield outcome


def _make(draft: Draft, stamp: str, outcome: Outcome) -> Entry:
    started = time.perf_counter()
    try:
        draft.facts |= outcome.asset.make(draft) or {}
        for check in outcome.asset.checks:
            outcome.findings[check] = finding = check.find(draft)
            if finding and check.blocking:
                raise CheckError(finding)
    except Exception:
        draft.discard()
        raise
    draft.facts["warnings"] = list(filter(None, outcome.findings.values()))
    draft.facts["seconds"] = round(time.perf_counter() - started, 3)
    return Entry(stamp, draft.files, draft.facts)
