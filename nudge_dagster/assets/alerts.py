"""Evidence to alerts, and the selected ones to the outbox."""

from nudge_core import sql
from nudge_core.alerts import firing, selection
from nudge_core.alerts.ids import resolve_ids
from nudge_core.alerts.messages import write_messages
from nudge_core.alerts.rules import load_rules
from nudge_core.reporting import plots
from nudge_core.reporting.audit import TOTAL_AUDIT, audit_alerts
from nudge_dagster import checks
from nudge_dagster.config import Config
from nudge_dagster.pipeline.asset import Facts, MonthlyAsset, Need
from nudge_dagster.pipeline.draft import Draft, Tables
from nudge_dagster.pipeline.reader import Reader
from nudge_dagster.pipeline.workspace import Workspace
from nudge_dagster.storage.files import digest
from nudge_dagster.storage.warehouse import Entry

SOURCE_TABLES = ("evidence", "situation", "customers", "recurring_payments", "repeated_charges")


def rule_sources(reader: Reader, config: Config, only: str | None = None) -> dict[str, sql.Query]:
    """What the rules read for the reader's customers, or `only` for one."""
    condition = "true" if only is None else f"customer_id = {sql.literal(only)}"
    tables = {table: reader.table(table).filter(condition) for table in SOURCE_TABLES}
    repeats = reader.window("merchant_repeats", config.window_months)
    return firing.rule_sources(config.taxonomy, merchant_repeats=repeats, **tables)


def _memory_months(config: Config) -> int:
    return max(1, *(rule.cooldown_months for rule in load_rules(config.alerts, config.taxonomy)))


def alert_basis(config: Config, scores: Entry) -> str:
    """All that decides which alerts fire and what they say. Pacing is left out: delivery applies today's."""
    return digest(scores.stamp, config.alerts.model_dump(include={"rules", "messages", "locale", "currency"}))


def _alerts(draft: Draft) -> Facts:
    config, month, project = draft.config, draft.month, draft.workspace.project
    opt_outs = resolve_ids(draft.con, draft.workspace.opt_outs, draft.everyone.table("customers"))
    memory = _memory_months(config)

    def make(shard: Reader) -> Tables:
        fired = firing.fire_rules(shard.con, project.rules, rule_sources(shard, config))
        written = write_messages(fired, shard.frame("customers"), project.catalogs, config.alerts, month)
        told = (
            shard.window("alerts", memory + 1).filter("status IN ('selected', 'holdout')")
            if shard.has("alerts", 1)
            else None
        )
        alerts = selection.identify(shard.con, written, month)
        alerts = selection.select_alerts(shard.con, alerts, month, config.alerts, told, opt_outs)
        return {"alerts": alerts, "alert_audit": audit_alerts(shard.con, alerts, shard.table("features"))}

    draft.save_shards(make)
    draft.combine("alert_audit", TOTAL_AUDIT)
    alerts = draft.everyone.table("alerts")
    warned = checks.total(draft, "alerts", "count(DISTINCT customer_id) FILTER (kind = 'warning')")
    active = checks.total(draft, "situation", "count(*) FILTER (is_active)")
    by_rule = dict(alerts.aggregate("rule, count(*)").order("rule").fetchall())
    draft.save_plot("rules", lambda: plots.ranking("Alerts fired", by_rule))
    return {
        "basis": alert_basis(config, draft.entries["anomaly_scores", month]),
        "warned_share": warned / max(active, 1),
        "by_status": dict(alerts.aggregate("status, count(*)").order("status").fetchall()),
        "by_rule": by_rule,
    }


def _alert_settings(workspace: Workspace, _: object) -> object:
    return workspace.config.alerts, workspace.opt_outs_digest


def _outbox(draft: Draft) -> Facts:
    draft.save_shards(
        lambda s: {"outbox": s.table("alerts").filter("status = 'selected'").project(selection.OUTBOX_COLUMNS)}
    )
    stake = checks.total(draft, "outbox", "sum(money_at_stake::DECIMAL(18, 2)) FILTER (kind IN ('warning', 'fact'))")
    return {"money_at_stake": float(stake)}


def assets(config: Config) -> list[MonthlyAsset]:
    return [
        MonthlyAsset(
            "alerts",
            "alerts",
            "Every rule that fired, with its message, its evidence, and whether it was selected or why not.",
            _alerts,
            [
                *map(Need, ("anomaly_scores", "customers", "features")),
                Need("recurring_payments", config.window_months),
                Need("alerts", _memory_months(config), back=1),
            ],
            _alert_settings,
            [checks.unique("alerts", "alert_id")],
        ),
        MonthlyAsset(
            "outbox",
            "alerts",
            "The month's selected alerts. Only `nudge deliver` sends any.",
            _outbox,
            [Need("alerts")],
        ),
    ]
