"""The loop over months, oldest first, that makes, checks and publishes every asset."""

import time
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date
from functools import partial

from threadpoolctl import threadpool_limits

from nudge_core import sql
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
    # The matrices are small, and BLAS threads that wait for each other stall when a core is busy.
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(1) as lane:
        run = _Run(workspace, Freshness(workspace, assets), lane)
        try:
            for position, month in enumerate(months, start=1):
                title = f"Making {label(month)} ({position} of {len(months)})"
                yield from run.make_month(month, selected, month >= force_from, title)
        finally:
            workspace.mapper.stopped.set()  # an interrupted run doesn't wait for all the shards of the other thread


@dataclass
class _Run:
    workspace: Workspace
    freshness: Freshness
    lane: ThreadPoolExecutor
    failed: set[str] = field(default_factory=set)
    held_back: set[tuple[str, date]] = field(default_factory=set)

    def make_month(self, month: date, selected: Collection[str], is_forced: bool, title: str) -> Iterator[Outcome]:
        workspace, assets = self.workspace, self.freshness.assets
        cache: dict[object, object] = {}
        aside: dict[str, tuple[Outcome, Callable[[], Entry]]] = {}
        for dropped in workspace.warehouse.entries(month).keys() - {asset.name for asset in assets}:
            workspace.warehouse.publish(month, dropped, None)  # an algorithm that is no longer configured
        for asset in assets:
            for need in asset.needs:
                if need.asset in aside:
                    yield self._publish(*aside.pop(need.asset))
            if asset.name not in selected or (not is_forced and self.freshness.current(asset.name, month)):
                continue
            needed = asset.needed(month, workspace.config.start_month)
            if asset.name in self.failed or any(not n.optional and (n.asset, m) in self.held_back for n, m in needed):
                self.held_back.add((asset.name, month))
                continue
            if title:
                workspace.progress(title)
                title = ""
            outcome = Outcome(asset, month)
            with self._attempt(outcome):
                if prepared := self._prepare(outcome, cache):
                    build, make = prepared[0], partial(_make, *prepared, outcome)
                    if asset.aside(build):
                        build.con, build.is_aside = sql.cursor(workspace.con), True
                        aside[asset.name] = outcome, self.lane.submit(make).result
                        continue
                    self._publish(outcome, make)
            yield outcome
        for started in aside.values():
            yield self._publish(*started)

    @contextmanager
    def _attempt(self, outcome: Outcome) -> Iterator[None]:
        try:
            with storage_errors(self.workspace.warehouse.root):
                yield
        except Exception as error:  # handed to the caller, who fails the run with it
            outcome.error = error
            self.failed.add(outcome.asset.name)
            self.held_back.add((outcome.asset.name, outcome.month))

    def _prepare(self, outcome: Outcome, cache: dict[object, object]) -> tuple[Build, str] | None:
        """The month's build and its stamp; or None for an archived month, which stands as it is."""
        asset, month = outcome.asset, outcome.month
        self.freshness.require_inputs(asset, month)
        stamp = self.freshness.stamp(asset, month)
        if stamp is None:
            outcome.entry = self.freshness.current(asset.name, month)
            return None
        return Build(self.workspace, asset.name, month, self.freshness.inputs(asset, month), cache), stamp

    def _publish(self, outcome: Outcome, result: Callable[[], Entry]) -> Outcome:
        with self._attempt(outcome):
            entry = result()
            self.workspace.warehouse.publish(outcome.month, outcome.asset.name, entry)
            self.freshness.record(outcome.asset.name, outcome.month, entry)
            outcome.entry = entry
        return outcome


def _make(build: Build, stamp: str, outcome: Outcome) -> Entry:
    started = time.perf_counter()
    try:
        build.facts |= outcome.asset.make(build) or {}
        for check in outcome.asset.checks:
            outcome.findings[check] = finding = check.find(build)
            if finding and check.blocking:
                raise CheckError(finding)
    except Exception:
        build.discard()
        raise
    build.facts["warnings"] = list(filter(None, outcome.findings.values()))
    build.facts["seconds"] = round(time.perf_counter() - started, 3)
    return Entry(stamp, build.files, build.facts)
