"""Handing alerts over so that each is recorded before it leaves, and none leaves twice."""

from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from nudge_core import sql
from nudge_core.alerts.selection import OUTBOX_COLUMNS
from nudge_core.errors import DeliveryError
from nudge_core.months import label
from nudge_dagster.delivery.exports import Record, write_export
from nudge_dagster.delivery.ledger import Batch
from nudge_dagster.pipeline.workspace import Workspace
from nudge_dagster.storage.files import digest, private_folder

if TYPE_CHECKING:
    from nudge_dagster.delivery.webhook import Post

BATCH_SIZE = 100
# So many in a row are the fault of the address or the receiver, not of the alerts.
MOST_REFUSALS_IN_A_ROW = 10


@dataclass
class Sender:
    """`file_format` is None to post to the webhook. The other fields count what it has done."""

    workspace: Workspace
    resources: ExitStack
    file_format: str | None
    sent: int = 0
    held_out: int = 0
    in_doubt: int = 0
    refused: Counter[int] = field(default_factory=Counter)
    files: list[Path] = field(default_factory=list)
    # Refusals that no alert has been taken after, so that they may yet prove to be a long run.
    _streak: list[tuple[date, pa.Table]] = field(default_factory=list)

    def send(self, month: date, alerts: pa.Table) -> None:
        just_refused = pa.array([alert["alert_id"][0].as_py() for _, alert in self._streak], pa.string())
        alerts = alerts.filter(~pc.field("alert_id").isin(just_refused))
        if not len(alerts):
            return
        if self.file_format:
            name = f"alerts-{label(month)}-{digest(alerts['alert_id'].to_pylist())[:8]}.{self.file_format}"
            private_folder(self.workspace.project.exports)
            self._export(self._begin(month, alerts, name), alerts)
            return
        post = self._post_one
        for start in range(0, len(alerts), BATCH_SIZE):
            batch = self._begin(month, alerts.slice(start, BATCH_SIZE), "webhook")
            self._post(post, batch, batch.alerts, is_resumed=False)

    def hold_out(self, month: date, alerts: pa.Table) -> None:
        if len(alerts):
            self._finish(self._begin(month, alerts, "none"), alerts)
            self.held_out += len(alerts)

    def resume(self, still_due: Callable[[date, pa.Table], pa.Table]) -> None:
        """Finish the batches that were cut off, as they were and by the way that they were going."""
        for batch in self.workspace.ledger.unfinished(self.workspace.con):
            if batch.destination == "none":
                self._finish(batch, batch.alerts)
            elif batch.destination != "webhook":
                is_out = (self.workspace.project.exports / batch.destination).exists()
                self._export(batch, batch.alerts if is_out else still_due(batch.month, batch.alerts), is_out)
            elif self.file_format:
                self.in_doubt += len(batch.alerts)
            else:
                self._post(self._post_one, batch, still_due(batch.month, batch.alerts), is_resumed=True)

    def record_refusals(self) -> None:
        for month, alert in self._streak:
            self._finish(self._begin(month, alert.drop_columns("refused_with"), "webhook"), alert)
            self.refused[alert["refused_with"][0].as_py()] += 1
        self._streak.clear()

    def _begin(self, month: date, alerts: pa.Table, destination: str) -> Batch:
        return self.workspace.ledger.begin(self.workspace.con, month, alerts, destination)

    def _finish(self, batch: Batch, done: pa.Table) -> None:
        self.workspace.ledger.finish(self.workspace.con, batch, done)

    def _records(self, month: date, alerts: pa.Table) -> list[Record]:
        text = f"SELECT {sql.literal(label(month))} AS month, {OUTBOX_COLUMNS} FROM alerts"
        return sql.query(self.workspace.con, text, alerts=alerts).to_pylist()

    def _export(self, batch: Batch, alerts: pa.Table, is_out: bool = False) -> None:
        path = private_folder(self.workspace.project.exports) / batch.destination
        if records := self._records(batch.month, alerts):
            if not is_out:
                write_export(path, records, list(records[0]))
            self.files.append(path)
        self._finish(batch, alerts)
        self.sent += len(alerts)

    @cached_property
    def _post_one(self) -> Post:
        from nudge_dagster.delivery.webhook import open_webhook

        return self.resources.enter_context(open_webhook(self.workspace.config.delivery))

    def _post(self, post: Post, batch: Batch, alerts: pa.Table, is_resumed: bool) -> None:
        from nudge_dagster.delivery.webhook import WebhookError

        taken: list[int] = []
        try:
            for index, record in enumerate(self._records(batch.month, alerts)):
                if (status := post(record)) is None:
                    taken.append(index)
                    self.record_refusals()
                    continue
                refusal = alerts.slice(index, 1).append_column("refused_with", pa.array([status], pa.int32()))
                self._streak.append((batch.month, refusal))
                if len(self._streak) >= MOST_REFUSALS_IN_A_ROW:
                    said = f"The webhook refused {len(self._streak)} alerts in a row, the last with {status}."
                    raise WebhookError(f"{said} Check its address.", may_have_arrived=False)
        except WebhookError as error:
            # Any alert of a resumed batch may have arrived before. Of a new one, only the last that was tried.
            doubtful = alerts.slice(index, None if is_resumed else int(error.may_have_arrived))
            if len(doubtful):
                self._begin(batch.month, doubtful, "webhook")
            self._finish(batch, alerts.take(pa.array(taken, pa.int64())))
            raise DeliveryError(
                f"{error} {self.sent + len(taken):,} alerts went out before that; `nudge deliver` sends the rest."
            ) from None
        self._finish(batch, alerts.take(pa.array(taken, pa.int64())))
        self.sent += len(taken)
        self.workspace.progress(f"Posted {self.sent:,} alerts")
