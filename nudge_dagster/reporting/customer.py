"""One customer's messages and the reasons for them, for `nudge explain` and their page. It only reads."""

from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any

import duckdb
import pyarrow as pa

from nudge_core import sql
from nudge_core.alerts.firing import Unmet, unmet_conditions
from nudge_core.alerts.ids import resolve_ids
from nudge_core.alerts.rules import Rule
from nudge_core.errors import NudgeError
from nudge_core.months import label, month_range, shift
from nudge_core.reporting import plots, reasons
from nudge_core.reporting.effect import forecast_rules
from nudge_core.reporting.html import render
from nudge_core.reporting.labels import Labels, day, heading, words
from nudge_core.reporting.payments import Payments, payments_behind
from nudge_core.reporting.summary import Rows
from nudge_dagster.assets.alerts import rule_sources
from nudge_dagster.config import Project
from nudge_dagster.delivery.ledger import Ledger
from nudge_dagster.pipeline.reader import Inputs, Reader
from nudge_dagster.sources.feedback import read_feedback
from nudge_dagster.storage.warehouse import EVERYONE, Warehouse

PROFILES = {
    "Peer group": ("segments", "segment_profiles"),
    "Use of the account": ("rfm_segments", "rfm_profiles"),
    "Lifestyle": ("lifestyle_segments", "lifestyle_profiles"),
}
REACTIONS = {
    "opened": "opened it",
    "acted": "acted on it",
    "dismissed": "dismissed it",
    "not_right": "said it was not right",
}
PEERS_DRAWN = 2_000


@dataclass(frozen=True)
class Message:
    """`state` is sent, refused, waiting or held. `fate` says when it went, or why it didn't."""

    alert: dict[str, Any]
    title: str
    state: str
    fate: str
    payments: Payments | None


def _open_month(con: sql.Connection, project: Project, month: date | None) -> Reader:
    """Two windows, since the payments behind the first month's alerts reach back by one more."""
    warehouse = Warehouse(project.warehouse)
    month = warehouse.month_of_alerts("alerts", month)
    if "by_rule" not in getattr(warehouse.entries(month).get("outbox"), "facts", {}):
        raise NudgeError(f"The alerts of {label(month)} are out of date. Run `nudge run` first.")
    inputs: Inputs = {}
    for stored in month_range(shift(month, 1 - 2 * project.config.window_months), month):
        for entry in warehouse.entries(stored).values():
            warehouse.require_intact(stored, entry)
            for file in entry.files:
                inputs.setdefault((file.part, stored), []).append(file)
    return Reader(con, warehouse.root, month, inputs, EVERYONE)


