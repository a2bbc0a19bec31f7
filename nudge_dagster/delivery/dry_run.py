"""What a delivery would send now, by the same steps, with nothing sent or recorded."""

import re
import textwrap
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date

import pandas as pd
import pyarrow as pa

from nudge_core import sql
from nudge_core.alerts.messages import without_merchants
from nudge_core.months import label, shift
from nudge_core.reporting.terminal import text_table
from nudge_dagster.assets.alerts import why_braked
from nudge_dagster.delivery.due import Due, month_to_send, today_at
from nudge_dagster.pipeline.workspace import Workspace


@dataclass(frozen=True)
class DryRun:
    """`before` is last month's count by rule, and `before_is` what those counts are of."""

    month: date
    alerts: pa.Table
    held_out: int
    notes: list[str]
    before: Mapping[str, int]
    before_is: str

    def summary(self, is_logged: bool = False) -> str:
        frame = self.alerts.select(["customer_id", "rule", "locale", "wording", "alert_id"]).to_pandas()
        lines = [
            f"{label(self.month)}, dry run: {len(frame):,} alerts would go to {frame.customer_id.nunique():,} "
            f"customers, and {self.held_out:,} would be held out. Nothing was sent or recorded.",
            *self.notes,
        ]
        if len(frame):
            lines += ["", self._counts(frame), "", "Samples"]
        for row in (
            frame.sort_values(["rule", "locale", "wording", "alert_id"])
            .drop_duplicates(["rule", "locale", "wording"])
            .index
        ):
            alert = self.alerts.slice(row, 1).to_pylist()[0]
            lines.append(f"  {', '.join(filter(None, (alert['rule'], alert['locale'], alert['wording'])))}")
            # A log keeps none of a customer's figures and merchants.
            message = re.sub(r"\d", "#", without_merchants(alert)) if is_logged else alert["message"]
            lines.append(textwrap.fill(message, 100, initial_indent="    ", subsequent_indent="    "))
        return "\n".join(lines)

    def _counts(self, frame: pd.DataFrame) -> str:
        counts = Counter(zip(frame.rule, frame.locale, strict=True))
        locales, now = sorted(set(frame.locale)), Counter(frame.rule)
        rules = sorted({*now, *(rule for rule, count in self.before.items() if count)}, key=lambda r: (-now[r], r))
        rows: list[list] = [
            [rule, *(counts[rule, code] for code in locales), now[rule], self.before.get(rule, 0)] for rule in rules
        ]
        rows.append(["all", *(sum(column) for column in list(zip(*rows, strict=True))[1:])])
        if not self.before_is:
            return text_table(["rule", *locales, "all"], [row[:-1] for row in rows])
        changed = [[*row, f"{row[-2] - row[-1]:+,}"] for row in rows]
        return text_table(["rule", *locales, "all", self.before_is, "change"], changed)

    def listing(self) -> str:
        """A line for each alert, with tabs between its id, customer, rule and message."""
        rows = self.alerts.select(["alert_id", "customer_id", "rule", "message"]).to_pylist()
        return "\n".join("\t".join(" ".join(value.split()) for value in row.values()) for row in rows)


def _last_month(workspace: Workspace, month: date) -> tuple[Mapping[str, int], str]:
    before = shift(month, -1)
    delivered = workspace.ledger.rows(workspace.con).filter(f"month = {sql.literal(before)} AND arm = 'treated'")
    if counts := dict(delivered.aggregate("rule, count(*)").fetchall()):
        return counts, f"sent for {label(before)}"
    entry = workspace.warehouse.entries(before).get("outbox")
    return (entry.facts.get("by_rule", {}), f"{label(before)}, never sent") if entry else ({}, "")


def dry_run(
    workspace: Workspace, month: date | None = None, today: date | None = None, retry_refused: bool = False
) -> DryRun:
    month, con = month_to_send(workspace, month), workspace.con
    due = Due(workspace, month, today or today_at(workspace), retry_refused)
    selected, held_out = zip(*due.shards(), strict=True)
    unfinished = [
        due.left_of(batch.month, batch.alerts)
        for batch in workspace.ledger.unfinished(con)
        if batch.destination != "none"
    ]
    notes = [*filter(None, [why_braked(workspace, month)]), *due.describe_taken()]
    if resumed := sum(map(len, unfinished)):
        notes.append(f"{resumed:,} of them finish a delivery that was cut off.")
    settled = workspace.ledger.rows(con, unfinished=False).filter(f"month = {sql.literal(month)} AND arm <> 'holdout'")
    if sent := len(settled.project("alert_id").distinct()):
        notes.append(f"{sent:,} alerts of the outbox were handed over before.")
    alerts = pa.concat_tables([*unfinished, *selected], promote_options="permissive")
    return DryRun(month, alerts, sum(map(len, held_out)), notes, *_last_month(workspace, month))
