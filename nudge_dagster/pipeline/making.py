"""Making, checking and publishing one month of one asset."""

import os
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from datetime import date

from threadpoolctl import threadpool_limits

from nudge_core.errors import CheckError, ConfigError, MissingInputError, NudgeError
from nudge_core.months import label, month_range
from nudge_dagster.pipeline.asset import Check, MonthlyAsset
from nudge_dagster.pipeline.draft import Draft
from nudge_dagster.pipeline.freshness import Freshness
from nudge_dagster.pipeline.workspace import Workspace, storage_errors
from nudge_dagster.storage.warehouse import Entry


@dataclass(frozen=True)
class Outcome:
    """What each check found, and the published `entry`, unless a blocking check found something."""

    asset: MonthlyAsset
    month: date
    entry: Entry | None
    findings: dict[Check, str | None] = field(default_factory=dict)

    def require_published(self) -> Entry:
        if self.entry is None:
            raise CheckError(" ".join(found for check, found in self.findings.items() if found and check.blocking))
        return self.entry


def _one_blas_thread() -> AbstractContextManager[object]:
    """The matrices are small, and BLAS threads that wait for each other stall when a core is busy."""
    return nullcontext() if os.environ.get("OPENBLAS_NUM_THREADS") == "1" else threadpool_limits(1, "blas")


class Maker:
    """`assets` are in an order in which each comes after those that it needs."""

    def __init__(self, workspace: Workspace, assets: Sequence[MonthlyAsset]) -> None:
        self.workspace, self.warehouse, self.freshness = workspace, workspace.warehouse, Freshness(workspace, assets)
        self.assets = {asset.name: asset for asset in assets}
        self.on_made: Callable[[], None] = lambda: None
        self._shared: dict[date, dict[object, object]] = {}

    def asset(self, name: str) -> MonthlyAsset:
        if name not in self.assets:
            raise ConfigError(f"The configuration no longer has {name}. Reload the code location.")
        return self.assets[name]

    def _draft(self, asset: MonthlyAsset, month: date) -> Draft:
        self._shared = {month: self._shared.get(month, {})}
        return Draft(self.workspace, asset.name, month, self.freshness.inputs(asset, month), self._shared[month])

    def make(self, asset: MonthlyAsset, month: date) -> Outcome:
        started = time.perf_counter()
        with storage_errors(self.warehouse.root), _one_blas_thread():
            self.freshness.require_inputs(asset, month)
            stamp, draft, entry = self.freshness.stamp(asset, month), self._draft(asset, month), None
            try:
                with draft.con:
                    draft.facts |= asset.make(draft) or {}
                    findings = {check: check.find(draft) for check in asset.checks}
                if not any(found and check.blocking for check, found in findings.items()):
                    draft.facts["warnings"] = list(filter(None, findings.values()))
                    draft.facts["seconds"] = round(time.perf_counter() - started, 3)
                    entry = Entry(stamp, draft.files, draft.facts)
            finally:
                if entry is None:
                    draft.discard()
            if entry:
                for dropped in self.warehouse.entries(month).keys() - self.assets.keys():
                    self.warehouse.publish(month, dropped, None)  # an algorithm that is no longer configured
                self.warehouse.publish(month, asset.name, entry)
                self.freshness.record(asset.name, month, entry)
                self.on_made()
        return Outcome(asset, month, entry, findings)

    def check(self, asset: MonthlyAsset, month: date) -> Outcome:
        """Run the checks on the stored month, and write nothing."""
        if (entry := self.freshness.current(asset.name, month)) is None:
            raise MissingInputError(f"{asset.name} for {label(month)} is missing or out of date. Materialize it first.")
        self.freshness.require_inputs(asset, month)
        draft = self._draft(asset, month)
        draft.show(entry)
        with draft.con:
            return Outcome(asset, month, entry, {check: check.find(draft) for check in asset.checks})

    def catch_up(self, asset: MonthlyAsset, month: date) -> Iterator[Outcome]:
        """Make the earlier months that `asset` reads, where they are missing or out of date.

        Dagster sees only same-month dependencies, and doesn't promise to launch months in order.
        """
        if any(needed == month for _, needed in self.freshness.lacking(asset, month)):
            return  # it can't be made anyway
        failure: NudgeError | None = None
        for earlier, name in self.freshness.history_lacking(asset, month):
            if self.freshness.lacking(self.assets[name], earlier):
                continue
            try:
                outcome = self.make(self.assets[name], earlier)
                yield outcome
                outcome.require_published()
            except NudgeError as error:
                failure = failure or MissingInputError(f"{label(month)} waits for {label(earlier)}. {error}")
        if failure and self.freshness.lacking(asset, month):
            raise failure

    def with_inputs(self, names: Collection[str]) -> list[str]:
        found = set(names)
        for asset in reversed(self.assets.values()):
            found |= {need.asset for need in asset.needs} if asset.name in found else set()
        return [name for name in self.assets if name in found]

    def bring_up_to_date(self, names: Collection[str], last: date) -> None:
        """These assets and their inputs, for a trial or a benchmark that Dagster needn't hear of."""
        for month in month_range(self.workspace.config.start_month, last):
            for name in self.with_inputs(names):
                if not self.freshness.current(name, month):
                    self.make(self.assets[name], month).require_published()
