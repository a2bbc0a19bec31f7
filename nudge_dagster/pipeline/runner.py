"""The loop over months, oldest first, that makes, checks and publishes every asset."""

import time
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date
from importlib import import_module

from threadpoolctl import threadpool_limits

from nudge_core.errors import CheckError
from nudge_core.months import label
from nudge_dagster.pipeline.asset import Check, Lane, MonthlyAsset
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
    mapper = workspace.mapper  # an unreachable scheduler is named before any work
    import_module("nudge_core.kernels")  # it imports parts of SciPy, which two threads must not do at once
    # The matrices are small, and BLAS threads that wait for each other stall when a core is busy.
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(len(Lane)) as threads:
        run = _Run(workspace, Freshness(workspace, assets), threads)
        try:
            for position, month in enumerate(months, start=1):
                run.title = f"Making {label(month)} ({position} of {len(months)})"
                yield from run.make_month(month, selected, month >= force_from)
        finally:
            mapper.stopped.set()  # an interrupted run doesn't wait for all the shards


@dataclass
class _Job:
    outcome: Outcome
    build: Build
    stamp: str
    lanes: Lane


@dataclass
class _Run:
    """The lanes only write files. This thread decides what is made, and publishes it."""

    workspace: Workspace
    freshness: Freshness
    threads: ThreadPoolExecutor
    title: str = ""
    failed: set[str] = field(default_factory=set)
    held_back: set[tuple[str, date]] = field(default_factory=set)

    def make_month(self, month: date, selected: Collection[str], is_forced: bool) -> Iterator[Outcome]:
        """Each free lane takes the first asset whose inputs are ready."""
        warehouse, assets = self.workspace.warehouse, self.freshness.assets
        for dropped in warehouse.entries(month).keys() - {asset.name for asset in assets}:
            warehouse.publish(month, dropped, None)  # an algorithm that is no longer configured
        unfinished = {asset.name: asset for asset in assets if asset.name in selected}
        cache: dict[object, object] = {}
        jobs: dict[str, _Job] = {}
        running: dict[Lane, tuple[_Job, Future[Entry]]] = {}
        while unfinished:
            outcomes = []
            for lane in [lane for lane, (_, made) in running.items() if made.done()]:
                outcomes.append(self._publish(*running.pop(lane)))
                del unfinished[outcomes[-1].asset.name]
            for name, asset in list(unfinished.items()):
                if name in jobs or any(need.asset in unfinished and not need.back for need in asset.needs):
                    continue
                outcome = Outcome(asset, month)
                if job := self._is_due(asset, month, is_forced) and self._prepare(outcome, cache):
                    jobs[name] = job
                else:
                    del unfinished[name]
                    outcomes += [outcome] if outcome.entry or outcome.error else []
            for lane in Lane:
                ready = (jobs[name] for name in unfinished if name in jobs and jobs[name].build.lane is None)
                if lane not in running and (job := next((job for job in ready if lane in job.lanes), None)):
                    job.build.lane = lane
                    running[lane] = job, self.threads.submit(_make, job.build, job.stamp, job.outcome)
            yield from outcomes  # only now, so that the lanes work while Dagster records them
            wait([made for _, made in running.values()], return_when=FIRST_COMPLETED)

    def _is_due(self, asset: MonthlyAsset, month: date, is_forced: bool) -> bool:
        if not is_forced and self.freshness.current(asset.name, month):
            return False
        needed = asset.needed(month, self.workspace.config.start_month)
        if asset.name in self.failed or any(not n.optional and (n.asset, m) in self.held_back for n, m in needed):
            self.held_back.add((asset.name, month))
            return False
        if self.title:
            self.workspace.progress(self.title)
            self.title = ""
        return True

    @contextmanager
    def _attempt(self, outcome: Outcome) -> Iterator[None]:
        try:
            with storage_errors(self.workspace.warehouse.root):
                yield
        except Exception as error:  # handed to the caller, who fails the run with it
            outcome.error = error
            self.failed.add(outcome.asset.name)
            self.held_back.add((outcome.asset.name, outcome.month))

    def _prepare(self, outcome: Outcome, cache: dict[object, object]) -> _Job | None:
        """None if that fails, or for an archived month, which stands as it is."""
        asset, month = outcome.asset, outcome.month
        with self._attempt(outcome):
            self.freshness.require_inputs(asset, month)
            if stamp := self.freshness.stamp(asset, month):
                build = Build(self.workspace, asset.name, month, self.freshness.inputs(asset, month), cache)
                return _Job(outcome, build, stamp, asset.lanes(build))
            outcome.entry = self.freshness.current(asset.name, month)
        return None

    def _publish(self, job: _Job, made: Future[Entry]) -> Outcome:
        outcome = job.outcome
        with self._attempt(outcome), job.build.con:
            entry = made.result()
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
