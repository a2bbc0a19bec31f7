"""Evidence to alerts, and the selected ones to the outbox."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date

from nudge_core import sql
from nudge_core.alerts import brake, firing, selection
from nudge_core.alerts.messages import load_catalogs
from nudge_core.alerts.raising import raise_alerts
from nudge_core.alerts.rules import Rule, load_rules
from nudge_core.months import label, month_range, shift
from nudge_core.reporting import charts
from nudge_core.reporting.audit import TOTAL_AUDIT, audit_alerts
from nudge_dagster import checks
from nudge_dagster.config import Config
from nudge_dagster.delivery.ledger import rows_of
from nudge_dagster.delivery.standing import Standing
from nudge_dagster.pipeline.asset import Check, Facts, MonthlyAsset, Need
from nudge_dagster.pipeline.draft import Draft, Tables
from nudge_dagster.pipeline.reader import Reader
from nudge_dagster.pipeline.workspace import Workspace
from nudge_dagster.storage.files import digest


def rule_sources(reader: Reader, config: Config, only: str | None = None) -> dict[str, sql.Query]:
    """What the rules read for the reader's customers, or `only` for one."""
    names = [*firing.SOURCE_TABLES, *["cash_forecast"] * reader.has("cash_forecast")]  # an earlier release made none
    tables = {table: reader.table(table) for table in names}
    if only is not None:
        tables = {table: rows.filter(f"customer_id = {sql.literal(only)}") for table, rows in tables.items()}
    repeats = reader.window("merchant_repeats", config.window_months)
    return firing.rule_sources(config.taxonomy, merchant_repeats=repeats, **tables)


def _memory_months(rules: Sequence[Rule]) -> int:
    return max(1, *(rule.cooldown_months for rule in rules))


def _by_rule(draft: Draft, counts: dict[str, int] | None) -> dict[str, int]:
    """With the rules that never fired, so that a plot over the months falls to zero instead of ending."""
    enabled = {rule.id: 0 for rule in draft.workspace.project.rules if rule.enabled}
    return dict(sorted((enabled | (counts or {})).items()))


def _alerts(draft: Draft) -> Facts:
    config, month, workspace, project = draft.config, draft.month, draft.workspace, draft.workspace.project
    memory, held = _memory_months(project.rules), workspace.standing.holds(month, draft.everyone.table("customers"))
    delivered = workspace.ledger.between(shift(month, -memory), month)

    def make(shard: Reader) -> Tables:
        con, sources = shard.con, rule_sources(shard, config)
        spending, customers = shard.window("merchant_spending", config.window_months), shard.frame("customers")
        fired = raise_alerts(con, sources, spending, customers, project.rules, project.catalogs, config.alerts, month)
        earlier = shard.window("alerts", memory + 1) if shard.has("alerts", 1) else None
        history = rows_of(shard, delivered) if delivered else None
        alerts = selection.select_alerts(con, fired, month, config.alerts, history, held, earlier)
        return {"alerts": alerts, "alert_audit": audit_alerts(con, alerts, shard.table("features"))}

    draft.save_shards(make)
    draft.combine("alert_audit", TOTAL_AUDIT)
    measures = """histogram(rule) AS by_rule, histogram(status) AS by_status,
        count(*) FILTER (paced_status = 'selected') AS paced,
        count(DISTINCT customer_id) FILTER (kind = 'warning') AS warned"""
    counts, statuses, paced, warned = draft.everyone.table("alerts").aggregate(measures).fetchall()[0]
    active = checks.total(draft, "situation", "count(*) FILTER (is_active)")
    by_rule, by_status = _by_rule(draft, counts), statuses or {}
    draft.save_plot("rules", lambda: charts.ranking("Alerts fired", by_rule))
    return {
        "basis": workspace.standing.holds_digest(month),
        "active_customers": active,
        "warned_customers": warned,
        "warned_share": warned / max(active, 1),
        "selected_if_paced": paced,
        "by_status": {status: by_status.get(status, 0) for status in selection.STATUSES},
        "by_rule": by_rule,
    }


def _alert_settings(workspace: Workspace, month: date) -> tuple[object, str]:
    """What decides the selection, and then what may change before a delivery without stopping it.

    The month's own ledger is in neither: it holds what was selected, so selecting with it gives the same again.
    """
    settings = workspace.config.alerts.model_dump(exclude={"opt_outs", "feedback"})
    delivered = [path.stem for path in workspace.ledger.between(date.min, shift(month, -1))]
    return (settings, delivered), workspace.standing.holds_digest(month)


