"""Holding part of a month back, and accepting a month that tripped the brake."""

from datetime import date

import pyarrow as pa

from nudge_core import sql
from nudge_core.alerts.ids import resolve_ids
from nudge_core.errors import ConfigError
from nudge_core.months import label
from nudge_core.settings import unknown
from nudge_dagster.assets.alerts import surges
from nudge_dagster.delivery.decisions import Decision
from nudge_dagster.delivery.due import month_to_send, stored
from nudge_dagster.pipeline.workspace import Workspace


def _reason(text: str) -> str:
    if not text.strip():
        raise ConfigError("Give a reason: it is kept with the decision.")
    return " ".join(text.split())


def _known_customer(workspace: Workspace, month: date, given: str) -> str:
    listed = pa.table({"customer_id": [given]})
    found = resolve_ids(workspace.con, listed, stored(workspace, "customers", month))["customer_id"].to_pylist()
    if given not in found and len(found) != 1:
        raise ConfigError(f"There is no customer {given!r} in {label(month)}.")
    return given if given in found else found[0]


def withhold(
    workspace: Workspace,
    month: date | None,
    reason: str,
    alert: str | None = None,
    rule: str | None = None,
    customer: str | None = None,
    release: bool = False,
) -> str:
    """A name that isn't known is an error, since a typing mistake would hold nothing back."""
    month, decisions = workspace.warehouse.month_of_alerts("outbox", month), workspace.standing.decisions
    if alert:
        found = stored(workspace, "alerts", month).filter(f"alert_id = {sql.literal(alert)}")
        if not (rows := found.project("customer_id, rule").fetchall()):
            raise ConfigError(f"{label(month)} has no alert {alert}. Is it of another --month?")
        ((customer, rule),) = rows
    elif rule and rule not in (rules := [each.id for each in workspace.project.rules]):
        raise ConfigError(unknown("rule", rule, rules))
    elif customer:
        customer = _known_customer(workspace, month, customer)
    if release and (customer, rule) not in {(each.customer_id, each.rule) for each in decisions.withheld(month)}:
        raise ConfigError(f"Just that isn't withheld in {label(month)}. `nudge withhold` alone lists what is.")
    action = "release" if release else "withhold"
    decisions.add(Decision(month=month, action=action, reason=_reason(reason), customer_id=customer, rule=rule))
    if release:
        return f"Released for {label(month)}. After `nudge run`, the outbox has it again."
    named = {"customer_id": customer, "rule": rule}
    matches = " AND ".join(f"{column} = {sql.literal(value)}" for column, value in named.items() if value)
    counts = sql.query_row(
        workspace.con,
        f"""SELECT count(*) AS alerts, count(*) FILTER (alert_id IN (SELECT alert_id FROM ledger)) AS sent
            FROM outbox WHERE {matches}""",
        outbox=stored(workspace, "outbox", month),
        ledger=workspace.ledger.rows(workspace.con, unfinished=False),
    )
    said = f"Withheld for {label(month)}: {counts['alerts'] - counts['sent']:,} alerts of the outbox won't be sent."
    return said + (f" {counts['sent']:,} had already gone out." if counts["sent"] else "")


def list_withheld(workspace: Workspace, month: date | None) -> str:
    month = workspace.warehouse.month_of_alerts("outbox", month)
    lines = [
        f"{each.rule or 'every rule'} for {f'customer {each.customer_id}' if each.customer_id else 'everyone'}: "
        f"{each.reason} ({each.decided_by or 'someone'}, {each.decided_at:%Y-%m-%d %H:%M} UTC)"
        for each in workspace.standing.decisions.withheld(month)
    ]
    return "\n".join(lines) or f"Nothing is withheld in {label(month)}."


def accept(workspace: Workspace, month: date | None, reason: str) -> str:
    month = month_to_send(workspace, month)
    if not (found := surges(workspace, month)):
        return f"The brake doesn't hold {label(month)}, so there is nothing to accept."
    figures = {surge.name: surge.customers for surge in found}
    workspace.standing.decisions.add(Decision(month=month, action="accept", reason=_reason(reason), figures=figures))
    return f"Accepted for {label(month)}: {'; '.join(map(str, found))}. `nudge deliver` will now send it."
