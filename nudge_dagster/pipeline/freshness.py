"""Which stored months are what the configuration and the sources would give now.

Each month of an asset is stamped with a digest of its logic, of its settings and of its inputs' stamps. It is
current if that digest comes out the same today.
"""

from collections.abc import Sequence
from datetime import date

from nudge_core.errors import MissingInputError, NudgeError
from nudge_core.months import describe, month_range
from nudge_dagster.pipeline.asset import MonthlyAsset, Need
from nudge_dagster.pipeline.workspace import Workspace
from nudge_dagster.storage.files import digest
from nudge_dagster.storage.warehouse import Entry


class Freshness:
    """`assets` are in an order in which each comes after those that it needs."""

    def __init__(self, workspace: Workspace, assets: Sequence[MonthlyAsset]) -> None:
        self.workspace, self.assets, self.start = workspace, assets, workspace.config.start_month
        self._current: dict[tuple[str, date], Entry | None] = {}

    def current(self, name: str, month: date) -> Entry | None:
        if (name, month) not in self._current:
            # Oldest first, because recursion through years of months would go too deep.
            for earlier in month_range(self.start, month):
                for asset in self.assets:
                    if (asset.name, earlier) not in self._current:
                        self._current[asset.name, earlier] = self._verify(asset, earlier)
                    if (asset.name, earlier) == (name, month):
                        break
        return self._current[name, month]

    def _verify(self, asset: MonthlyAsset, month: date) -> Entry | None:
        warehouse = self.workspace.warehouse
        entry = warehouse.entries(month).get(asset.name)
        if entry is None or warehouse.damaged(month, entry):
            return None
        try:
            return entry if self.stamp(asset, month) == entry.stamp else None
        except NudgeError:  # making the month again raises it, for the user to see
            return None

    def _needed(self, asset: MonthlyAsset, month: date) -> list[tuple[Need, date, Entry | None]]:
        return [(need, needed, self.current(need.asset, needed)) for need, needed in asset.needed(month, self.start)]

    def lacking(self, asset: MonthlyAsset, month: date) -> list[tuple[str, date]]:
        return [(need.asset, m) for need, m, entry in self._needed(asset, month) if not (entry or need.optional)]

    def inputs(self, asset: MonthlyAsset, month: date) -> dict[tuple[str, date], Entry]:
        return {(need.asset, needed): entry for need, needed, entry in self._needed(asset, month) if entry}

    def require_inputs(self, asset: MonthlyAsset, month: date) -> None:
        """Name what `asset` lacks, with every earlier month that has to be made first."""
        warehouse, lacking = self.workspace.warehouse, self.lacking(asset, month)
        if not lacking:
            return
        for name, needed in lacking:
            if entry := warehouse.entries(needed).get(name):
                warehouse.require_intact(needed, entry)
        names, last = dict.fromkeys(name for name, _ in lacking), max(needed for _, needed in lacking)
        months = [m for m in month_range(self.start, last) if not all(self.current(name, m) for name in names)]
        raise MissingInputError(
            f"{asset.name} for {describe([month])} needs {', '.join(names)}, missing or out of date for "
            f"{describe(months)}. Materialize those first, or run `nudge run`."
        )

    def stamp(self, asset: MonthlyAsset, month: date) -> str:
        settings = asset.settings(self.workspace, month)
        inputs = [entry and entry.stamp for need, _, entry in self._needed(asset, month) if need.stamped]
        config = self.workspace.config
        shared = (config.start_month, config.window_months, config.sample_size, config.seed, config.taxonomy)
        return digest(asset.version, asset.name, month, shared, settings, inputs)

    def record(self, name: str, month: date, entry: Entry) -> None:
        """Note a new entry. What comes after it is verified afresh."""
        order = [asset.name for asset in self.assets]
        later = set(order[order.index(name) :])
        self._current = {
            k: e for k, e in self._current.items() if k[1] < month or (k[1] == month and k[0] not in later)
        }
        self._current[name, month] = entry

    def history_lacking(self, asset: MonthlyAsset, month: date) -> list[tuple[date, str]]:
        """What has to be made of the earlier months before `asset` can be, in an order in which it can be made."""
        by_name, found = {each.name: each for each in self.assets}, set[tuple[date, str]]()
        waiting = [(asset, month)]
        while waiting:
            for need, needed, entry in self._needed(*waiting.pop()):
                if entry is None and needed < month and (needed, need.asset) not in found:
                    found.add((needed, need.asset))
                    waiting.append((by_name[need.asset], needed))
        return sorted(found, key=lambda each: (each[0], list(by_name).index(each[1])))