class CustomerMonth:
    def __init__(self, con: sql.Connection, project: Project, given: str, month: date | None) -> None:
        self.con, self.project, self.config = con, project, project.config
        self.reader = _open_month(con, project, month)
        self.month, self.labels = (
            self.reader.month,
            Labels(project.rules, self.config.alerts.currency, self.reader.month),
        )
        listed = pa.table({"customer_id": [given]})
        found = resolve_ids(con, listed, self.reader.table("situation"))["customer_id"].to_pylist()
        if given not in found and len(found) != 1:
            raise NudgeError(f"Customer {given!r} has no transactions in the window that ends in {label(self.month)}.")
        self.customer = given if given in found else found[0]
        self.months = month_range(
            max(self.config.start_month, shift(self.month, 1 - self.config.window_months)), self.month
        )

    def _own(self, rows: duckdb.DuckDBPyRelation) -> pa.Table:
        return rows.filter(f"customer_id = {sql.literal(self.customer)}").to_arrow_table()

    def rows(self, table: str) -> Rows:
        return self._own(self.reader.table(table)).to_pylist()

    @cached_property
    def segments(self) -> dict[str, str]:
        return {
            title: self.reader.frame(profiles).set_index("segment").name[found[0]["segment"]]
            for title, (table, profiles) in PROFILES.items()
            if self.reader.has(profiles) and (found := self.rows(table))
        }

    @cached_property
    def _transactions(self) -> pa.Table:
        return self._own(self.reader.window("enriched_transactions", 2 * self.config.window_months))

    @cached_property
    def _ledger(self) -> dict[str, dict[str, Any]]:
        """The latest row of each alert that left, with what the customer did about it."""
        rows = sql.query(
            self.con,
            """SELECT * FROM ledger LEFT JOIN (
                   SELECT alert_id, list(DISTINCT outcome) AS outcomes FROM feedback SEMI JOIN ledger USING (alert_id)
                   GROUP BY alert_id
               ) USING (alert_id) WHERE arm <> 'holdout' ORDER BY delivered_at""",
            ledger=self._own(Ledger(self.project.records).rows(self.con, unfinished=False)),
            feedback=read_feedback(self.con, self.project),
        )
        return {row["alert_id"]: row for row in rows.to_pylist()}

    @cached_property
    def _fired(self) -> dict[str, dict[str, Any]]:
        return {row["alert_id"]: row for row in self._own(self.reader.window("alerts", len(self.months))).to_pylist()}

    def _fate(self, alert: dict[str, Any]) -> tuple[str, str]:
        if "arm" not in alert:
            if alert["status"] != "selected":
                return "held", reasons.why_not_sent(alert["status"], alert["status_reason"], self.labels)
            if alert["month"] < self.month:
                return "held", "It was in that month's outbox, but was never delivered."
            deadline = f" It can't be sent after {day(alert['expires_on'])}." if alert["expires_on"] else ""
            return "waiting", f"It is in the month's outbox, but hasn't been delivered.{deadline}"
        when = f"{day(alert['delivered_at'])} at {alert['delivered_at']:%H:%M} UTC"
        if alert["arm"] == "refused":
            return "refused", f"The bank's message service refused it on {when}, so the customer didn't get it."
        way = "Posted to the bank's message service" if alert["destination"] == "webhook" else "Exported"
        said = [f"{way} on {when}" + ("." if alert["destination"] == "webhook" else f", in {alert['destination']}.")]
        said += [f"It was to reach them on {day(alert['send_on'])}."] if alert["send_on"] else []
        if done := [text for outcome, text in REACTIONS.items() if outcome in (alert["outcomes"] or [])]:
            said.append(f"They {' and '.join(done)}.")
        if alert["alert_id"] not in self._fired:
            said.append("The data or the rules have changed since, and it would no longer be sent.")
        return "sent", " ".join(said)

    def messages(self, month: date) -> list[Message]:
        """What was sent is shown as it was sent, whatever the month says now."""
        found = []
        for alert in [row for row in (self._fired | self._ledger).values() if row["month"] == month]:
            state, fate = self._fate(alert)
            # A forecast's category is that of one coming payment, which its message may not be about.
            about = {**alert, "variable": None} if alert["rule"] in forecast_rules(self.project.rules) else alert
            behind = (
                None if state == "held" else payments_behind(self.con, about, self._transactions, self.config.taxonomy)
            )
            found.append(Message(alert, self.labels.rule(alert["rule"]), state, fate, behind))
        return sorted(found, key=lambda message: (message.state == "held", message.alert["rank"]))

    @cached_property
    def unmet(self) -> dict[str, tuple[Rule, list[list[Unmet]] | None]]:
        """For each rule that is on and didn't fire."""
        fired = {row["rule"] for row in (self._fired | self._ledger).values() if row["month"] == self.month}
        sources = {
            name: rows.run(self.con) for name, rows in rule_sources(self.reader, self.config, self.customer).items()
        }

        def lacks(rule: Rule) -> list[list[Unmet]] | None:
            try:
                return unmet_conditions(self.con, rule, sources)
            except duckdb.BinderException:  # it now asks for a figure that this month was made without
                return None

        return {rule.id: (rule, lacks(rule)) for rule in self.project.rules if rule.enabled and rule.id not in fired}

    def silent_rules(self) -> Rows:
        """Rules with the same reason share a row."""
        by_reason: dict[str, list[Rule]] = {}
        for rule, cases in self.unmet.values():
            by_reason.setdefault(reasons.why_not_fired(rule, cases, self.labels), []).append(rule)
        if off := [rule for rule in self.project.rules if not rule.enabled]:
            by_reason["The bank has switched this off."] = off
        return [
            {
                "rules": [rule.id for rule in rules],
                "titles": [self.labels.rule(rule.id) for rule in rules],
                "reason": reason,
            }
            for reason, rules in by_reason.items()
        ]

    def _charts(self) -> Rows:
        columns = ["revenue", "expenses", "card_expenses", "investments"]
        columns += [f"{category}_spent" for category in self.config.taxonomy.spending]
        who = sql.literal(self.customer)
        figures = sql.query(
            self.con,
            f"""
            WITH peers AS (
                SELECT customer_id FROM segments
                WHERE segment = (SELECT segment FROM segments WHERE customer_id = {who})
                ORDER BY customer_id <> {who}, md5(customer_id) LIMIT {PEERS_DRAWN}
            ),
            amounts AS (
                UNPIVOT (SELECT month, customer_id, {", ".join(f"{c}::DOUBLE AS {c}" for c in columns)}
                    FROM series SEMI JOIN peers USING (customer_id))
                ON {", ".join(columns)} INTO NAME variable VALUE amount
            )
            SELECT variable, month, any_value(amount) FILTER (customer_id = {who}) AS own,
                quantile_cont(amount, [0.25, 0.5, 0.75]) AS quartiles
            FROM amounts GROUP BY variable, month ORDER BY month
            """,
            segments=self.reader.table("segments"),
            series=self.reader.window("series", len(self.months)),
        ).to_pylist()
        charts = []
        for column in columns:
            rows, name = [row for row in figures if row["variable"] == column], column.removesuffix("_spent")
            if own := [row for row in rows if row["own"]]:
                latest = f"{self.labels.money(own[-1]['own'])} in {own[-1]['month']:%B}"
                peers = f"similar customers {self.labels.money(own[-1]['quartiles'][1])}"
                svg = plots.against_peers(*([row[key] for row in rows] for key in ("month", "own", "quartiles")))
                charts.append({"title": heading(name), "note": f"{latest}; {peers}.", "svg": svg, "about": words(name)})
        return charts

    def page(self) -> str:
        return render(
            "customer.html",
            self.labels,
            customer=self.customer,
            month=self.month,
            segments=self.segments,
            months={month: self.messages(month) for month in reversed(self.months)},
            silent=self.silent_rules(),
            charts=self._charts(),
            currency=self.config.alerts.currency,
        )
