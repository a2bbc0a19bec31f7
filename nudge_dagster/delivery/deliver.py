"""Choosing what may still be sent for a month, sending it, and recording it."""

from contextlib import ExitStack
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from nudge_core import sql
from nudge_core.alerts.ids import resolve_ids
from nudge_core.alerts.selection import select_alerts
from nudge_core.errors import DeliveryError
from nudge_core.months import label
from nudge_dagster.assets import monthly_assets
from nudge_dagster.assets.alerts import alert_basis
from nudge_dagster.delivery.sender import Sender
from nudge_dagster.pipeline.freshness import Freshness
from nudge_dagster.pipeline.workspace import Workspace
from nudge_dagster.storage.erased import ErasureList
from nudge_dagster.storage.files import parquet_scan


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


def deliver(workspace: Workspace, month: date | None = None, file_format: str | None = None) -> str:
    """Send a month's alerts, by default the latest month's, and never one that the ledger has."""
    con, config, warehouse = workspace.con, workspace.config, workspace.warehouse
    month, erased = _month_to_send(workspace, month), ErasureList(workspace.project.records)

    def stored(asset: str) -> list[str]:
        files = warehouse.entries(month)[asset].files
        return [parquet_scan([warehouse.path(month, file)]) for file in files if file.part == asset]

    customers = con.sql(" UNION ALL ".join(f"FROM {scan}" for scan in stored("customers")))
    opt_outs = resolve_ids(con, workspace.opt_outs, customers)

    def still_due(_: date, alerts: pa.Table) -> pa.Table:
        text = """FROM alerts AS a ANTI JOIN opt_outs AS o ON o.customer_id = a.customer_id
            AND o.topic IN (a.topic, 'all') ORDER BY customer_id, rank"""
        due = sql.query(con, text, alerts=alerts, opt_outs=opt_outs)
        return due.filter(pa.array([who not in erased for who in due["customer_id"].to_pylist()], pa.bool_()))

    with ExitStack() as resources:
        way = file_format or (None if config.delivery.webhook else config.delivery.format)
        sender = Sender(workspace, resources, way)
        sender.resume(still_due)
        for scan in stored("alerts"):
            fired = con.sql(f"SELECT * EXCLUDE (month, rank, status, status_reason) FROM {scan}")
            ledger = workspace.ledger.rows(con)
            chosen = select_alerts(con, fired, month, config.alerts, ledger, opt_outs)
            due = still_due(
                month, sql.query(con, "FROM chosen ANTI JOIN ledger USING (alert_id)", chosen=chosen, ledger=ledger)
            )
            for status, hand_over in (("selected", sender.send), ("holdout", sender.hold_out)):
                hand_over(month, due.filter(pc.field("status") == status).drop_columns(["status", "status_reason"]))
        sender.record_refusals()
    said = f"{label(month)}: {sender.sent:,} alerts delivered, {sender.held_out:,} held out."
    said += "".join(f"\n  {path}" for path in sender.files)
    if sender.in_doubt:
        said += f"\n{sender.in_doubt:,} may have reached the webhook already, so they wait for a delivery to it."
    if sender.refused:
        raise DeliveryError(f"{said}\nThe webhook refused {sender.refused.total():,} for good.")
    return said
