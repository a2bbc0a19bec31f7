"""What a product owner asks of a month: who gets which message, what changed, and whether alerts work."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from nudge_core import sql
from nudge_core.alerts.messages import without_merchants
from nudge_core.alerts.rules import Rule
from nudge_core.alerts.selection import STATUSES
from nudge_core.reporting.effect import FOLLOW_UP_MONTHS, MIN_PER_ARM
from nudge_core.reporting.feedback import OUTCOMES
from nudge_core.reporting.labels import Labels, counted, words

Rows = list[dict[str, Any]]

STEPS = {
    "opted_out": "The customer opted out",
    "contradicted": "Praise or a tip beside a warning",
    "merged": "Another alert tells the same story",
    "disputed": "Called “not right” before",
    "cooling_down": "Told recently",
    "over_cap": "Over the month's limit",
    "withheld": "Withheld by staff",
    "not_launched": "Not yet in the launch",
    "holdout": "Held out, to measure the effect",
}
CHANGES_SHOWN = 3
VERDICTS = ("Helps", "Works the wrong way", "Goes up", "Goes down")
# For these a rise is what the message hopes for. For any other variable it is a fall.
BETTER_HIGHER = ("revenue", "result", "investments")


def funnel(by_status: Mapping[str, int], outbox: int) -> Rows:
    left = sum(by_status.values())
    rows = [{"step": "Rules fired", "removed": None, "left": left}] if left else []
    for status in STATUSES[:-1]:
        if removed := by_status.get(status, 0):
            left -= removed
            rows.append({"step": STEPS[status], "removed": removed, "left": left})
    if outbox > left:
        rows.append({"step": "With those sent before the month was restated", "removed": None, "left": outbox})
    return rows


def rule_changes(now: Mapping[str, int], before: Mapping[str, int], labels: Labels) -> list[str]:
    """The rules whose count moved by more than chance would, the largest move first."""
    moves = {rule: now.get(rule, 0) - before.get(rule, 0) for rule in sorted({*now, *before})}
    notable = [r for r, move in moves.items() if abs(move) > 3 * (now.get(r, 0) + before.get(r, 0)) ** 0.5]
    return [
        f"“{labels.rule(rule)}” applies to {counted(now.get(rule, 0), 'customer')}, "
        f"{'up' if moves[rule] > 0 else 'down'} from {before.get(rule, 0):,}."
        for rule in sorted(notable, key=lambda rule: -abs(moves[rule]))[:CHANGES_SHOWN]
    ] or ["No rule applies to markedly more or fewer customers."]


def samples(con: sql.Connection, alerts: sql.Table, outbox: sql.Table, shows_names: bool) -> dict[str, Rows]:
    """For each rule, a message of the outbox in each language and wording. A merchant may be a person."""
    found = sql.query(
        con,
        """SELECT rule, locale[:2] AS language, wording, message, merchant, merchants
           FROM alerts SEMI JOIN outbox USING (alert_id, message)
           QUALIFY row_number() OVER (PARTITION BY rule, language, wording ORDER BY alert_id) = 1
           ORDER BY rule, language, wording""",
        alerts=alerts,
        outbox=outbox,
    )
    by_rule: dict[str, Rows] = {}
    for row in found.to_pylist():
        by_rule.setdefault(row["rule"], []).append(row if shows_names else {**row, "message": without_merchants(row)})
    return by_rule


def audience(
    con: sql.Connection, alerts: sql.Table, outbox: sql.Table, segments: sql.Table, situation: sql.Table
) -> pa.Table:
    """Counts for each peer group's active customers. Those of several shards add up."""
    return sql.query(
        con,
        """
        SELECT segment, count(*) AS active,
            count(*) FILTER (customer_id IN (SELECT customer_id FROM alerts WHERE kind = 'warning')) AS warned,
            count(*) FILTER (customer_id IN (SELECT customer_id FROM outbox)) AS written_to
        FROM segments JOIN situation USING (customer_id) WHERE is_active GROUP BY segment
        """,
        alerts=alerts,
        outbox=outbox,
        segments=segments,
        situation=situation,
    )


def judge_effects(effects: Rows, rules: Mapping[str, Rule], labels: Labels) -> Rows:
    """Add each rule's `title`, what was `measured`, and whether it `helps`, in words."""
    rows = []
    for row in effects:
        rule = rules.get(row["rule"])
        variable = (rule and rule.variable) or "spending in that category"
        hoped = "higher" if variable in BETTER_HIGHER else "lower"
        helps = {"too_few": "Too few to tell", "unclear": "No clear effect", hoped: "Helps"}
        if rule is None or rule.kind == "praise":  # which asks for no change, so neither way is the wrong one
            helps |= {"higher": "Goes up", "lower": "Goes down"}
        said = {"title": labels.rule(row["rule"]), "measured": words(variable)}
        rows.append({**row, **said, "helps": helps.get(row["verdict"], "Works the wrong way")})
    return rows


def feedback_rates(feedback: Rows, labels: Labels) -> Rows:
    return [
        {**row, "title": labels.rule(row["rule"]), **{outcome: row[outcome] / row["sent"] for outcome in OUTCOMES}}
        for row in sorted(feedback, key=lambda row: -row["sent"])
    ]


def whether_it_works(effects: Rows, feedback: Rows) -> list[str]:
    """`effects` are those of `judge_effects`."""

    def named(verdict: str) -> Sequence[str]:
        return [f"“{row['title']}”" for row in effects if row["helps"] == verdict]

    lines = [f"{said}: {', '.join(named(said))}." for said in VERDICTS if named(said)]
    if unclear := len(named("No clear effect")):
        lines.append(f"{counted(unclear, 'message shows', 'messages show')} no clear effect.")
    if not effects:
        lines.append(f"Not known yet. It is measured over the {FOLLOW_UP_MONTHS} months after a delivery.")
    elif not lines:
        most = max(min(row["treated"], row["held_out"]) for row in effects)
        lines.append(
            f"Too early to tell. A message needs {MIN_PER_ARM} customers who got it and {MIN_PER_ARM} who were held "
            f"out; the nearest has {most}."
        )
    if sent := sum(row["sent"] for row in feedback):
        opened, acted, _, wrong = (sum(row[outcome] for row in feedback) / sent for outcome in OUTCOMES)
        lines.append(
            f"Of {sent:,} sent, {opened:.0%} were opened, {acted:.0%} acted on and {wrong:.1%} called “not right”."
        )
    return lines
