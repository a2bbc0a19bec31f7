"""Choosing what may still be sent for a month, sending it, and recording it."""

from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from nudge_core import sql
from nudge_core.alerts.selection import OUTBOX_COLUMNS, select_alerts
from nudge_core.errors import DeliveryError
from nudge_core.months import label
from nudge_dagster.assets import monthly_assets
from nudge_dagster.assets.alerts import alert_basis
from nudge_dagster.delivery.channels import Record, open_webhook, write_export
from nudge_dagster.pipeline.freshness import Freshness
from nudge_dagster.pipeline.workspace import Workspace
from nudge_dagster.storage.erased import ErasureList
from nudge_dagster.storage.files import digest, parquet_scan, private_folder

LEDGER_EVERY = 100


@dataclass
class Delivery:
    month: date
    sent: int = 0
    held_out: int = 0
    files: list[Path] = field(default_factory=list)

    def __str__(self) -> str:
        where = "".join(f"\n  {path}" for path in self.files)
        return f"{label(self.month)}: {self.sent:,} alerts delivered, {self.held_out:,} held out.{where}"


def _month_to_send(workspace: Workspace, month: date | None) -> date:
    """Alerts are sent only while the sources still stand as they were: a restated month may say something else."""
    warehouse = workspace.warehouse
    month = warehouse.month_of_alerts("outbox", month)
    freshness = Freshness(workspace, monthly_assets(workspace.config))
    alerts = warehouse.entries(month)["alerts"]
    basis = freshness.current("anomaly_scores", month)
    if (
        basis is None
        or alerts.facts["basis"] != alert_basis(workspace.config, basis)
        or warehouse.damaged(month, alerts)
    ):
        raise DeliveryError(
            f"The alerts of {label(month)} are out of date: the sources or the rules have changed. "
            "Run `nudge run` first."
        )
    if month > (workspace.staging.last_month() or month):
        raise DeliveryError(f"The sources no longer have {label(month)}, so its alerts aren't sent. Pass --month.")
    return month


def deliver(workspace: Workspace, month: date | None = None, file_format: str | None = None) -> Delivery:
    """Send a month's alerts, by default the latest month's, and never one that the ledger has.

    Selection runs again, against today's opt-outs and against what was really sent. So an alert of a backfilled
    month, which nobody ever got, doesn't keep its topic cooling down.
    """
    con, config, warehouse = workspace.con, workspace.config, workspace.warehouse
    result = Delivery(_month_to_send(workspace, month))
    erased = ErasureList(workspace.project.records)
    for file in warehouse.entries(result.month)["alerts"].files:
        if file.part != "alerts":
            continue
        scan = parquet_scan([warehouse.path(result.month, file)])
        stored = con.sql(f"SELECT * EXCLUDE (month, rank, status, status_reason) FROM {scan}")
        ledger = workspace.ledger.rows(con)
        due = sql.query(
            con,
            """FROM chosen ANTI JOIN ledger USING (alert_id) WHERE status IN ('selected', 'holdout')
               ORDER BY customer_id, rank""",
            chosen=select_alerts(con, stored, result.month, config.alerts, ledger, workspace.opt_outs),
            ledger=ledger,
        )
        due = due.filter(pa.array([who not in erased for who in due["customer_id"].to_pylist()], pa.bool_()))
        treated, held_out = (due.filter(pc.field("status") == status) for status in ("selected", "holdout"))
        if len(treated) and config.delivery.webhook and not file_format:
            _post(workspace, result, treated)
        elif len(treated):
            _export(workspace, result, treated, file_format or config.delivery.format)
        if len(held_out):
            workspace.ledger.add(con, result.month, held_out, "none")
            result.held_out += len(held_out)
    return result


def _records(workspace: Workspace, month: date, alerts: pa.Table) -> list[Record]:
    text = f"SELECT {sql.literal(label(month))} AS month, {OUTBOX_COLUMNS} FROM alerts ORDER BY customer_id, rank"
    return sql.query(workspace.con, text, alerts=alerts).to_pylist()


def _export(workspace: Workspace, result: Delivery, alerts: pa.Table, file_format: str) -> None:
    """The name follows from the contents, so a crash before the ledger is written leads to the same file again."""
    records = _records(workspace, result.month, alerts)
    name = f"alerts-{label(result.month)}-{digest(alerts['alert_id'].to_pylist())[:8]}.{file_format}"
    path = private_folder(workspace.project.exports) / name
    write_export(path, records, list(records[0]))
    workspace.ledger.add(workspace.con, result.month, alerts, name)
    result.sent += len(alerts)
    result.files.append(path)


def _post(workspace: Workspace, result: Delivery, alerts: pa.Table) -> None:
    with open_webhook(workspace.config.delivery) as post:
        for start in range(0, len(alerts), LEDGER_EVERY):
            batch, accepted = alerts.slice(start, LEDGER_EVERY), 0
            try:
                for record in _records(workspace, result.month, batch):
                    post(record)
                    accepted += 1
            except DeliveryError as error:
                raise DeliveryError(
                    f"{error} {result.sent + accepted:,} alerts went out before that; `nudge deliver` sends the rest."
                ) from None
            finally:
                if accepted:
                    workspace.ledger.add(workspace.con, result.month, batch.slice(0, accepted), "webhook")
            result.sent += accepted
            workspace.progress(f"Posted {result.sent:,} alerts")
