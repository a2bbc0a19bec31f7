"""Sending a month's outbox, once."""

from contextlib import ExitStack
from datetime import date

from nudge_core.errors import DeliveryError
from nudge_core.months import label
from nudge_dagster.assets.alerts import why_braked
from nudge_dagster.delivery.due import Due, month_to_send, today_at
from nudge_dagster.delivery.sender import Sender
from nudge_dagster.pipeline.workspace import Workspace


def deliver(
    workspace: Workspace, month: date | None = None, file_format: str | None = None, retry_refused: bool = False
) -> str:
    """Send a month's alerts, by default the latest month's, and never one that the ledger has. Says what was done."""
    settings, month = workspace.config.delivery, month_to_send(workspace, month)
    if braked := why_braked(workspace, month):
        raise DeliveryError(f"Nothing was sent. {braked}")
    due = Due(workspace, month, today_at(workspace), retry_refused)
    with ExitStack() as resources:
        sender = Sender(workspace, resources, file_format or (None if settings.webhook else settings.format))
        sender.resume(due.left_of)
        for selected, held_out in due.shards():
            sender.send(month, selected)
            sender.hold_out(month, held_out)
        sender.record_refusals()
    lines = [f"{label(month)}: {sender.sent:,} alerts delivered, {sender.held_out:,} held out."]
    lines += [*(f"  {path}" for path in sender.files), *due.describe_taken()]
    if sender.in_doubt:
        lines.append(f"{sender.in_doubt:,} may have reached the webhook already, so they wait for a delivery to it.")
    if sender.refused:
        answers = ", ".join(f"{count:,} with {status}" for status, count in sorted(sender.refused.items()))
        lines.append(
            f"The webhook refused {sender.refused.total():,} for good ({answers}). They are in the view `deliveries`, "
            "and only --retry-refused posts them again."
        )
        raise DeliveryError("\n".join(lines))
    return "\n".join(lines)
