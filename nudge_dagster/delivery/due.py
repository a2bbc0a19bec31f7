"""What is left to send of a month's outbox. Nothing is selected here, so nothing can be added."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import cached_property
from zoneinfo import ZoneInfo

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from nudge_core import sql
from nudge_core.alerts.holds import Holds
from nudge_core.alerts.selection import DECISION_COLUMNS, taken_away
from nudge_core.errors import DeliveryError
from nudge_core.months import label
from nudge_dagster.assets import monthly_assets
from nudge_dagster.assets.alerts import as_selected
from nudge_dagster.pipeline.freshness import Freshness
from nudge_dagster.pipeline.workspace import Workspace
from nudge_dagster.storage.erased import ErasureList
from nudge_dagster.storage.files import parquet_scan


def month_to_send(workspace: Workspace, month: date | None) -> date:
    """Alerts are sent only while all that selected them stands: a restated month may say something else."""
    month = workspace.warehouse.month_of_alerts("outbox", month)
    workspace.standing.holds_digest(month)  # a list that can't be read is named, and not taken for a stale month
    if not Freshness(workspace, list(map(as_selected, monthly_assets(workspace.config)))).current("outbox", month):
        raise DeliveryError(
            f"The alerts of {label(month)} are out of date: the sources, the rules or what was delivered for an "
            "earlier month has changed. Run `nudge run` first."
        )
    return month


def shards_of(workspace: Workspace, asset: str, month: date) -> list[str]:
    """SQL for each file of the asset's own table."""
    files = workspace.warehouse.entries(month)[asset].files
    return [f"FROM {parquet_scan([workspace.warehouse.path(month, file)])}" for file in files if file.part == asset]


def stored(workspace: Workspace, asset: str, month: date) -> duckdb.DuckDBPyRelation:
    return workspace.con.sql(" UNION ALL ".join(shards_of(workspace, asset, month)))


def today_at(workspace: Workspace) -> date:
    return datetime.now(ZoneInfo(workspace.config.timezone or "UTC")).date()


@dataclass
class Due:
    """`taken` counts the alerts of the outbox that have been taken away since it was made, by cause."""

    workspace: Workspace
    month: date
    today: date
    retry_refused: bool = False
    taken: Counter[str] = field(default_factory=Counter)
    _holds: dict[date, Holds] = field(default_factory=dict)

    @cached_property
    def _erased(self) -> ErasureList:
        return ErasureList(self.workspace.project.records)

    def judge(self, month: date, alerts: sql.Table) -> pa.Table:
        """Add `taken`."""
        workspace, con = self.workspace, self.workspace.con
        if month not in self._holds:
            latest = workspace.warehouse.month_of_alerts("outbox", None)
            self._holds[month] = workspace.standing.holds(month, stored(workspace, "customers", latest))
        judged = taken_away(con, alerts, month, self.today, workspace.ledger.rows(con), self._holds[month])
        is_erased = pa.array([who in self._erased for who in judged["customer_id"].to_pylist()], pa.bool_())
        return judged.drop_columns("taken").append_column("taken", pc.if_else(is_erased, "erased", judged["taken"]))

    def left_of(self, month: date, alerts: sql.Table) -> pa.Table:
        return self.judge(month, alerts).filter(pc.field("taken").is_null()).drop_columns("taken")

    def shards(self) -> Iterator[tuple[pa.Table, pa.Table]]:
        """The alerts to send, and those to record as held out."""
        con = self.workspace.con
        for shard in shards_of(self.workspace, "alerts", self.month):
            ledger = self.workspace.ledger.rows(con).filter("arm <> 'refused'" if self.retry_refused else "true")
            text = f"""SELECT * EXCLUDE (month) FROM ({shard}) ANTI JOIN ledger USING (alert_id)
                WHERE status IN ('selected', 'holdout')"""
            judged = self.judge(self.month, sql.query(con, text, ledger=ledger))
            is_selected, is_left = pc.field("status") == "selected", pc.field("taken").is_null()
            self.taken.update(judged.filter(is_selected & ~is_left)["taken"].to_pylist())
            extra = [*DECISION_COLUMNS, "taken"]
            yield (
                judged.filter(is_left & is_selected).drop_columns(extra),
                judged.filter(is_left & ~is_selected).drop_columns(extra),
            )

    def describe_taken(self) -> list[str]:
        counts = ", ".join(f"{count:,} {cause}" for cause, count in sorted(self.taken.items()))
        lines = [f"Taken out of the outbox since it was made: {counts}."] if counts else []
        entry = self.workspace.warehouse.entries(self.month)["outbox"]
        erased = sum(entry.facts["by_rule"].values()) - sum(file.rows or 0 for file in entry.files)
        return [*lines, f"{erased:,} more of its alerts were erased with their customers."] if erased else lines