def _outbox(draft: Draft) -> Facts:
    delivered = draft.workspace.ledger.between(draft.month, draft.month)
    draft.save_shards(lambda s: {"outbox": selection.outbox(s.table("alerts"), rows_of(s, delivered))})
    measures = """histogram(rule), count(DISTINCT customer_id),
        sum(money_at_stake::DECIMAL(18, 2)) FILTER (kind IN ('warning', 'fact'))"""
    counts, customers, stake = draft.everyone.table("outbox").aggregate(measures).fetchall()[0]
    return {
        "basis": _outbox_settings(draft.workspace, draft.month)[1],
        "customers": customers,
        "money_at_stake": float(stake or 0),
        "by_rule": _by_rule(draft, counts),
    }


def _accepted(workspace: Workspace, month: date) -> dict[str, int]:
    acceptance = workspace.standing.decisions.acceptance(month)
    return acceptance.figures if acceptance else {}


def _outbox_settings(workspace: Workspace, month: date) -> tuple[object, str]:
    accepted = [_accepted(workspace, each) for each in month_range(shift(month, -brake.HISTORY_MONTHS), month)]
    return None, digest(workspace.config.delivery.brake, accepted)


def as_selected(asset: MonthlyAsset) -> MonthlyAsset:
    """For delivery, to which a month is still current after an opt-out, a withholding or an acceptance."""

    def settings(workspace: Workspace, month: date) -> tuple[object, str | None]:
        entry = workspace.warehouse.entries(month).get(asset.name)
        return parts[asset.name](workspace, month)[0], entry.facts.get("basis") if entry else None

    parts: dict[str, Callable[[Workspace, date], tuple[object, str]]]
    parts = {"alerts": _alert_settings, "outbox": _outbox_settings}
    return replace(asset, settings=settings) if asset.name in parts else asset


def surges(workspace: Workspace, month: date) -> list[brake.Surge]:
    """What trips the brake in a month whose alerts are current, whether it has been accepted or not."""
    months = month_range(workspace.config.start_month, month)

    def firing_in(each: date) -> brake.Firing:
        facts, accepted = workspace.warehouse.entries(each)["alerts"].facts, _accepted(workspace, each)
        counts = {**facts["by_rule"], brake.ANY_WARNING: facts["warned_customers"]}
        return brake.Firing(facts["active_customers"], counts, accepted)

    *earlier, now = map(firing_in, months[-brake.HISTORY_MONTHS - 1 :])
    kinds = {rule.id: rule.kind for rule in workspace.project.rules}
    return brake.find_surges(now, earlier, len(months) - 1, kinds, workspace.config.delivery.brake)


def why_braked(workspace: Workspace, month: date) -> str | None:
    found = brake.unaccepted(surges(workspace, month), _accepted(workspace, month))
    if not found:
        return None
    return (
        f"The brake holds {label(month)}: {'; '.join(map(str, found))}. Look for a fault in the feed. If the month "
        f'really is like this, run `nudge accept --month {label(month)} --reason "..."`.'
    )


VOLUME_IS_USUAL = Check(
    "volume_is_usual",
    "No rule fires far above its own history or the ceiling. Until it passes or is accepted, nothing is delivered.",
    lambda draft: why_braked(draft.workspace, draft.month),
    blocking=False,
)


def assets(config: Config) -> list[MonthlyAsset]:
    return [
        MonthlyAsset(
            "alerts",
            "alerts",
            "Every rule that fired, with its message, its evidence, and whether it was selected or why not.",
            _alerts,
            [
                *map(Need, ("anomaly_scores", "customers", "features", "cash_forecast")),
                *(Need(asset, config.window_months) for asset in ("recurring_payments", "monthly_ledger")),
                Need("alerts", _memory_months(load_rules(config.alerts, config.taxonomy)), back=1),
            ],
            _alert_settings,
            [checks.unique("alerts", "alert_id")],
            logic=[load_rules, load_catalogs, Standing],
        ),
        MonthlyAsset(
            "outbox",
            "alerts",
            "The alerts that `nudge deliver` sends for the month, and those that it has sent.",
            _outbox,
            [Need("alerts", brake.HISTORY_MONTHS + 1)],
            _outbox_settings,
            [VOLUME_IS_USUAL],
        ),
    ]
